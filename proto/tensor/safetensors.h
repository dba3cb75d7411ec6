/*
 * The header of a safetensors file: 8 bytes that give its length, then a JSON object with each
 * tensor's dtype, shape and place. The tensors' bytes follow it, with no gaps.
 *
 * What the format lacks is kept in its notes, the strings under "__metadata__":
 *
 *   scatterd.format         "1"
 *   scatterd.dtype.NAME     of a complex tensor, which is written as pairs along one more axis
 *   scatterd.xxh3.NAME      the checksum of the tensor's bytes, as 16 hexadecimal digits
 *   scatterd.metadata.NAME  the tensor's metadata
 *   scatterd.part.NAME      the name of the table that it is a part of
 *   scatterd.header_xxh3    the seal: a checksum of all that is said of each tensor
 *
 * A file of one tensor also has its three notes without ".NAME". The reader needs no note, so it
 * takes any program's files. The faults here do not name the file.
 */
#ifndef PROTO_SAFETENSORS_H
#define PROTO_SAFETENSORS_H

#include "proto/tensor/name.h"
#include "proto/text/text.h"

enum {
    WIRE_SAFETENSORS_PREFIX = 8,
    WIRE_SAFETENSORS_HEADER_MAX = 100000000 /* set by the format */
};

typedef struct wire_safetensor {
    const char *name;
    sc_layout layout;
    const char *metadata; /* NULL, or JSON text, which the reader does not check */
    wire_part part;       /* unless WIRE_WHOLE, its name is TABLE:PART */
    bool has_checksum;
    uint64_t checksum; /* XXH3_64bits of its bytes */
    uint64_t offset;   /* of its bytes in the file; set only by the reader */

    /* From the reader: NULL, or why another program's member cannot be a tensor. It is then uint8.
     */
    const char *unfit;
} wire_safetensor;

/*
 * Appends the header of a file whose tensors follow in this order, under valid names. Its size is a
 * multiple of 64, and does not depend on the values of the checksums.
 */
void wire_safetensors_write(const wire_safetensor *tensors, size_t count, wire_text *out);

/* The size of the whole header, from the first bytes of a file that has at least that many. */
bool wire_safetensors_header_size(const char prefix[WIRE_SAFETENSORS_PREFIX], uint64_t file_size,
                                  size_t *size, wire_fault *fault);

typedef struct wire_safetensors {
    wire_safetensor *tensors; /* in the order of their bytes */
    size_t count;
    char *strings; /* to which they point */
    const sc_allocator *allocator;
} wire_safetensors;

/*
 * Checks the seal, and that the tensors fill the rest of the file exactly. `file_size` may be
 * WIRE_UNKNOWN_SIZE. `file` does not point into `header`; release it also on failure. `allocator`
 * may be NULL.
 */
bool wire_safetensors_read(wire_span header, uint64_t file_size, const sc_allocator *allocator,
                           wire_safetensors *file, wire_fault *fault);
void wire_safetensors_release(wire_safetensors *file);

/* Refuses bytes whose XXH3_64bits is `checksum`, if the file gave the tensor another. */
bool wire_safetensor_verify(const wire_safetensor *tensor, uint64_t checksum, wire_fault *fault);

#endif
