#ifndef OPS_REGISTRY_H
#define OPS_REGISTRY_H

#include <scatter/scatter.h>

extern const sc_op sc_scatter_op, sc_scatter_nd_op, sc_gather_op, sc_gather_nd_op;

/* The same under other frameworks' names. */
extern const size_t sc_framework_op_count;
const sc_op *sc_framework_op(size_t position);

#endif
