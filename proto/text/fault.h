/* Why a request failed, and how that appears on the wire. */
#ifndef PROTO_FAULT_H
#define PROTO_FAULT_H

#include <scatter/types.h>

typedef enum wire_cause {
    WIRE_OK,
    WIRE_MISSING,
    WIRE_INVALID,
    WIRE_UNAUTHORIZED,
    WIRE_FORBIDDEN,
    WIRE_NOT_FOUND,
    WIRE_WRONG_METHOD,
    WIRE_CONFLICT,
    WIRE_PRECONDITION,
    WIRE_TOO_LARGE,
    WIRE_UNSUPPORTED,
    WIRE_BAD_RANGE,
    WIRE_KEY_REUSED,
    WIRE_BUG,
    WIRE_UNAVAILABLE,
    WIRE_NO_SPACE,
} wire_cause;

/* The texts may echo a client's bytes, so they are not known to be UTF-8. */
typedef struct wire_fault {
    wire_cause cause;
    char field[64];
    char message[444];
    unsigned item; /* of a batch, counted from 1; 0 if the fault is not about one */
} wire_fault;

unsigned wire_cause_http(wire_cause cause);
sc_status wire_cause_code(wire_cause cause);

/* `field` may be NULL. */
__attribute__((format(printf, 4, 5))) void
wire_fault_set(wire_fault *fault, wire_cause cause, const char *field, const char *format, ...);

/* Functions that can fail return false and fill a fault: return WIRE_FAIL(fault, cause, ...). */
#define WIRE_FAIL(fault, cause, field, ...)                                                        \
    (wire_fault_set(fault, cause, field, __VA_ARGS__), false)

#define WIRE_FAIL_MEMORY(fault, what)                                                              \
    WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "there is not enough memory for %s", what)

/* Puts "FIELD: " before the message and blames `field`, unless it is NULL or "". Returns false. */
bool wire_fail_within(wire_fault *fault, const char *field);

/* Blames the item of a batch that has this position, counted from 0. Returns false. */
static inline bool wire_fail_in_item(wire_fault *fault, size_t position)
{
    fault->item = (unsigned)position + 1;
    return false;
}

/* Carries one of core's errors over. Always returns false. */
bool wire_fail_with(wire_fault *fault, const sc_error *error);

/*
 * Refuses `given` as an unknown `what` ("field", "query parameter"), suggesting the nearest known
 * name, or else listing them. The fault's field is `given`. Always returns false.
 */
bool wire_fail_unknown(wire_fault *fault, const char *what, const char *given,
                       const char *const *known, size_t count);

/* The same, with the caller's suggestion, or NULL to list the known names. */
bool wire_fail_hinting(wire_fault *fault, const char *what, const char *given, const char *hint,
                       const char *const *known, size_t count);

#endif
