#ifndef OPS_REGISTRY_H
#define OPS_REGISTRY_H

#include <scatter/scatter.h>

extern const sc_op sc_scatter_op, sc_scatter_nd_op, sc_gather_op, sc_gather_nd_op;

/* frameworks.c */
extern const sc_op sc_onnx_scatter_elements_op, sc_onnx_scatter_nd_op, sc_onnx_gather_elements_op;
extern const sc_op sc_tf_tensor_scatter_update_op, sc_tf_tensor_scatter_add_op, sc_tf_scatter_nd_op;

/* As it was registered; 0 for a built-in operator. */
uint64_t sc_op_min_workspace(const sc_runtime *runtime, const sc_op *op);

#endif
