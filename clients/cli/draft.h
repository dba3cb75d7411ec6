/* A call of an operator, as it is put together from the user's words. Each function may quit. */
#ifndef CLI_DRAFT_H
#define CLI_DRAFT_H

#include "session.h"

enum { MOST_FIELDS = SC_MAX_INPUTS + SC_MAX_ATTRS + 8 };

/* Attributes are sent as inputs, since both are members of the same JSON object. */
typedef struct draft {
    scd_op_call call;
    scd_input fields[MOST_FIELDS];
    host_tensor files[MOST_FIELDS];
    scd_buffer result;
    json_t *prototype; /* NULL until it is needed */
} draft;

/* It borrows `op` and the words that are added, and is not to be moved. */
void draft_begin(draft *d, const char *op);

/* `value` is JSON, a file's path or a stored tensor's name. */
void draft_add(session *s, draft *d, const char *name, const char *value);

/* Has an operator that updates its inputs work in place. Returns whether the result is stored. */
bool draft_settle_out(session *s, draft *d);

void draft_release(draft *d);

#endif
