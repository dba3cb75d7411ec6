#include "server/commands/items.h"

#include "base/layout.h"
#include "server/commands/condition.h"
#include "server/commands/parts.h"
#include "server/persist/item.h"
#include "server/store/table.h"

#include <inttypes.h>
#include <string.h>

enum { SOURCE, TARGET }; /* the claims of a rename; a deletion has the first */

static bool is_call(const st_list_item *item)
{
    return !item->given.name;
}

static wire_fault *fault_of(const st_list_item *item)
{
    return &item->execution.command->result->fault;
}

/* Says which item of a batch was refused. Always returns false. */
static bool blame(const st_item_list *list, const st_list_item *item)
{
    return list->command.result->items &&
           wire_fail_in_item(fault_of(item), (size_t)(item - list->items));
}

static bool each_item(st_item_list *list, bool (*step)(st_item_list *list, st_list_item *item))
{
    for (st_list_item *item = list->items; item < list->items + list->count; item++)
        if (!step(list, item))
            return blame(list, item);
    return true;
}

/* Claiming */

static void claim_operands(const st_call *call, st_execution *execution)
{
    const st_prepared *prepared = execution->prepared;
    const sc_op *op = prepared ? prepared->op : call->op;
    for (size_t i = 0; i <= op->input_count; i++) {
        const wire_operand *operand = prepared ? NULL : st_call_stored(call, i);
        const char *name = prepared ? prepared->slots[i].name : operand ? operand->name : "";
        if (name[0])
            execution->claims[i] =
                st_command_claim(execution->command, name, st_slot_is_written(op, i));
    }
}

/* A part can be deleted, or be the target of a rename. */
static bool check_names(const st_batch_item *given, wire_fault *fault)
{
    const char *field = given->to ? "to" : "name", *last = given->to ? given->to : given->name;
    return wire_full_name_check(last, field, fault) &&
           st_part_check_changeable(last, field, fault) &&
           (!given->to || wire_name_check(given->name, "name", fault));
}

void st_items_add(st_item_list *list, st_result *result)
{
    st_list_item *item = &list->items[list->count++];
    const st_batch_item *given = &item->given;
    st_execution *execution = &item->execution;
    st_command *command = execution->command = &list->command;
    execution->result = result;
    execution->read_stored = given->read_stored;
    if (is_call(item)) {
        execution->run = &list->runs[list->run_count++];
        claim_operands(given->call, execution);
    } else if (check_names(given, fault_of(item))) {
        execution->claims[SOURCE] = st_command_claim(command, given->name, true);
        execution->claims[TARGET] = given->to ? st_command_claim(command, given->to, true) : NULL;
    }
}

/* Placing */

bool st_item_plan(st_list_item *item)
{
    st_execution *execution = &item->execution;
    if (execution->prepared)
        return true;
    const st_item_list *list = (const st_item_list *)execution->command;
    const st_call *call = item->given.call;
    st_outline stored[ST_MAX_SLOTS];
    for (size_t i = 0; i <= call->op->input_count; i++) {
        st_tensor *tensor = st_claim_tensor(execution->claims[i]);
        wire_part part = tensor ? wire_part_of(st_call_stored(call, i)->name) : WIRE_WHOLE;
        stored[i] = st_outline_of(st_tensor_part(tensor, part));
    }
    st_prepared *prepared = execution->prepared =
        st_prepared_create(list->command.state, list->allocator, call, stored,
                           list->count == 1 ? ST_ALONE : ST_IN_BATCH, fault_of(item));
    if (!prepared)
        return false;
    for (size_t i = 0; i < call->op->input_count; i++)
        if (prepared->slots[i].is_own)
            execution->claims[i] = execution->claims[0];
    st_prepared_describe(prepared, &execution->result->executor);
    return true;
}

/* What a call's condition is about: the tensor that it writes, or else its first stored input. */
static const st_claim *subject_of(const st_execution *execution)
{
    size_t slots = execution->prepared->slot_count;
    const st_claim *subject = execution->claims[slots - 1];
    for (size_t i = 0; !subject && i < slots; i++)
        subject = execution->claims[i];
    return subject;
}

