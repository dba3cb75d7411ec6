/* A row of the route table, and finding the one that a request names. */
#ifndef SERVER_HTTP_ROUTE_H
#define SERVER_HTTP_ROUTE_H

#include "server/http/target.h"

typedef struct http_request http_request;

/* A piece of a handler: see request.h. */
typedef bool request_step(http_request *request);

enum {
    ROUTE_PROBE = 1 << 0,    /* needs no token, and answers while loading, draining or overloaded */
    ROUTE_DRAINS = 1 << 1,   /* only collects accepted work, and so answers while draining */
    ROUTE_BULK = 1 << 2,     /* its body is limited by --max-body rather than --max-envelope */
    ROUTE_BODY_KEY = 1 << 3, /* its body may bring an idempotency key: see request_idempotent */
    ROUTE_CODED = 1 << 4,    /* its body and its reply may be gzip or deflate */
    ROUTE_NO_ETAG = 1 << 5,  /* it is about something without an ETag, so no tag can match */
    ROUTE_OWN = 1 << 6,      /* it is about this daemon and no tensor, and waits for no standby */
    ROUTE_UNBLOCKS = 1 << 7, /* the requests that hold every connection may be waiting for it */
    ROUTE_PROMOTES = 1 << 8, /* waiting for a first copy to end would not help it */
};

typedef struct http_route {
    const char *method;   /* a row for GET serves HEAD too */
    const char *pattern;  /* "/v1/tensors/{name}" */
    request_step *handle; /* runs once the body is in */
    unsigned flags;
    const char *parameters[TARGET_MAX_PARAMETERS]; /* the query's, ended by NULL */
    request_step *prepare;                         /* NULL, or runs before the body; may not wait */
    /*
     * For a route that changes tensors: answers from a result that has no metadata and no reader,
     * in a few KiB. That serves a repeat whose reply was not kept, and a daemon short of memory.
     */
    request_step *summarize;
} http_route;

typedef struct route_match {
    const http_route *route; /* NULL if there is none */
    const char *subject;     /* the segment under the pattern's first {}, or NULL */
    char allow[64];          /* without a route: the methods that the path has, or "" */
} route_match;

/* `routes` ends with a row without a method. */
void route_find(const http_route *routes, const char *method, const http_target *target,
                route_match *match);

#endif
