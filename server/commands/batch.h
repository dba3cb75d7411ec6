/* Batches, and lone renames and deletions, which are batches of one. items.h says how they run. */
#ifndef SERVER_COMMANDS_BATCH_H
#define SERVER_COMMANDS_BATCH_H

#include "server/commands/result.h"

/*
 * Runs 1 to ST_MOST_ITEMS items as one change, and gives `items`. Either all of them change
 * something or none does, and none uses a name that another changes. `may_block` is as in
 * st_launch.
 */
void st_batch_run(st_state *state, const st_caller *caller, const st_batch_item *items,
                  size_t count, bool may_block, st_result *result);

bool st_batch_item_writes(const st_batch_item *item);

/* If-Match is about `name`, and If-None-Match about `to`. `ttl` is 0 for none. Gives `tensor`. */
void st_tensor_rename(st_state *state, const st_caller *caller, const char *name, const char *to,
                      double ttl, st_condition condition, st_result *result);

void st_tensor_delete(st_state *state, const st_caller *caller, const char *name,
                      st_condition condition, st_result *result);

#endif
