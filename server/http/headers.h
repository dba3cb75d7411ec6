/*
 * The headers of a request that the daemon reads, as RFC 9110 has them: a value has no white space
 * around it, and the lines of a list are joined with commas. All other headers are ignored.
 */
#ifndef SERVER_HTTP_HEADERS_H
#define SERVER_HTTP_HEADERS_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

enum { HEADERS_KNOWN = 20 };

typedef struct http_header {
    const char *name;
    const char *value;
    char *copy; /* holds the value if it had to be trimmed or joined */
} http_header;

/* Start with `allocator` and a count of 0. */
typedef struct http_headers {
    const sc_allocator *allocator;
    size_t count;
    http_header present[HEADERS_KNOWN];
} http_headers;

/*
 * Takes one line, whose value is borrowed and followed by a NUL. Refuses a malformed name, and a
 * second line of a header that is no list, since either of the two might be the one that was meant.
 */
bool headers_add(http_headers *headers, wire_span name, wire_span value, wire_fault *fault);

/* NULL if it is absent. `name` is spelt as in the table in headers.c, which must have it. */
const char *headers_find(const http_headers *headers, const char *name);

void headers_release(http_headers *headers);

#endif
