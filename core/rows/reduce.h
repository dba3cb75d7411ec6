/* Phase two of an operator that reduces messages into its output. */
#ifndef ROWS_REDUCE_H
#define ROWS_REDUCE_H

#include "rows/messages.h"

/* The operator's state starts with sc_messages. */
sc_status sc_reduce_messages(const sc_compute *compute, sc_error *error);

#endif
