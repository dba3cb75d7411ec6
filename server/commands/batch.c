#include "server/commands/batch.h"

#include "server/commands/items.h"
#include "server/memory/arena.h"

#include <assert.h>
#include <string.h>

enum { USUAL_PLAN = 10 << 10 }; /* bytes, with its st_prepared */

/* Its plans are megabytes, which the heap would give back to the system after every batch. */
typedef struct batch {
    st_item_list list;
    st_buffer memory; /* the items, their runs, and the arena's block */
    st_arena arena;
    st_list_item alone;
} batch;

static void finish(st_command *command, st_ready_queue *ready)
{
    batch *self = (batch *)command;
    command->result->dated = true; /* also one that names no tensor, and so waits for no flush */
    for (size_t i = 0; i < self->list.count; i++)
        st_prepared_destroy(self->list.items[i].execution.prepared);
    st_arena_end(&self->arena);
    st_buffer_release(command->state->memory, &self->memory);
    st_command_finish(command, ready);
}

/* On failure, NULL and a completed result. */
static batch *create(st_state *state, const st_caller *caller, st_result *result)
{
    static const st_command_kind kind = {st_items_place, st_items_perform, .finish = finish};
    st_result_begin(state, caller, result);
    batch *self = st_command_create(state, &kind, sizeof *self, result);
    if (!self)
        st_result_complete(result);
    return self;
}

static bool make_room(batch *self, size_t count)
{
    st_item_list *list = &self->list;
    st_result *result = list->command.result;
    size_t lists = count * (sizeof(st_list_item) + sizeof(sc_run)), plans = count * USUAL_PLAN;
    if (!st_buffer_resize(list->command.state->memory, &self->memory, plans + lists,
                          &result->fault))
        return false;
    st_arena_init(&self->arena, self->memory.data, plans, result->allocator);
    list->allocator = &self->arena.allocator;
    list->items = memset((char *)self->memory.data + plans, 0, lists);
    list->runs = (sc_run *)(list->items + count);
    return true;
}

/* The rules of a batch */

bool st_batch_item_writes(const st_batch_item *item)
{
    return !item->call || st_call_writes(item->call);
}

static bool may_join(const st_state *state, const st_batch_item *items, size_t position,
                     wire_fault *fault)
{
    const st_call *call = items[position].call;
    if (call && st_op_is_plugin(state, call->op))
        return WIRE_FAIL(fault, WIRE_INVALID, "op",
                         "%s is a plug-in, which cannot be part of a batch", call->op->name);
    bool writes = st_batch_item_writes(&items[position]);
    return writes == st_batch_item_writes(items) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "call %zu changes a tensor and call %zu only reads, but in a batch either "
                     "all calls change something or none does",
                     writes ? position : 0, writes ? 0 : position);
}

/* The gate would refuse the same names, but could not say for which item. */
static bool may_claim(const st_caller *caller, st_claim *claim, size_t position, wire_fault *fault)
{
    if (!claim->item)
        claim->item = (unsigned)position + 1;
    claim->is_shared |= claim->item != position + 1;
    return st_caller_may_use(caller, claim->name, claim->writes, fault) &&
           (!(claim->is_shared && claim->writes) ||
            WIRE_FAIL(fault, WIRE_INVALID, NULL,
                      "call %zu shares tensor \"%s\" with an earlier call, but in a batch no call "
                      "may use a tensor that another changes",
                      position, claim->name));
}

static bool add_item(st_item_list *list, const st_batch_item *items, size_t position)
{
    st_result *result = list->command.result;
    st_list_item *item = &list->items[position];
    item->given = items[position];
    if (may_join(list->command.state, items, position, &result->fault))
        st_items_add(list, &result->items[position]);
    for (size_t i = 0; i < ST_MAX_SLOTS && result->fault.cause == WIRE_OK; i++)
        if (item->execution.claims[i])
            may_claim(result->caller, item->execution.claims[i], position, &result->fault);
    return result->fault.cause == WIRE_OK || wire_fail_in_item(&result->fault, position);
}

void st_batch_run(st_state *state, const st_caller *caller, const st_batch_item *items,
                  size_t count, bool may_block, st_result *result)
{
    assert(count > 0 && count <= ST_MOST_ITEMS);
    batch *self = create(state, caller, result);
    if (!self)
        return;
    st_item_list *list = &self->list;
    list->command.may_block = may_block;
    bool is_valid = st_result_add_items(state, count, result) && make_room(self, count);
    for (size_t i = 0; i < result->item_count; i++) {
        result->items[i].executor.op = items[i].call ? items[i].call->op : NULL;
        is_valid = is_valid && add_item(list, items, i);
    }
    st_command_start(&list->command);
}

/* Batches of one */

static void run_alone(st_state *state, const st_caller *caller, st_batch_item item,
                      st_result *result)
{
    batch *self = create(state, caller, result);
    if (!self)
        return;
    self->alone.given = item;
    self->list.items = &self->alone;
    st_items_add(&self->list, result);
    st_command_start(&self->list.command);
}

void st_tensor_rename(st_state *state, const st_caller *caller, const char *name, const char *to,
                      double ttl, st_condition condition, st_result *result)
{
    run_alone(state, caller,
              (st_batch_item){.name = name, .to = to, .ttl = ttl, .condition = condition}, result);
}

void st_tensor_delete(st_state *state, const st_caller *caller, const char *name,
                      st_condition condition, st_result *result)
{
    run_alone(state, caller, (st_batch_item){.name = name, .condition = condition}, result);
}
