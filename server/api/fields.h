/* Reads the JSON of an operator call, by the operator's prototype. It knows nothing of HTTP. */
#ifndef SERVER_API_FIELDS_H
#define SERVER_API_FIELDS_H

#include "server/commands/calls.h"

enum { PHASE_ONE = 1 << 0, PHASE_TWO = 1 << 1, IN_BATCH = 1 << 2 };

/* Start with all zero but `allocator` and, for phase one, `call.op`. Borrows from `document`. */
typedef struct call_fields {
    st_call call;
    st_launch launch;
    bool repeatable;

    const sc_allocator *allocator;
    wire_document *document; /* owned, unless the call is in a batch */
    const wire_span *binary; /* NULL, or the bytes that follow the JSON */
} call_fields;

/* Reads the document's root, which holds the fields of `phases` and no others. */
bool fields_read(call_fields *fields, unsigned phases, wire_fault *fault);

/* Reads a call in a batch, but for its "op" and its conditions. */
bool fields_read_item(call_fields *fields, const json_t *item, wire_fault *fault);

/* The parts of that, for protocols that arrange or name the fields differently. */

/* Sets input `position` of the prototype. `value` may be NULL, which leaves it out. */
bool fields_read_input(call_fields *fields, size_t position, const json_t *value,
                       wire_fault *fault);

/* Adds `attr`, once at most, unless `value` is NULL or null. Messages call it `name`. */
bool fields_read_attribute(call_fields *fields, const sc_attr *attr, const char *name,
                           const json_t *value, wire_fault *fault);

/* Whether `attr` may come as an inline tensor, as a shape or an axis does in TensorFlow. */
bool fields_takes_tensor(const sc_attr *attr);

/* Adds such an attribute. */
bool fields_add_tensor(call_fields *fields, const sc_attr *attr, const wire_tensor *tensor,
                       wire_fault *fault);

/* Reads those that every operator has ("out", "stream"...) from `object`, which may be NULL. */
bool fields_read_reserved(call_fields *fields, unsigned phases, const json_t *object,
                          wire_fault *fault);

enum { FIELDS_RESERVED_MAX = 7 };

/* Lists those, and returns how many they are. */
size_t fields_reserved_names(unsigned phases, const char *names[FIELDS_RESERVED_MAX]);

void fields_release(call_fields *fields);

#endif
