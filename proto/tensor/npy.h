/* NumPy's .npy format, versions 1 to 3. To read a whole file, feed it to a wire_upload. */
#ifndef PROTO_NPY_H
#define PROTO_NPY_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

#define WIRE_NPY_MAGIC "\x93NUMPY"

enum {
    WIRE_NPY_MAGIC_SIZE = 6,
    WIRE_NPY_PREFIX_SIZE = 12, /* enough to tell the size of the header */
    WIRE_NPY_WRITTEN_MAX = 256,
};

typedef struct wire_npy {
    sc_layout layout; /* row-major */
    bool fortran_order;
    bool big_endian;
} wire_npy;

/* Where the elements start, from the file's first WIRE_NPY_PREFIX_SIZE bytes. */
bool wire_npy_header_size(const char *prefix, size_t *size, wire_fault *fault);

/* `header` is that many bytes. `named` is NULL, or the dtype that the sender says it holds. */
bool wire_npy_read_header(wire_span header, const sc_dtype *named, wire_npy *npy,
                          wire_fault *fault);

/* Makes the elements little-endian, in place. */
void wire_npy_swap(const sc_layout *layout, void *elements);

/* Copies elements in Fortran order to row-major order. */
void wire_npy_transpose(const sc_layout *layout, const void *elements, void *out);

/* Returns the header's size. A dtype that NumPy lacks is written as a void type of its size. */
size_t wire_npy_write_header(const sc_layout *layout, char out[WIRE_NPY_WRITTEN_MAX]);

#endif
