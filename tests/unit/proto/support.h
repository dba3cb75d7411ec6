/* What the wire format's tests share. */
#ifndef TESTS_PROTO_SUPPORT_H
#define TESTS_PROTO_SUPPORT_H

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/upload.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

uint64_t next_random(uint64_t *state);
void fill_random(void *bytes, size_t size, uint64_t seed);
wire_span span_of(const char *string);

/* `text` with its single quotes made double, so that JSON reads well. Lasts until the next call. */
wire_span json(const char *text);

void assert_mentions(const wire_fault *fault, const char *words);

/* Counts what is allocated, and refuses the `fail_at`th request, counted from 1. */
typedef struct meter {
    sc_allocator allocator;
    size_t requests;
    size_t fail_at;
    size_t live;
    size_t total_bytes;
} meter;

void meter_start(meter *self, size_t fail_at);

typedef struct upload_call {
    const char *dtype;
    const char *shape;
    size_t chunk; /* 0: all at once */
    bool length_unknown;
    wire_limits limits;
    const sc_allocator *allocator;
} upload_call;

typedef struct upload_result {
    bool ok;
    bool quick;
    bool zeroed;
    wire_fault fault;
    sc_layout layout;
    size_t metadata_keys;
    char *bytes; /* for the caller to free, also after a failure */
    size_t size;
    size_t peak; /* the most that the sink was asked for */
} upload_result;

upload_result upload(wire_span body, upload_call call);

/* These try the body in chunks of several sizes, with and without its length. */
void assert_uploads(wire_span body, upload_call call, const char *shape, const void *bytes,
                    size_t size);
void assert_upload_refused(wire_span body, upload_call call, const char *words);

#endif
