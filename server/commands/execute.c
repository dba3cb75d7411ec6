#include "server/commands/execute.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/common/clock.h"

#include <math.h>
#include <string.h>

/* A call's time is estimated in steps: one is an access to a random place, a few nanoseconds. */
enum {
    BYTES_PER_STEP = 32, /* that are moved in a row */
    STEPS_PER_CALL = 512,
    STEPS_PER_COPY = 256, /* of a block that a reader still needs */
    INLINE_STEPS = 20 << 10,
    SHORT_STEPS = 512 << 10,
    BLOCKING_STEPS = 2 << 20, /* the most that an I/O thread takes on, if it is otherwise idle */
};

static st_tensor *tensor_in(const st_execution *execution, size_t slot)
{
    const st_claim *claim = execution->claims[slot];
    return claim ? st_transaction_tensor(claim, execution->prepared->slots[slot].part) : NULL;
}

static st_claim *output_claim(const st_execution *execution)
{
    return execution->claims[execution->prepared->slot_count - 1];
}

/* Where it runs */

/* At most how many separate places a call reaches: one for each element of its index, if any. */
static double count_places(const st_prepared *prepared)
{
    for (size_t i = 0; i < prepared->op->input_count; i++) {
        uint64_t elements = sc_layout_elements(&prepared->slots[i].layout);
        if (prepared->op->inputs[i].flags & SC_PORT_CACHED && elements < prepared->info->cost)
            return (double)elements;
    }
    return (double)prepared->info->cost;
}

static double estimate_steps(const st_execution *execution)
{
    const st_prepared *prepared = execution->prepared;
    const sc_plan_info *info = prepared->info;
    const st_store *store = prepared->state->store;
    double places = count_places(prepared);
    double bytes = (double)info->cost * (double)sc_dtype_size(info->output.dtype);
    if (st_overwrite_may_copy(store, execution->workspace, WIRE_WHOLE))
        bytes += (double)info->workspace_size;

    double steps = STEPS_PER_CALL + places + bytes / BYTES_PER_STEP;
    for (size_t i = 0; i < prepared->slot_count; i++)
        if (st_slot_is_written(prepared->op, i) &&
            st_overwrite_may_copy(store, execution->claims[i], prepared->slots[i].part))
            steps += places * STEPS_PER_COPY;
    if (execution->read_stored && !sc_layout_is_dense(&info->output))
        steps += (double)sc_layout_elements(&info->output);
    return steps;
}

/* At most how much the ranges that a call changes in one operand can cost the log. */
static uint64_t most_logged(const st_prepared *prepared, const st_slot *slot)
{
    enum { WIDEST_GAP = 64 }; /* between elements that are announced as one range */
    if (prepared->is_plugin)
        return UINT64_MAX;
    uint64_t element = sc_dtype_size(slot->layout.dtype) + ST_RANGE_COST +
                       (sc_layout_is_dense(&slot->layout) ? 0 : WIDEST_GAP);
    return sc_saturating_mul(prepared->info->cost, element);
}

static void will_overwrite(st_command *command, const st_tensor *tensor, uint64_t bytes)
{
    if (st_tensor_is_durable(tensor))
        st_command_will_log(command, bytes < tensor->buffer.size ? bytes : tensor->buffer.size);
}

static void foresee_log(const st_execution *execution)
{
    const st_prepared *prepared = execution->prepared;
    st_command *command = execution->command;
    will_overwrite(command, st_claim_tensor(execution->workspace), prepared->info->workspace_size);
    for (size_t i = 0; i < prepared->slot_count; i++) {
        if (!st_slot_is_written(prepared->op, i) || !execution->claims[i])
            continue;
        const st_slot *slot = &prepared->slots[i];
        const st_tensor *tensor = tensor_in(execution, i);
        bool is_new_state = !tensor && slot->is_own; /* which is about as large as its table */
        will_overwrite(command, is_new_state ? tensor_in(execution, 0) : tensor,
                       most_logged(prepared, slot));
        if (!tensor && !is_new_state && prepared->ttl <= 0)
            st_command_will_put(command, &prepared->info->output);
    }
}

