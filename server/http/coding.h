/* The content codings gzip and deflate, in both directions. */
#ifndef SERVER_HTTP_CODING_H
#define SERVER_HTTP_CODING_H

#include "server/http/reply.h"
#include "server/memory/memory.h"

typedef enum http_coding { CODING_IDENTITY, CODING_GZIP, CODING_DEFLATE } http_coding;

/* Reads the value of Content-Encoding. */
bool coding_parse(wire_span name, http_coding *coding);

/* The one that the value of Accept-Encoding, which may be NULL, weighs highest. */
http_coding coding_negotiate(const char *accepted);

typedef struct inflate_limits {
    uint64_t size;
    /* May refuse what has been inflated so far. It is asked each time that has doubled. */
    bool (*check)(void *context, wire_span start, wire_fault *fault);
    void *context;
} inflate_limits;

/*
 * Fills the empty buffer `out`, which the caller releases whatever happens. Stops as soon as that
 * would pass `limits` or the budget. Takes long, so it is not for an I/O thread.
 */
bool coding_inflate(http_coding coding, wire_span input, inflate_limits limits, st_memory *memory,
                    st_buffer *out, wire_fault *fault);

/* Has a pool compress the reply as it is sent. If memory is short it goes uncompressed. */
void coding_compress(http_reply *reply, http_coding coding, const sc_allocator *allocator);

#endif
