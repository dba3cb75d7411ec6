/* What the reader and the writer of safetensors headers share. */
#ifndef PROTO_SAFETENSORS_NOTES_H
#define PROTO_SAFETENSORS_NOTES_H

#include "base/dtype.h"
#include "proto/tensor/safetensors.h"

/* The format's own key is a valid tensor name. Such a tensor gets a tilde, which no name has. */
#define NOTES "__metadata__"
#define ESCAPED_NOTES NOTES "~"

#define FORMAT_KEY "scatterd.format"
#define FORMAT "1"
#define SEAL_KEY "scatterd.header_xxh3"

typedef enum note_kind {
    NOTE_DTYPE,
    NOTE_CHECKSUM,
    NOTE_METADATA,
    NOTE_PART,
    NOTE_KINDS
} note_kind;

static const char *const note_keys[NOTE_KINDS] = {"scatterd.dtype", "scatterd.xxh3",
                                                  "scatterd.metadata", "scatterd.part"};

static inline bool is_complex(sc_dtype dtype)
{
    return sc_dtypes[dtype].kind == SC_KIND_COMPLEX;
}

/* It covers what the header means, so it holds when a library saves the file in another order. */
uint64_t wire_safetensors_seal(const wire_safetensor *tensors, size_t count);

#endif
