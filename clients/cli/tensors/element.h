/* Single elements as numbers. They may lie at any alignment, and are not complex. */
#ifndef CLI_ELEMENT_H
#define CLI_ELEMENT_H

#include "base/element.h"
#include "proto/number/number.h"

/* `value` must be in the range of `dtype`, and whole for an integer type. */
void element_store(sc_dtype dtype, long double value, void *element);

/* The least and the greatest finite value. */
long double element_least(sc_dtype dtype);
long double element_most(sc_dtype dtype);

#endif
