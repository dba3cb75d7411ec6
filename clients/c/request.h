/*
 * A request under construction. It keeps the first fault for scd_send to report, so the steps that
 * build a request need no checks between them. Start with scd_request_to.
 */
#ifndef CLIENT_REQUEST_H
#define CLIENT_REQUEST_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

#include <scatterd/client.h>

#include <curl/curl.h>

typedef struct scd_request {
    const char *method;
    wire_text target; /* path and query */
    struct curl_slist *headers;
    bool mutates;
    const char *key; /* the caller's idempotency key, or NULL */

    /* The body is `json`, then the parts, which stay in the caller's memory. */
    wire_text json;
    wire_span parts[2 * SC_MAX_INPUTS];
    size_t part_count;
    uint64_t part_bytes;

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

/* Copies one of the caller's versioned structs, which may be NULL, over a zeroed one. */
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

typedef struct scd_number {
    char text[96];
} scd_number;

scd_number scd_integer_text(uint64_t value);
scd_number scd_element_text(sc_dtype dtype, const void *element);

#endif
