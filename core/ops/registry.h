#ifndef OPS_REGISTRY_H
#define OPS_REGISTRY_H

#include <scatter/scatter.h>

extern const sc_op sc_scatter_op, sc_scatter_nd_op, sc_gather_op, sc_gather_nd_op;
extern const sc_op sc_index_select_op, sc_index_reduce_op, sc_segment_reduce_op;
extern const sc_op sc_sparse_sgd_op, sc_sparse_adagrad_op, sc_sparse_adam_op;
extern const struct sc_framework sc_contains_op;

#endif
