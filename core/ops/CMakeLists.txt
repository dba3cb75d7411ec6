scatter_layer(ops sc_engine
  framework.c gather.c gather_nd.c indexed.c messages.c onnx.c optimisers.c registry.c rows.c
  scatter.c scatter_nd.c slices.c tensorflow.c)
