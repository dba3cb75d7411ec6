/* Shapes, views and indices. Private to the reference. */
#ifndef REFERENCE_VIEW_H
#define REFERENCE_VIEW_H

#include "element.h"
#include "reference.h"

enum { MAX_RANK = 8 };

enum { STRICT, WRAP, SKIP, CLIP };
extern const char *const ref_bounds_names[];

extern const char ref_out_of_memory[];

/* The position of `name` in a list that ends with NULL, or -1. */
int ref_find(const char *const *names, const char *name);

/* -1 for a negative size, and for a count that no memory could hold. */
int64_t ref_count(int rank, const int64_t *shape);

bool ref_well_formed(const ref_tensor *tensor);

bool ref_holds_integers(const ref_tensor *tensor);

/* The element of a view that comes `position`th in row-major order. */
const char *ref_element(const ref_tensor *tensor, const ref_dtype *dtype, int64_t position);

/* The index at `position`, as a coordinate on an axis of `size`; -1 if it is out of bounds. */
int64_t ref_coordinate(const ref_tensor *index, int64_t position, int64_t size, int bounds);

#endif
