/* The reply to a batch. */
#ifndef CLIENT_OUTPUTS_H
#define CLIENT_OUTPUTS_H

#include "answer.h"

/* Fills scd_reply.outputs, and each of `buffers` that is not NULL. Leaves the JSON as the text. */
scd_status scd_read_outputs(scd_answer *answer, size_t count, scd_buffer *const *buffers);

#endif
