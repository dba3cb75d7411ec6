/*
 * The command that runs a list of items: calls, renames and deletions. A lone one is a list of one.
 *
 * It takes each step for all items before the next. `place` plans them and judges their conditions.
 * `perform` reserves what they need, runs every check, and adds the last changes. Only then is a
 * stored tensor written, and nothing can fail. A call that writes only new memory does not wait.
 */
#ifndef SERVER_COMMANDS_ITEMS_H
#define SERVER_COMMANDS_ITEMS_H

#include "server/commands/execute.h"

typedef struct st_list_item {
    st_batch_item given;    /* a call that is prepared already has only its condition here */
    st_execution execution; /* a rename or a deletion has only `command`, `result` and `claims` */
} st_list_item;

/* The first member of a command's own struct. Its owner destroys what has been prepared. */
typedef struct st_item_list {
    st_command command;
    st_list_item *items;
    size_t count;
    sc_run *runs; /* zeroed, with room for every call */
    size_t run_count;
    const sc_allocator *allocator; /* for the plans */
    bool is_inline;
} st_item_list;

/* Sets up the next item, whose `given` is set, and claims its names. A fault is the command's. */
void st_items_add(st_item_list *list, st_result *result);

/* Plans a call, unless it is prepared. With the claims. */
bool st_item_plan(st_list_item *item);

/* The steps of an st_command_kind. */
st_pool st_items_place(st_command *command);
void st_items_perform(st_command *command);

#endif
