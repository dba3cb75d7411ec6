/*
 * The header of a safetensors file: 8 bytes that give its length, then a JSON object with each
 * tensor's dtype, shape and place. The tensors' bytes follow it, with no gaps.
 *
 * The format has no complex128 and no metadata for one tensor. So a complex tensor is written as
 * pairs along one more axis, and the file's own metadata has the keys "scatterd.dtype.NAME" and
 * "scatterd.metadata.NAME". The faults here name the tensor, but not the file.
 */
#ifndef PROTO_SAFETENSORS_H
#define PROTO_SAFETENSORS_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

enum {
    WIRE_SAFETENSORS_PREFIX = 8,
    WIRE_SAFETENSORS_HEADER_MAX = 100000000 /* set by the format */
};

typedef struct wire_safetensor {
    const char *name;
    sc_layout layout;
    const char *metadata; /* NULL, or the JSON text of an object */
    uint64_t offset;      /* of its bytes in the file; set only by the reader */
} wire_safetensor;

/* Appends the header of a file whose tensors follow in this order. */
void wire_safetensors_write(const wire_safetensor *tensors, size_t count, wire_text *out);

/* The size of the whole header, from the first bytes of a file that has at least that many. */
bool wire_safetensors_header_size(const char prefix[WIRE_SAFETENSORS_PREFIX], uint64_t file_size,
                                  size_t *size, wire_fault *fault);

typedef struct wire_safetensors {
    wire_safetensor *tensors; /* in the order of their bytes */
    size_t count;
    char *strings; /* to which they point */
} wire_safetensors;

/* Checks that the tensors fill the rest of the file exactly. Release `file` also on failure. */
bool wire_safetensors_read(wire_span header, uint64_t file_size, wire_safetensors *file,
                           wire_fault *fault);
void wire_safetensors_release(wire_safetensors *file);

#endif
