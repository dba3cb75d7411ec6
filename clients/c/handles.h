/* Streams and executors: the daemon's id for each, and what the client must remember of it. */
#ifndef CLIENT_HANDLES_H
#define CLIENT_HANDLES_H

#include "send.h"

#include <stdatomic.h>

enum { SCD_ID_SIZE = 128 };

struct scd_stream {
    char id[SCD_ID_SIZE];
};

struct scd_executor {
    scd_executor_info info;
    char id[SCD_ID_SIZE];
    char mode[64];
    scd_operand_kind out;
    scd_buffer *buffer;       /* with SCD_INTO */
    scd_call_options options; /* of phase one, with its own copies of the conditions */
    atomic_bool spent;        /* so the daemon need not be told to drop it */
};

/* Copies a member that is a string, if it is one and fits. */
static inline bool scd_copy_member(const json_t *object, const char *key, char *out, size_t size)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text && (size_t)snprintf(out, size, "%s", text) < size;
}

#endif
