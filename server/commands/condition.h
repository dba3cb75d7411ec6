/* If-Match and If-None-Match, as RFC 9110 defines them. */
#ifndef SERVER_COMMANDS_CONDITION_H
#define SERVER_COMMANDS_CONDITION_H

#include "server/commands/result.h"

/*
 * `tensor` is NULL if there is none. A read passes `unmodified`, which is set in place of a fault
 * when If-None-Match matches.
 */
bool st_condition_holds(const st_state *state, st_condition condition, const char *name,
                        const st_tensor *tensor, bool *unmodified, wire_fault *fault);

#endif
