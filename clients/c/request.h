/*
 * A request under construction. It keeps the first fault for scd_send to report, so the steps that
 * build a request need no checks between them. Start with scd_request_to.
 */
#ifndef CLIENT_REQUEST_H
#define CLIENT_REQUEST_H

#include "proto/number/number.h"
#include "proto/text/fault.h"

#include <scatterd/client.h>

#include <curl/curl.h>

typedef struct scd_request {
    const char *method;
    wire_text target; /* path and query */
    struct curl_slist *headers;
    bool mutates;
    bool is_about_daemon; /* and not its tensors, so that no position matters */
    const char *key;      /* the idempotency key, or NULL */

    /* The body is `json`, then the parts, which stay in the caller's memory. */
    wire_text json;
    wire_text parts; /* an array of wire_span */
    size_t part_count;
    uint64_t part_bytes;
    scd_source source; /* if it has a `read`, it is the whole body */

    scd_buffer *buffer; /* NULL, or where a raw reply goes */
    bool ranged;        /* the buffer takes just buffer->capacity bytes, from `range_start` on */
    uint64_t range_start;
    const int *file; /* NULL, or the descriptor that a successful reply is written to */

    wire_fault fault;
} scd_request;

scd_request scd_request_to(const char *method, const char *path);
void scd_request_release(scd_request *request);

/* Records a fault, unless there is one already. */
__attribute__((format(printf, 4, 5))) void scd_refuse(scd_request *request, wire_cause cause,
                                                      const char *field, const char *format, ...);

/* The same for a check that yields false. */
#define SCD_REFUSE(...) (scd_refuse(__VA_ARGS__), false)

/* Refuses a NULL argument. */
bool scd_request_require(scd_request *request, const void *argument, const char *name);

/* Refuses an option that `is_set`, rather than drop it. `rule` says where it belongs. */
void scd_request_forbid(scd_request *request, bool is_set, const char *name, const char *rule);

/* Copies one of the caller's structs that start with `size`. NULL leaves the defaults. */
void scd_request_copy(scd_request *request, void *copy, size_t copy_size, const void *given,
                      const char *type);

/* Add "/segment" and "?name=value", escaped. A NULL value adds nothing. */
void scd_request_segment(scd_request *request, const char *segment);
void scd_request_query(scd_request *request, const char *name, const char *value);

/* A NULL value adds nothing. */
void scd_request_header(scd_request *request, const char *name, const char *value);

/* Refuses what would not arrive as one header's value. */
bool scd_request_check_header(scd_request *request, const char *name, const char *value);

void scd_request_attach(scd_request *request, const void *bytes, size_t size);

static inline wire_span scd_request_part(const scd_request *request, size_t position)
{
    return ((const wire_span *)(const void *)request->parts.at)[position];
}

#endif
