scatter_layer(runtime sc_kernels machine.c pool.c runtime.c)
