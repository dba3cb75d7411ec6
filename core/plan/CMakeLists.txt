scatter_layer(plan sc_runtime copy.c execute.c nest.c plan.c prototype.c runs.c writes.c)
