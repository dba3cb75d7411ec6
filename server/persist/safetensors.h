/* The header of a safetensors file that holds one tensor. The faults here do not name the file. */
#ifndef SERVER_PERSIST_SAFETENSORS_H
#define SERVER_PERSIST_SAFETENSORS_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

#include <jansson.h>

enum {
    ST_HEADER_PREFIX = 8, /* the length of the JSON that follows */
    ST_HEADER_MAX = 1 << 20,
};

typedef struct st_header {
    const char *name;
    sc_layout layout;
    const char *metadata; /* NULL, or the JSON text of an object */
    uint64_t checksum;    /* of the data */
} st_header;

/* Appends all that comes before the data. Its size does not depend on the checksum. */
void st_header_write(const st_header *header, wire_text *out);

/* Metadata goes into replies unchanged, so it must be the JSON text of an object. */
bool st_is_metadata(const char *text);

/* Of the whole header, from its prefix. False if that is past ST_HEADER_MAX. */
bool st_header_size(const char prefix[ST_HEADER_PREFIX], size_t *size);

/*
 * `bytes` is the whole header, and `header->name` is given. Returns the owner of the metadata, for
 * json_decref, or NULL on failure.
 */
json_t *st_header_read(wire_span bytes, st_header *header, wire_fault *fault);

#endif
