/* One connection to the leader, through libcurl. One thread at a time uses it. */
#ifndef SERVER_FOLLOW_FETCH_H
#define SERVER_FOLLOW_FETCH_H

#include "proto/text/text.h"
#include "server/common/options.h"

#include <stdatomic.h>

typedef struct fetcher fetcher;

/* Checks the flags that say how to reach the leader. Call it before any other thread starts. */
bool fetch_check_options(const server_options *options, wire_fault *fault);

/* Both are borrowed. A fetch gives up soon after `interrupted` is set. NULL on failure. */
fetcher *fetcher_create(const server_options *options, const atomic_bool *interrupted,
                        wire_fault *fault);

/* Accepts NULL. */
void fetcher_destroy(fetcher *self);

/* What protocol.h's headers say, or else 0. */
typedef struct fetch_head {
    uint64_t size; /* of the body */
    uint64_t end, data_bytes;
} fetch_head;

typedef struct fetch_sink {
    /* Takes the next piece of a good reply's body. It may be NULL, and may use other fetchers. */
    bool (*take)(struct fetch_sink *sink, wire_span bytes, wire_fault *fault);
    fetch_head head; /* set before that */
} fetch_sink;

/*
 * A 404 is WIRE_NOT_FOUND and a 409 WIRE_CONFLICT, with the leader's field. Any other refusal is
 * WIRE_FORBIDDEN, but for a 503, which like a failure of the network is WIRE_UNAVAILABLE.
 */
bool fetch(fetcher *self, const char *method, const char *path, fetch_sink *sink,
           wire_fault *fault);

#endif
