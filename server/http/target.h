/* The request target: its path segments and query parameters, percent-decoded. */
#ifndef SERVER_HTTP_TARGET_H
#define SERVER_HTTP_TARGET_H

#include "proto/text/fault.h"

enum { TARGET_MAX_SEGMENTS = 8, TARGET_MAX_PARAMETERS = 8 };

typedef struct http_parameter {
    const char *name;
    const char *value; /* "" when there is none */
} http_parameter;

typedef struct http_target {
    size_t segment_count;
    const char *segments[TARGET_MAX_SEGMENTS];
    size_t parameter_count;
    http_parameter parameters[TARGET_MAX_PARAMETERS];
} http_target;

/*
 * Works in place, and borrows `text`. Splits before it decodes, so that %2F stays inside its
 * segment. Refuses a repeated parameter.
 */
bool target_parse(http_target *target, char *text, wire_fault *fault);

/* NULL if it is absent. */
const char *target_parameter(const http_target *target, const char *name);

/* Refuses a parameter that is not in `known`, which ends with NULL, and suggests the nearest. */
bool target_check_parameters(const http_target *target, const char *const *known,
                             wire_fault *fault);

#endif
