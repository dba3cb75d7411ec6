/*
 * Decodes the body of an upload as it arrives: raw bytes, a .npy file, tensor JSON, or a bare
 * array.
 *
 * Raw, .npy and base64 bytes go straight into the tensor's memory, at a cost that is proportional
 * to the chunk. All that is slower waits for wire_upload_finish. One thread at a time may use an
 * upload; after a failure it may only be destroyed.
 */
#ifndef PROTO_UPLOAD_H
#define PROTO_UPLOAD_H

#include "proto/tensor/keyed.h"

/*
 * The tensor's memory, which the caller owns throughout. `resize` works like realloc: it gives
 * `size` bytes (maybe 0) that start with the old contents, or fills the fault and returns false.
 *
 * Mostly it is called once. Base64 is sized from the body's length, and shrunk a little at the end.
 * A body of unknown length starts at 1 MiB or less, then grows: in one step if its shape is known,
 * and for base64 by a sixteenth at a time. So large blocks should be resized without a copy.
 */
typedef struct wire_sink {
    bool (*resize)(void *context, size_t size, void **memory, wire_fault *fault);
    void *context;
    /* Optional: called in place of `resize` for a fill of zeros, which then touches no page. */
    bool (*zeros)(void *context, size_t size, void **memory, wire_fault *fault);
} wire_sink;

typedef struct wire_upload_options {
    const char *dtype;        /* ?dtype=, or NULL; borrowed only for the call, as is `shape` */
    const char *shape;        /* ?shape=, or NULL; with it the body is raw */
    uint64_t length;          /* of the body, or WIRE_UNKNOWN_SIZE */
    bool is_file;             /* messages speak of a file, not of a request */
    const char *dtype_origin; /* static, for messages; NULL for "the query" */
    wire_limits limits;
    wire_sink sink;
    wire_table_settings *settings; /* NULL, or takes those of a body that makes a keyed table */
    const sc_allocator *allocator; /* for all else, such as the text of numbers; borrowed */
} wire_upload_options;

typedef struct wire_upload wire_upload;

/* NULL on failure, as for a raw body whose length does not match its shape. */
wire_upload *wire_upload_create(const wire_upload_options *options, wire_fault *fault);

/* Accepts NULL. Leaves the sink's memory alone. */
void wire_upload_destroy(wire_upload *upload);

bool wire_upload_feed(wire_upload *upload, const void *chunk, size_t size, wire_fault *fault);

/* After the last chunk: true if finishing takes next to no time, and so needs no worker. */
bool wire_upload_is_quick(const wire_upload *upload);

/*
 * On success the sink holds the row-major tensor, and was last resized to exactly its size.
 * `*metadata` is NULL or an object of strings that the upload owns; json_incref keeps it.
 */
bool wire_upload_finish(wire_upload *upload, sc_layout *layout, json_t **metadata,
                        wire_fault *fault);

/* After it has finished: what has drawn the tensor, or all zero. */
wire_random wire_upload_random(const wire_upload *upload);

#endif