static bool place_call(st_list_item *item, st_effort *effort)
{
    if (!st_item_plan(item))
        return false;
    const st_execution *execution = &item->execution;
    const st_prepared *prepared = execution->prepared;
    const st_claim *subject = subject_of(execution);
    st_tensor_info *output = &execution->result->tensor;
    memcpy(output->name, st_prepared_output(prepared)->name, sizeof output->name);
    output->layout = sc_layout_densified(&prepared->info->output);
    if (prepared->table.action == ST_REMOVES)
        output->traits = st_traits_of(st_claim_tensor(subject));
    st_execution_foresee(execution, effort);
    if (!subject)
        return !item->given.condition.if_match ||
               WIRE_FAIL(fault_of(item), WIRE_PRECONDITION, "If-Match",
                         "If-Match was sent, but the call names no stored tensor");
    if (!output->name[0])
        st_tensor_stamp(prepared->state, st_claim_tensor(subject)->version, output);
    return st_condition_holds(prepared->state, item->given.condition, subject->name,
                              st_claim_tensor(subject), NULL, fault_of(item));
}

static bool has_parts(st_tensor *tensor)
{
    for (wire_part part = WIRE_IDS; part < WIRE_PARTS; part++)
        if (st_tensor_part(tensor, part))
            return true;
    return false;
}

static bool may_become_part(const st_list_item *item, st_tensor *tensor, st_condition condition)
{
    const st_batch_item *given = &item->given;
    st_tensor *table = st_claim_tensor(item->execution.claims[TARGET]);
    if (given->ttl > 0)
        return WIRE_FAIL(fault_of(item), WIRE_INVALID, "ttl", "a part has its table's ttl");
    if (tensor == table || has_parts(tensor))
        return WIRE_FAIL(fault_of(item), WIRE_INVALID, "to",
                         "\"%s\" is a table, so it cannot become a part", given->name);
    return st_part_may_put(item->execution.command->state, table, given->to, &tensor->layout,
                           condition, fault_of(item));
}

/*
 * If-Match is about the tensor that moves, unless that goes into a keyed table. If-None-Match is
 * about the name that it gets.
 */
static bool may_rename(const st_list_item *item, st_tensor *tensor, st_tensor *target)
{
    const st_batch_item *given = &item->given;
    const st_state *state = item->execution.command->state;
    bool to_part = wire_part_of(given->to) != WIRE_WHOLE;
    st_condition on_source = {0}, on_target = {.if_none_match = given->condition.if_none_match};
    (to_part && st_keyed_of(target) ? &on_target : &on_source)->if_match =
        given->condition.if_match;
    return st_tensor_meets(state, tensor, given->name, on_source, NULL, fault_of(item)) &&
           (to_part
                ? may_become_part(item, tensor, on_target)
                : st_condition_holds(state, on_target, given->to, target, NULL, fault_of(item)));
}

static bool place_rename(st_list_item *item, st_effort *effort)
{
    const st_batch_item *given = &item->given;
    st_command *command = item->execution.command;
    st_tensor *tensor = st_claim_tensor(item->execution.claims[SOURCE]);
    st_tensor *target = st_claim_tensor(item->execution.claims[TARGET]);
    if (!may_rename(item, tensor, target))
        return false;
    /* A tensor that becomes a part, or loses its ttl, is new to the log. */
    if (wire_part_of(given->to) ? st_tensor_is_durable(target)
                                : !st_tensor_is_durable(tensor) && given->ttl <= 0)
        effort->loaded += st_command_will_store(command, tensor);
    else if (st_tensor_is_durable(tensor))
        st_command_will_log(command, 0);
    return st_tensor_answer_with(tensor, given->to, &item->execution.result->tensor,
                                 fault_of(item));
}

static bool place_item(st_list_item *item, st_effort *effort)
{
    const st_batch_item *given = &item->given;
    if (is_call(item))
        return place_call(item, effort);
    if (given->to)
        return place_rename(item, effort);
    st_tensor *table = st_claim_tensor(item->execution.claims[SOURCE]);
    return st_tensor_meets(item->execution.command->state,
                           st_tensor_part(table, wire_part_of(given->name)), given->name,
                           given->condition, NULL, fault_of(item));
}

