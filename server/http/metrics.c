#include "server/http/metrics.h"

#include "base/checked.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

static const uint64_t bounds_us[] = {25,     100,    250,     1000,    2500,     10000,   25000,
                                     100000, 250000, 1000000, 2500000, 10000000, 60000000};

/* The last also takes any that is not listed. */
static const unsigned statuses[] = {200, 201, 202, 204, 206, 304, 400, 401, 403, 404, 405,
                                    409, 412, 413, 415, 416, 422, 500, 503, 507, 0};

/* Of one route or one operator. */
typedef struct series {
    char labels[120];
    _Atomic uint64_t by_status[SC_COUNT_OF(statuses)];
    _Atomic uint64_t by_duration[SC_COUNT_OF(bounds_us) + 1];
    _Atomic uint64_t duration_ns;
    _Atomic uint64_t extra; /* a route's bytes received; an operator's nanoseconds of kernel */

    /* Of an operator only. */
    _Atomic uint64_t failed_ns, decode_ns, queue_ns, last_unix_ms;
} series;

struct metrics {
    const http_route *routes;
    const sc_runtime *runtime;
    size_t route_count; /* with one at the end for requests that match none */
    size_t op_count;
    series all[]; /* the routes, then the operators */
};

metrics *metrics_create(const http_route *routes, const sc_runtime *runtime)
{
    metrics head = {routes, runtime, .route_count = 1};
    while (routes[head.route_count - 1].method)
        head.route_count++;
    while (sc_op_at(runtime, head.op_count))
        head.op_count++;
    metrics *counts = calloc(1, sizeof head + (head.route_count + head.op_count) * sizeof(series));
    if (!counts)
        return NULL;
    *counts = head;

    series *next = counts->all;
    for (const http_route *route = routes; route < routes + head.route_count; route++, next++)
        snprintf(next->labels, sizeof next->labels, "method=\"%s\",route=\"%s\"",
                 route->method ? route->method : "other", route->method ? route->pattern : "other");
    for (size_t i = 0; i < head.op_count; i++, next++)
        snprintf(next->labels, sizeof next->labels, "op=\"%s\"", sc_op_at(runtime, i)->name);
    return counts;
}

void metrics_destroy(metrics *counts)
{
    free(counts);
}

/* Counting */

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount > 0)
        atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static void observe(series *into, const metrics_sample *sample, uint64_t extra)
{
    size_t status = 0;
    while (statuses[status] != sample->status && statuses[status] != 0)
        status++;
    size_t bucket = 0;
    while (bucket < SC_COUNT_OF(bounds_us) && sample->duration_ns > 1000 * bounds_us[bucket])
        bucket++;
    add(&into->by_status[status], 1);
    add(&into->by_duration[bucket], 1);
    add(&into->duration_ns, sample->duration_ns);
    add(&into->extra, extra);
}

static bool is_success(unsigned status)
{
    return status >= 200 && status < 300;
}

static void observe_op(series *into, const metrics_sample *sample)
{
    observe(into, sample, sample->kernel_ns);
    add(&into->failed_ns, is_success(sample->status) ? 0 : sample->duration_ns);
    add(&into->decode_ns, sample->decode_ns);
    add(&into->queue_ns, sample->queue_ns);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    atomic_store_explicit(&into->last_unix_ms,
                          (uint64_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000),
                          memory_order_relaxed);
}

void metrics_count(metrics *counts, const metrics_sample *sample)
{
    size_t row = sample->route ? (size_t)(sample->route - counts->routes) : counts->route_count - 1;
    observe(&counts->all[row], sample, sample->received);
    metrics_count_call(counts, sample);
}

void metrics_count_call(metrics *counts, const metrics_sample *sample)
{
    for (size_t i = 0; sample->op && i < counts->op_count; i++) {
        if (sc_op_at(counts->runtime, i) == sample->op) {
            observe_op(&counts->all[counts->route_count + i], sample);
            break;
        }
    }
}

