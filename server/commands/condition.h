/* If-Match and If-None-Match, as RFC 9110 defines them. */
#ifndef STATE_CONDITION_H
#define STATE_CONDITION_H

#include "server/commands/tensors.h"
#include "server/store/tensor.h"

/*
 * `tensor` is NULL if there is none. A read passes `unmodified`, which is set in place of a fault
 * when If-None-Match matches.
 */
bool st_condition_holds(st_condition condition, const char *name, const st_tensor *tensor,
                        bool *unmodified, wire_fault *fault);

#endif
