/* A reply, as a handler builds it and the transport sends it. */
#ifndef SERVER_HTTP_REPLY_H
#define SERVER_HTTP_REPLY_H

#include "proto/text/text.h"

#define MEDIA_JSON "application/json"

enum { REPLY_HEADERS_MAX = 1024 };

/* A body that is made as it is sent. */
typedef struct reply_source {
    /* Fills `out` and returns `capacity`, or less at the end (then 0), or -1 to cut the reply. */
    int64_t (*pull)(void *context, void *out, size_t capacity);
    void (*close)(void *context); /* may be NULL */
    void *context;
    uint64_t size;  /* or WIRE_UNKNOWN_SIZE */
    bool slow;      /* much slower than a copy, and so pulled in a pool */
    bool is_urgent; /* it is pulled in large pieces, so that other connections cannot outrun it */
} reply_source;

typedef struct http_reply {
    unsigned status;
    const char *media_type; /* a static string, or NULL without a body */
    wire_span body;         /* unless there is a source; valid until the request is finished */
    reply_source source;
    bool is_summary; /* it is what the route's `summarize` would give */

    size_t headers_size;
    char headers[REPLY_HEADERS_MAX]; /* "name\0value\0" for each */
} http_reply;

/* The value is copied. It must be the daemon's own text, or checked to be printable. */
void reply_header(http_reply *reply, const char *name, const char *value);
void reply_number(http_reply *reply, const char *name, uint64_t number);

/* For listing: start with *position 0. False past the last. */
bool reply_next_header(const http_reply *reply, size_t *position, const char **name,
                       const char **value);

/* Closes the source, if there is one, and leaves the reply without a body. */
void reply_drop_body(http_reply *reply);

#endif