/* Returns its steps. */
static double foresee_keyed(const st_execution *execution)
{
    st_tensor *table = tensor_in(execution, 0);
    st_table_cost cost = st_table_foresee(execution->prepared, table);
    if (cost.written > 0 && st_tensor_is_durable(table))
        st_command_will_log(execution->command, cost.written);
    return (double)cost.ids + ((double)cost.scanned + (double)cost.written) / BYTES_PER_STEP;
}

void st_execution_foresee(const st_execution *execution, st_effort *effort)
{
    const st_prepared *prepared = execution->prepared;
    foresee_log(execution);
    /* Only an SC_OP_DIRECT operator is trusted to state its work. */
    effort->steps += prepared->op->flags & SC_OP_DIRECT ? estimate_steps(execution) : INFINITY;
    effort->steps += prepared->table.is_keyed ? foresee_keyed(execution) : 0;
    effort->work = sc_saturating_add(effort->work, prepared->info->work);
    effort->loaded = sc_saturating_add(effort->loaded, prepared->load_cost);
    effort->is_parallel |= prepared->info->cores > 1;
    effort->has_plugin |= prepared->is_plugin;
}

st_pool st_effort_place(const st_effort *effort, st_command *command)
{
    st_pool loading = st_pool_or_inline(effort->loaded);
    command->may_block &=
        effort->steps <= BLOCKING_STEPS && loading != ST_POOL_CODEC && !effort->has_plugin;
    if (effort->steps > SHORT_STEPS)
        return ST_POOL_WORKERS;
    if (loading != ST_INLINE)
        return loading;
    return effort->steps <= INLINE_STEPS && !effort->is_parallel ? ST_INLINE : ST_POOL_SHORT;
}

/* The cached index */

/* A run goes without if another has the cache, or there is no room for one. */
static void take_cache(st_execution *execution, sc_binding *binding)
{
    st_buffer *cache = &execution->cache;
    st_prepared *prepared = execution->prepared;
    st_memory *memory = prepared->state->memory;
    if (!prepared->caches || prepared->table.is_keyed ||
        atomic_exchange(&prepared->cache_busy, true))
        return;

    *cache = st_evictable_take(memory, &prepared->cache);
    binding->cache_valid = cache->data != NULL;
    for (size_t i = 0; i < prepared->op->input_count; i++) {
        if (!(prepared->info->cached_inputs >> i & 1) || !tensor_in(execution, i))
            continue;
        uint64_t version = tensor_in(execution, i)->version.number;
        binding->cache_valid &= prepared->cached_versions[i] == version;
        prepared->cached_versions[i] = version;
    }
    if (!cache->data &&
        !st_buffer_acquire(memory, cache, prepared->info->cache_size, ST_NEED_OPTIONAL, false)) {
        prepared->cache_busy = false;
        return;
    }
    binding->cache = cache->data;
    prepared->state->cache_hits += binding->cache_valid;
}

static void return_cache(st_prepared *prepared, st_buffer *cache, bool filled)
{
    if (filled)
        st_evictable_keep(prepared->state->memory, &prepared->cache, cache);
    else
        st_buffer_release(prepared->state->memory, cache);
    prepared->cache_busy = false;
}

/* Reserving */

static void bind_inputs(const st_execution *execution, const void **inputs)
{
    const st_prepared *prepared = execution->prepared;
    for (size_t i = 0; i < prepared->op->input_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        const st_tensor *tensor = tensor_in(execution, i);
        inputs[i] = tensor ? st_tensor_at(tensor, slot->offset) : slot->bytes;
    }
}

