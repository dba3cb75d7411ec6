/* The Range header. */
#ifndef SERVER_HTTP_RANGE_H
#define SERVER_HTTP_RANGE_H

#include <stdint.h>

typedef enum range_kind {
    RANGE_WHOLE, /* also for several ranges and for malformed ones, which HTTP lets us ignore */
    RANGE_PART,
    RANGE_UNSATISFIABLE,
} range_kind;

typedef struct http_range {
    range_kind kind;
    uint64_t offset;
    uint64_t size;
} http_range;

/* What `header`, which may be NULL, selects of `total` bytes. */
http_range range_select(const char *header, uint64_t total);

#endif
