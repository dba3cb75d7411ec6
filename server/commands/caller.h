/* Who asks for a command, and what they may do. */
#ifndef SERVER_COMMANDS_CALLER_H
#define SERVER_COMMANDS_CALLER_H

#include "proto/tensor/params.h"
#include "proto/text/text.h"
#include "server/common/log.h"
#include "server/store/receipt.h"

enum { ST_TOKEN_NAME_MAX = 64 };

/* What a token grants. All zero grants everything, as a daemon without tokens does. */
typedef struct st_rights {
    char name[ST_TOKEN_NAME_MAX + 1];
    char prefix[WIRE_NAME_MAX + 1]; /* of the tensors that it reaches */
    bool whole_word; /* names must end with the prefix, or go on with '.', '_' or '-' */
    bool read_only;
    uint64_t owner; /* a hash of the name, which marks what it makes; 0 may use everyone's */
} st_rights;

typedef struct st_caller {
    st_rights rights;
    bool asks_follower;  /* so it may not write, whatever its rights */
    st_receipt *receipt; /* NULL without an idempotency key; its command fills it in */

    /* For audit.h. */
    char address[64];
    char request_id[129];
    const logger *log; /* NULL, or where to report tensors that come and go */
    /* NULL, or where a command lists the names that it writes: a JSON array and a NUL an item. */
    wire_text *written;
} st_caller;

/* Every command does this itself, so it only serves to refuse early. */
bool st_caller_may_use(const st_caller *caller, const char *name, bool writes, wire_fault *fault);

/* For `what` concerns every tensor, such as "a snapshot". */
bool st_caller_may_use_all(const st_caller *caller, bool writes, const char *what,
                           wire_fault *fault);

/* Refuses a write. Always returns false. */
bool st_fail_follower(wire_fault *fault);

#endif