metrics_op_totals metrics_op_totals_at(const metrics *counts, size_t position)
{
    const series *row = &counts->all[counts->route_count + position];
    metrics_op_totals totals = {.failed_ns = row->failed_ns,
                                .decode_ns = row->decode_ns,
                                .queue_ns = row->queue_ns,
                                .kernel_ns = row->extra,
                                .last_unix_ms = row->last_unix_ms};
    uint64_t duration_ns = row->duration_ns; /* it may not yet include the latest failure */
    totals.succeeded_ns = duration_ns > totals.failed_ns ? duration_ns - totals.failed_ns : 0;
    for (size_t i = 0; i < SC_COUNT_OF(statuses); i++)
        *(is_success(statuses[i]) ? &totals.succeeded : &totals.failed) += row->by_status[i];
    return totals;
}

/* Writing. A series appears once it has counted something. */

static void describe_as(wire_text *text, const char *name, const char *help, const char *type)
{
    wire_text_printf(text, "# HELP scatterd_%s %s\n# TYPE scatterd_%s %s\n", name, help, name,
                     type);
}

void metrics_describe(wire_text *text, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    describe_as(text, name, help, suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

void metrics_write_one(wire_text *text, const char *name, const char *help, double value)
{
    metrics_describe(text, name, help);
    wire_text_printf(text, "scatterd_%s %.15g\n", name, value);
}

typedef struct family {
    wire_text *text;
    const series *first, *end;
} family;

static void write_statuses(family of, const char *name, const char *help)
{
    metrics_describe(of.text, name, help);
    for (const series *row = of.first; row < of.end; row++)
        for (size_t i = 0; i < SC_COUNT_OF(statuses); i++)
            if (row->by_status[i] > 0)
                wire_text_printf(of.text, "scatterd_%s{%s,status=\"%u\"} %" PRIu64 "\n", name,
                                 row->labels, statuses[i], (uint64_t)row->by_status[i]);
}

static void write_histogram(wire_text *text, const char *name, const series *row)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= SC_COUNT_OF(bounds_us); i++) {
        char bound[16] = "+Inf";
        if (i < SC_COUNT_OF(bounds_us))
            snprintf(bound, sizeof bound, "%g", (double)bounds_us[i] / 1e6);
        count += row->by_duration[i];
        wire_text_printf(text, "scatterd_%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, row->labels,
                         bound, count);
    }
    wire_text_printf(text, "scatterd_%s_sum{%s} %.9f\nscatterd_%s_count{%s} %" PRIu64 "\n", name,
                     row->labels, (double)row->duration_ns / 1e9, name, row->labels, count);
}

static void write_durations(family of, const char *name, const char *help)
{
    describe_as(of.text, name, help, "histogram");
    for (const series *row = of.first; row < of.end; row++)
        if (row->duration_ns > 0)
            write_histogram(of.text, name, row);
}

static void write_extras(family of, const char *name, const char *help, double unit)
{
    metrics_describe(of.text, name, help);
    for (const series *row = of.first; row < of.end; row++)
        if (row->extra > 0)
            wire_text_printf(of.text, "scatterd_%s{%s} %.15g\n", name, row->labels,
                             (double)row->extra * unit);
}

void metrics_write(const metrics *counts, wire_text *text)
{
    family routes = {text, counts->all, counts->all + counts->route_count};
    write_statuses(routes, "requests_total", "Finished requests; status 0 got no reply.");
    write_durations(routes, "request_duration_seconds",
                    "From the headers to the end of the reply.");
    write_extras(routes, "request_received_bytes_total", "Request bodies, as they were sent.", 1);

    family ops = {text, routes.end, routes.end + counts->op_count};
    write_statuses(ops, "op_calls_total", "Finished calls of an operator, alone or in a batch.");
    write_durations(ops, "op_duration_seconds", "The whole duration of their requests.");
    write_extras(ops, "op_kernel_seconds_total", "The part of it spent in the kernel.", 1e-9);
}
