scatter_layer(ops sc_engine
  frameworks.c gather.c gather_nd.c indexed.c registry.c scatter.c scatter_nd.c)
