/* What the operators that take messages share: their ports and shape rules. */
#ifndef OPS_MESSAGES_H
#define OPS_MESSAGES_H

#include "rows/messages.h"

/* The weights are kept too, in the order of the segments, so that a repeated call only streams. */
/* clang-format off */
#define SC_SOURCES_PORT(name) {name, SC_INTEGER_DTYPES, SC_PORT_CACHED | SC_PORT_OPTIONAL}
#define SC_WEIGHTS_PORT(dtypes) {"weights", dtypes, SC_PORT_CACHED | SC_PORT_OPTIONAL}
/* clang-format on */

/* `roles`, without the inputs that the call leaves out. */
sc_roles sc_given_roles(const sc_signature *signature, sc_roles roles);

/* Checks `dim` against the rank of the first input, which needs an axis. */
sc_status sc_verify_row_axis(const sc_signature *signature, int64_t dim, sc_error *error);

/* Checks the values, the indices, the offsets and the weights against each other and the target. */
sc_status sc_verify_messages(const sc_signature *signature, sc_roles roles, int axis,
                             sc_error *error);

#endif