bool st_execution_begin(st_execution *execution)
{
    const st_prepared *prepared = execution->prepared;
    if (prepared->table.action == ST_NO_TABLE)
        return true;
    const void *inputs[SC_MAX_INPUTS];
    bind_inputs(execution, inputs);
    if (!st_table_begin(prepared, tensor_in(execution, 0), inputs, &execution->table,
                        &execution->command->result->fault))
        return false;
    if (st_use_writes_keyed(&prepared->table))
        execution->result->tensor.layout = st_table_outcome(execution->table);
    return true;
}

/* Of the stored tensor or view that has the result. */
static const sc_layout *stored_layout(const st_execution *execution)
{
    const st_prepared *prepared = execution->prepared;
    return st_use_writes_keyed(&prepared->table) ? &execution->result->tensor.layout
                                                 : &st_prepared_output(prepared)->layout;
}

static st_change *overwrite(const st_execution *execution, st_claim *claim, wire_part part,
                            st_extent extent)
{
    st_command *command = execution->command;
    return st_transaction_overwrite(&command->transaction, claim, part, extent,
                                    &command->result->fault);
}

/* The context that sc_binding has for a written slot. */
static void **context_of(const st_prepared *prepared, sc_binding *binding, size_t slot)
{
    return &binding->written_contexts[slot == prepared->op->input_count ? 0 : slot];
}

/* Adds a change for each existing tensor that the call writes to. */
static bool overwrite_slots(st_execution *execution, sc_binding *binding)
{
    const st_prepared *prepared = execution->prepared;
    for (size_t i = 0; i < prepared->slot_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        if (!st_slot_is_written(prepared->op, i) || !tensor_in(execution, i))
            continue;
        st_extent extent = {slot->offset, most_logged(prepared, slot),
                            .ranges = prepared->is_plugin ? 0 : (uint64_t)count_places(prepared)};
        st_change *change = overwrite(execution, execution->claims[i], slot->part, extent);
        if (!change)
            return false;
        if (slot->buffer.data)
            execution->replaced = change;
        else if (st_change_is_watched(change))
            binding->will_write = st_change_will_write;
        binding->exact_writes |= change->logged;
        *context_of(prepared, binding, i) = change;
    }
    return true;
}

/* It comes last, since from here on even a failed call has changed a stored workspace. */
static bool overwrite_workspace(const st_execution *execution, sc_binding *binding)
{
    if (binding->workspace_size == 0)
        return true;
    st_extent extent = {execution->workspace_offset, binding->workspace_size, .ranges = 1};
    st_change *change = overwrite(execution, execution->workspace, WIRE_WHOLE, extent);
    if (!change)
        return false;
    change->is_scratch = true;
    st_change_will_write(change, 0, extent.bytes);
    binding->workspace = st_tensor_at(change->tensor, extent.base);
    return true;
}

/* Where the result goes: into the reply, into a new tensor, or over one that exists. */
static bool reserve_output(st_execution *execution, void **output, wire_fault *fault)
{
    const st_prepared *prepared = execution->prepared;
    const st_slot *slot = st_prepared_output(prepared);
    st_readers *readers = st_store_readers(prepared->state->store);
    st_reader **reader = &execution->result->reader;
    uint64_t size = sc_layout_bytes(&prepared->info->output);
    if (!output_claim(execution))
        return (*reader = st_reader_of_own(readers, size, output, fault)) != NULL;
    if (execution->read_stored &&
        !(*reader = st_reader_reserve(readers, stored_layout(execution), fault)))
        return false;
    const st_tensor *existing = st_claim_tensor(output_claim(execution));
    if (!existing && !st_buffer_resize(prepared->state->memory, &execution->created, size, fault))
        return false;
    *output = slot->buffer.data ? slot->buffer.data
              : existing        ? st_tensor_at(existing, slot->offset)
                                : execution->created.data;
    return true;
}

static bool is_direct_plugin(const st_prepared *prepared)
{
    return prepared->is_plugin && prepared->op->flags & SC_OP_DIRECT;
}

