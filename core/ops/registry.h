#ifndef OPS_REGISTRY_H
#define OPS_REGISTRY_H

#include <scatter/scatter.h>

extern const sc_op sc_scatter_op, sc_scatter_nd_op, sc_gather_op, sc_gather_nd_op;

#endif
