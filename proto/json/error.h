/* The body of an error reply: {"error": "...", "code": 161002, "field": "index"}. */
#ifndef PROTO_ERROR_H
#define PROTO_ERROR_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

enum { WIRE_ERROR_MAX = WIRE_QUOTED_MAX(sizeof(wire_fault)) + 64 };

/* Allocates nothing. Leaves out an empty field, adds a NUL and returns the length. */
size_t wire_error_write(const wire_fault *fault, char out[WIRE_ERROR_MAX]);

/* False, with `error` untouched, for any other body, such as a proxy's page. */
bool wire_error_read(const void *body, size_t size, sc_error *error);

#endif
