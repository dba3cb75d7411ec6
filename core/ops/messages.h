/*
 * What the operators that take messages share: their ports, shape rules and lowering. Their inputs
 * start with the target, the index and the values, or `by_offsets` with the values and the offsets.
 * The last two are the sources and the weights.
 */
#ifndef OPS_MESSAGES_H
#define OPS_MESSAGES_H

#include "engine/problem.h"

/* Messages and rows are numbered in 32 bits. */
#define SC_MOST_ROWS ((int64_t)SC_SKIP - 1)

/* The weights are kept too, in the order of the segments, so that a repeated call only streams. */
/* clang-format off */
#define SC_SOURCES_PORT(name) {name, SC_INTEGER_DTYPES, SC_PORT_CACHED | SC_PORT_OPTIONAL}
#define SC_WEIGHTS_PORT(dtypes) {"weights", dtypes, SC_PORT_CACHED | SC_PORT_OPTIONAL}

/* For keyed tables, whose ids a daemon turns into rows. */
#define SC_ATTR_MISSING {"missing", SC_VALUE_INT, SC_INT(SC_MISSING_INITIAL), sc_missing_choices}
#define SC_ATTR_PADDING {"padding_id", SC_VALUE_INT, SC_UNSET, NULL}
/* clang-format on */

extern const sc_choice sc_missing_choices[];

/* Refuses an SC_ATTR_PADDING that is still there, since then the table is not a keyed one. */
sc_status sc_verify_unpadded(const sc_signature *signature, int attr, sc_error *error);

/* Checks `dim` against the rank of the first input, which needs an axis. */
sc_status sc_verify_row_axis(const sc_signature *signature, int64_t dim, sc_error *error);

/* Checks the values, the indices, the offsets and the weights against each other and the target. */
sc_status sc_verify_messages(const sc_signature *signature, bool by_offsets, int axis,
                             sc_error *error);

/* Fills in the loops of `form`, whose `by_offsets` is set, for messages that go to the rows of
 * `target` along `axis`. */
void sc_lower_messages(sc_form *form, const sc_signature *signature, const sc_layout *target,
                       int axis);

#endif
