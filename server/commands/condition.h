/* If-Match and If-None-Match, as RFC 9110 defines them. */
#ifndef SERVER_COMMANDS_CONDITION_H
#define SERVER_COMMANDS_CONDITION_H

#include "server/commands/result.h"
#include "server/store/store.h"

/*
 * `tensor` is NULL if there is none. A read passes `unmodified`, which is set in place of a fault
 * when If-None-Match matches.
 */
bool st_condition_holds(const st_state *state, st_condition condition, const char *name,
                        const st_tensor *tensor, bool *unmodified, wire_fault *fault);

/* The same, for a tensor that must exist. */
static inline bool st_tensor_meets(const st_state *state, const st_tensor *tensor, const char *name,
                                   st_condition condition, bool *unmodified, wire_fault *fault)
{
    return tensor ? st_condition_holds(state, condition, name, tensor, unmodified, fault)
                  : st_fail_no_tensor(fault, NULL, name);
}

#endif
