/*
 * Counts of finished requests, and Prometheus's text format. Any thread may count, without a lock.
 * Every label comes from the route table or the registry, so no client can add a series.
 */
#ifndef SERVER_HTTP_METRICS_H
#define SERVER_HTTP_METRICS_H

#include "proto/text/text.h"
#include "server/http/route.h"

#include <scatter/scatter.h>

typedef struct metrics metrics;

typedef struct metrics_sample {
    const http_route *route; /* NULL if none matched */
    const sc_op *op;         /* NULL unless the request ran one */
    unsigned status;         /* 0 if the client left before there was a reply */
    uint64_t duration_ns;
    uint64_t decode_ns, queue_ns, kernel_ns;
    uint64_t received; /* bytes of the body */
} metrics_sample;

/* Borrows both. All operators have been registered. NULL on failure. */
metrics *metrics_create(const http_route *routes, const sc_runtime *runtime);

/* Accepts NULL. */
void metrics_destroy(metrics *counts);

void metrics_count(metrics *counts, const metrics_sample *sample);

/* Under its operator alone, for a call in a batch. */
void metrics_count_call(metrics *counts, const metrics_sample *sample);

/* Of the finished requests that ran one operator, by any route. */
typedef struct metrics_op_totals {
    uint64_t succeeded, succeeded_ns;
    uint64_t failed, failed_ns;
    uint64_t decode_ns, queue_ns, kernel_ns; /* of both kinds */
    uint64_t last_unix_ms;                   /* 0 if there was none */
} metrics_op_totals;

/* `position` is the operator's in the registry. */
metrics_op_totals metrics_op_totals_at(const metrics *counts, size_t position);

/* Writes the families about requests and operators. */
void metrics_write(const metrics *counts, wire_text *text);

/* Starts a family. `name` leaves out "scatterd_"; one that ends in "_total" is a counter. */
void metrics_describe(wire_text *text, const char *name, const char *help);

/* A family with one series and no labels. */
void metrics_write_one(wire_text *text, const char *name, const char *help, double value);

#endif
