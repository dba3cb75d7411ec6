#ifndef LESS_H
#define LESS_H

#include <scatter/op.h>

/* The registration function, which less.ini names. */
SC_API const sc_op *less_register(const char *op_type);

#endif
