/* The rules for changing a part by its name. */
#ifndef SERVER_COMMANDS_PARTS_H
#define SERVER_COMMANDS_PARTS_H

#include "server/commands/result.h"

/* Refuses a part that only the daemon may change. Any other name passes. */
bool st_part_check_changeable(const char *name, const char *field, wire_fault *fault);

/*
 * Refuses to make a tensor with this layout the part `name` of `table`, which may be NULL. If-Match
 * is about the table, and If-None-Match about the part. Without a `layout`, all else is checked.
 */
bool st_part_may_put(const st_state *state, st_tensor *table, const char *name,
                     const sc_layout *layout, st_condition condition, wire_fault *fault);

#endif