/* What a call on a keyed table needs depends on the table's size, which phase one cannot know. */
static bool reserve_workspace(st_execution *execution, sc_binding *binding, wire_fault *fault)
{
    binding->workspace_size = sc_plan_describe(execution->run->plan)->workspace_size;
    if (execution->workspace && !execution->prepared->table.is_keyed)
        return overwrite_workspace(execution, binding);
    bool is_reserved = st_buffer_resize(execution->prepared->state->memory, &execution->scratch,
                                        binding->workspace_size, fault);
    binding->workspace = execution->scratch.data;
    return is_reserved;
}

bool st_execution_reserve(st_execution *execution, bool is_alone)
{
    const st_prepared *prepared = execution->prepared;
    st_command *command = execution->command;
    st_table_run *table = execution->table;
    wire_fault *fault = &command->result->fault;
    bool overwrites = st_claim_tensor(output_claim(execution)) != NULL;
    execution->run->plan = table ? st_table_plan(table) : prepared->plan;
    execution->run->waits = overwrites && !is_alone && prepared->op != &st_remove_rows_op;
    if (table && !st_table_reserve(table, &command->transaction, execution->claims[0], fault))
        return false;

    sc_binding *binding = &execution->run->binding;
    binding->size = sizeof *binding;
    bind_inputs(execution, binding->inputs);
    if (table)
        st_table_bind(table, binding);
    if (!reserve_output(execution, &binding->output, fault) ||
        !overwrite_slots(execution, binding) || !reserve_workspace(execution, binding, fault))
        return false;

    /* New memory holds what an earlier call left, which a careless plug-in must not reveal. */
    if (!overwrites && is_direct_plugin(prepared) && binding->output)
        memset(binding->output, 0, sc_layout_bytes(&prepared->info->output));
    take_cache(execution, binding);
    return true;
}

/* After the kernel */

/* A plug-in that announced nothing may have ignored will_write, so all of its operand is logged. */
static void distrust_silence(const st_prepared *prepared, sc_binding *binding)
{
    for (size_t i = 1; i < prepared->slot_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        st_change *change = *context_of(prepared, binding, i);
        if (change && change->logged && change->ranges.high == 0)
            st_ranges_add(&change->ranges, slot->offset, sc_layout_reach(&slot->layout));
    }
}

bool st_execution_add_output(st_execution *execution)
{
    const st_prepared *prepared = execution->prepared;
    st_memory *memory = prepared->state->memory;
    st_command *command = execution->command;
    st_claim *claim = output_claim(execution);
    if (is_direct_plugin(prepared))
        distrust_silence(prepared, &execution->run->binding);
    if (!claim || st_claim_tensor(claim))
        return true;

    wire_fault *fault = &command->result->fault;
    st_buffer_release(memory, &execution->scratch);
    st_tensor *tensor = st_tensor_create(memory, &prepared->info->output, &execution->created, NULL,
                                         prepared->ttl, fault);
    execution->result->created = true;
    return tensor && st_transaction_put(&command->transaction, claim, WIRE_WHOLE, tensor,
                                        (st_filler){0}, fault);
}

void st_execution_apply(st_execution *execution)
{
    st_prepared *prepared = execution->prepared;
    if (execution->table)
        st_table_apply(execution->table);
    if (execution->replaced)
        st_change_swap(execution->replaced, &prepared->slots[prepared->op->input_count].buffer);
}

void st_execution_end(st_execution *execution)
{
    st_prepared *prepared = execution->prepared;
    const st_slot *slot = st_prepared_output(prepared);
    st_result *result = execution->result;
    result->timing.kernel = execution->run->nanoseconds;
    if (execution->run->binding.cache)
        return_cache(prepared, &execution->cache, execution->run->error.status == SC_OK);
    st_buffer_release(prepared->state->memory, &execution->scratch);
    st_buffer_release(prepared->state->memory, &execution->created);
    st_table_end(execution->table);
    if (output_claim(execution) && result->reader &&
        execution->command->result->fault.cause == WIRE_OK)
        st_reader_capture(result->reader, st_claim_tensor(output_claim(execution)),
                          stored_layout(execution), slot->offset);
}
