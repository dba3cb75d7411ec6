/* The body of an error reply: {"error": "...", "code": 161002, "field": "index", "call": 3}. */
#ifndef PROTO_ERROR_H
#define PROTO_ERROR_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

enum { WIRE_ERROR_MAX = WIRE_QUOTED_MAX(sizeof(wire_fault)) + 64 };

/* Allocates nothing. Leaves out an empty field, adds a NUL and returns the length. */
size_t wire_error_write(const wire_fault *fault, char out[WIRE_ERROR_MAX]);

/*
 * False, with nothing set, for any other body, such as a proxy's page. `call` may be NULL. It gets
 * the position of the item of a batch that was refused, or else -1.
 */
bool wire_error_read(const void *body, size_t size, sc_error *error, int *call);

#endif