st_pool st_items_place(st_command *command)
{
    st_item_list *list = (st_item_list *)command;
    st_effort effort = {0};
    for (st_list_item *item = list->items; item < list->items + list->count; item++) {
        if (!place_item(item, &effort)) {
            blame(list, item);
            return ST_INLINE;
        }
    }
    uint64_t limit = command->state->limits.work;
    if (effort.work > limit) {
        wire_fault_set(&command->result->fault, WIRE_TOO_LARGE, NULL,
                       "the batch takes %" PRIu64 " steps of work, but --max-work allows %" PRIu64,
                       effort.work, limit);
        return ST_INLINE;
    }
    st_pool pool = st_effort_place(&effort, command);
    list->is_inline = pool == ST_INLINE;
    return pool;
}

/* Performing */

/* Gives the idempotency key of a batch that writes what a repeat will be told. */
static bool remember_outputs(const st_command *command)
{
    st_result *result = command->result;
    const st_receipt *receipt = result->caller->receipt;
    if (!receipt || !result->items || command->transaction.version.number == 0)
        return true;
    wire_text outputs = {.allocator = result->allocator};
    for (const st_result *each = result->items; each < result->items + result->item_count; each++)
        st_output_pack(&outputs, each->tensor.name, &each->tensor.layout);
    bool is_kept = outputs.failed
                       ? WIRE_FAIL_MEMORY(&result->fault, "the batch's receipt")
                       : st_key_set_outputs(st_store_keys(command->state->store), receipt->key,
                                            (wire_span){outputs.at, outputs.size}, &result->fault);
    wire_text_release(&outputs);
    return is_kept;
}

static bool begin(st_item_list *list, st_list_item *item)
{
    const st_call *call = item->given.call;
    return !is_call(item) || ((!call || st_prepared_load(item->execution.prepared, call, true,
                                                         list->command.result)) &&
                              st_execution_begin(&item->execution));
}

static bool reserve(st_item_list *list, st_list_item *item)
{
    return !is_call(item) || st_execution_reserve(&item->execution, list->count == 1);
}

static bool has_passed(st_item_list *list, st_list_item *item)
{
    (void)list;
    const sc_run *run = item->execution.run;
    return !run || run->error.status == SC_OK || wire_fail_with(fault_of(item), &run->error);
}

static bool check_calls(st_item_list *list)
{
    list->command.state->calls += list->run_count;
    return !sc_runs_check(list->runs, list->run_count) || each_item(list, has_passed);
}

static bool add_last_change(st_item_list *list, st_list_item *item)
{
    st_transaction *transaction = &list->command.transaction;
    st_claim *const *claims = item->execution.claims;
    if (is_call(item))
        return st_execution_add_output(&item->execution);
    const st_batch_item *given = &item->given;
    wire_part part = wire_part_of(given->to ? given->to : given->name);
    if (!given->to)
        return st_transaction_remove(transaction, claims[SOURCE], part, fault_of(item));
    if (!part)
        return st_transaction_rename(transaction, claims[SOURCE], claims[TARGET], given->ttl,
                                     fault_of(item));
    return st_transaction_remove(transaction, claims[SOURCE], WIRE_WHOLE, fault_of(item)) &&
           st_transaction_put(transaction, claims[TARGET], part,
                              st_tensor_hold(st_claim_tensor(claims[SOURCE])), (st_filler){0},
                              fault_of(item));
}

void st_items_perform(st_command *command)
{
    st_item_list *list = (st_item_list *)command;
    if (each_item(list, begin) && remember_outputs(command) && each_item(list, reserve) &&
        check_calls(list) && each_item(list, add_last_change)) {
        sc_runs_apply(list->runs, list->run_count);
        for (st_list_item *item = list->items; item < list->items + list->count; item++)
            st_execution_apply(&item->execution);
        st_command_commit(command);
        command->state->inline_calls += list->is_inline ? list->run_count : 0;
    }
    uint64_t kernel = 0;
    for (st_list_item *item = list->items; item < list->items + list->count; item++) {
        if (is_call(item))
            st_execution_end(&item->execution);
        kernel += item->execution.result->timing.kernel;
    }
    command->result->timing.kernel = kernel;
}
