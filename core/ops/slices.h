/*
 * A gather and a scatter of whole slices, along any axis and in batches. They are not registered:
 * other frameworks' operators translate to them, and check the slicing and the updates' shape.
 */
#ifndef OPS_SLICES_H
#define OPS_SLICES_H

#include "ops/indexed.h"

/* Their inputs are called "input", "indices" and "updates". */
extern const sc_op sc_take_op, sc_put_op;

enum { SC_SLICING_ATTRS = 5 };

/* Sets all the attributes of either. Returns SC_OK. */
sc_status sc_set_slicing_attrs(sc_value attrs[SC_SLICING_ATTRS], sc_slicing slicing,
                               sc_reduce reduce, sc_bounds bounds);

#endif
