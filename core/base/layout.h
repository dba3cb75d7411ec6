/* Shapes and views. All but sc_layout_check take a layout that has passed it or sc_layout_init. */
#ifndef BASE_LAYOUT_H
#define BASE_LAYOUT_H

#include <scatter/scatter.h>

/* Refuses a bad dtype or rank, a negative size or stride, and a size or reach past 2^63 bytes. */
sc_status sc_layout_check(const sc_layout *layout, const char *field, sc_error *error);

int64_t sc_layout_elements(const sc_layout *layout);

/* The size of a row-major copy. */
int64_t sc_layout_bytes(const sc_layout *layout);

/* Bytes from the first element to just past the farthest; 0 if there are none. */
int64_t sc_layout_reach(const sc_layout *layout);

/* Row-major without gaps. The strides of axes of size 1, and of an empty tensor, do not matter. */
bool sc_layout_is_dense(const sc_layout *layout);

/* True unless, sorted by stride, each axis steps past all that the ones before it reach. */
bool sc_layout_overlaps_itself(const sc_layout *layout);

/* The same dtype and shape, row-major. */
sc_layout sc_layout_densified(const sc_layout *layout);

/* The same with another first size, which must not overflow it. A 0-d layout stays as it is. */
sc_layout sc_layout_with_rows(const sc_layout *layout, int64_t rows);

/* The size of a row-major copy of one slice along the first axis. */
int64_t sc_layout_row_bytes(const sc_layout *layout);

bool sc_layout_same_shape(const sc_layout *a, const sc_layout *b);

/* The same dtype and shape, with each element in the same place. */
bool sc_layout_equal(const sc_layout *a, const sc_layout *b);

typedef struct sc_shape_text {
    char text[2 * SC_MAX_RANK * 22 + 2];
} sc_shape_text;

/* "[2, 3]", for messages: sc_shape_text_of(rank, shape).text. Takes up to twice SC_MAX_RANK. */
sc_shape_text sc_shape_text_of(int rank, const int64_t *shape);

#endif
