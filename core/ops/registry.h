#ifndef OPS_REGISTRY_H
#define OPS_REGISTRY_H

#include <scatter/scatter.h>

extern const sc_op sc_scatter_op, sc_scatter_nd_op, sc_gather_op, sc_gather_nd_op;

/* The same under other frameworks' names. */
extern const size_t sc_framework_op_count;
const sc_op *sc_framework_op(size_t position);

/* As it was registered; 0 for a built-in operator. */
uint64_t sc_op_min_workspace(const sc_runtime *runtime, const sc_op *op);

#endif
