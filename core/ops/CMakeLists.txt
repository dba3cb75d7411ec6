scatter_layer(ops sc_engine
  framework.c gather.c gather_nd.c indexed.c onnx.c registry.c scatter.c scatter_nd.c slices.c
  tensorflow.c)
