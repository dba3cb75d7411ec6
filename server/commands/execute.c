#include "server/commands/execute.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/common/clock.h"
#include "server/store/commit.h"

#include <math.h>
#include <string.h>

/* A call's time is estimated in steps: one is an access to a random place, a few nanoseconds. */
enum {
    BYTES_PER_STEP = 32,  /* that are moved in a row */
    STEPS_PER_COPY = 256, /* of a block that a reader still needs */
    INLINE_STEPS = 20 << 10,
    SHORT_STEPS = 512 << 10,
    BLOCKING_STEPS = 2 << 20, /* the most that an I/O thread takes on, if it is otherwise idle */
};

static st_tensor *tensor_in(const st_execution *execution, size_t slot)
{
    return st_claim_tensor(execution->claims[slot]);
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
    double places = count_places(prepared);
    double bytes = (double)info->cost * (double)sc_dtype_size(info->output.dtype);
    if (st_overwrite_may_copy(execution->workspace))
        bytes += (double)info->workspace_size;

    double steps = places + bytes / BYTES_PER_STEP;
    for (size_t i = 0; i < prepared->slot_count; i++)
        if (st_slot_is_written(prepared->op, i) && st_overwrite_may_copy(execution->claims[i]))
            steps += places * STEPS_PER_COPY;
    if (execution->read_stored && !sc_layout_is_dense(&info->output))
        steps += (double)sc_layout_elements(&info->output);
    return steps;
}

st_pool st_execution_pool(const st_execution *execution, bool *may_block)
{
    const st_prepared *prepared = execution->prepared;
    /* Only an SC_OP_DIRECT operator is trusted to state its work. */
    double steps = prepared->op->flags & SC_OP_DIRECT ? estimate_steps(execution) : INFINITY;
    st_pool loading = st_pool_or_inline(prepared->load_cost);
    *may_block &= steps <= BLOCKING_STEPS && loading != ST_POOL_CODEC && !prepared->is_plugin;
    if (steps > SHORT_STEPS)
        return ST_POOL_WORKERS;
    if (loading != ST_INLINE)
        return loading;
    return steps <= INLINE_STEPS && prepared->info->cores == 1 ? ST_INLINE : ST_POOL_SHORT;
}

/* The cached index */

/* False if this run goes without: another has the cache, or there is no room for one. */
static bool take_cache(const st_execution *execution, st_buffer *cache, sc_binding *binding)
{
    st_prepared *prepared = execution->prepared;
    st_memory *memory = prepared->state->memory;
    if (!prepared->caches || atomic_exchange(&prepared->cache_busy, true))
        return false;

    *cache = st_evictable_take(memory, &prepared->cache);
    binding->cache_valid = cache->data != NULL;
    for (size_t i = 0; i < prepared->op->input_count; i++) {
        if (!(prepared->info->cached_inputs >> i & 1) || !tensor_in(execution, i))
            continue;
        uint64_t version = tensor_in(execution, i)->version;
        binding->cache_valid &= prepared->cached_versions[i] == version;
        prepared->cached_versions[i] = version;
    }
    if (!cache->data &&
        !st_buffer_acquire(memory, cache, prepared->info->cache_size, ST_NEED_OPTIONAL, false)) {
        prepared->cache_busy = false;
        return false;
    }
    binding->cache = cache->data;
    prepared->state->cache_hits += binding->cache_valid;
    return true;
}

static void return_cache(st_prepared *prepared, st_buffer *cache, bool filled)
{
    if (filled)
        st_evictable_keep(prepared->state->memory, &prepared->cache, cache);
    else
        st_buffer_release(prepared->state->memory, cache);
    prepared->cache_busy = false;
}

/* The kernel */

/* The existing tensors that a call writes to. */
typedef struct overwrites {
    st_change changes[ST_MAX_CLAIMS];
    int64_t reaches[ST_MAX_CLAIMS]; /* of the operands, in bytes */
    size_t count;
    size_t scratch; /* 1 if the first is a stored workspace, which even a failed call changes */
} overwrites;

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

static bool overwrite_workspace(const st_execution *execution, overwrites *self,
                                sc_binding *binding, wire_fault *fault)
{
    st_store *store = execution->prepared->state->store;
    st_change *change = &self->changes[self->count++];
    self->scratch = 1;
    st_change_overwrite(change, store, execution->workspace, execution->workspace_offset);
    if (!st_change_reserve(store, change, binding->workspace_size, fault))
        return false;
    st_change_will_write(change, 0, binding->workspace_size);
    binding->workspace =
        st_tensor_at(st_claim_tensor(execution->workspace), execution->workspace_offset);
    return true;
}

static bool overwrite_slot(const st_execution *execution, size_t i, overwrites *self,
                           sc_binding *binding, wire_fault *fault)
{
    const st_prepared *prepared = execution->prepared;
    st_store *store = prepared->state->store;
    self->reaches[self->count] = sc_layout_reach(&prepared->slots[i].layout);
    st_change *change = &self->changes[self->count++];
    if (st_change_overwrite(change, store, execution->claims[i], prepared->slots[i].offset))
        binding->will_write = st_change_will_write;
    binding->exact_writes |= change->logged;
    change->receipt = execution->receipt;
    if (i == prepared->op->input_count)
        binding->will_write_context = change;
    else
        binding->written_contexts[i] = change;
    return st_change_reserve(store, change, most_logged(prepared, &prepared->slots[i]), fault);
}

/* On failure, abort the changes that it has begun. */
static bool begin_overwrites(const st_execution *execution, overwrites *self, sc_binding *binding,
                             wire_fault *fault)
{
    const st_prepared *prepared = execution->prepared;
    self->count = self->scratch = 0;
    bool begun = !execution->workspace || binding->workspace_size == 0 ||
                 overwrite_workspace(execution, self, binding, fault);
    for (size_t i = 0; i < prepared->slot_count && begun; i++)
        if (st_slot_is_written(prepared->op, i) && tensor_in(execution, i))
            begun = overwrite_slot(execution, i, self, binding, fault);
    return begun;
}

/* A plug-in that announced nothing may have ignored will_write, so all of its operand is logged. */
static void distrust_silence(overwrites *self)
{
    for (size_t i = self->scratch; i < self->count; i++) {
        st_change *change = &self->changes[i];
        if (change->logged && change->ranges.high == 0)
            st_ranges_add(&change->ranges, change->cow.base, self->reaches[i]);
    }
}

static bool run_kernel(const st_execution *execution, sc_binding *binding, st_result *result)
{
    st_prepared *prepared = execution->prepared;
    for (size_t i = 0; i < prepared->op->input_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        const st_tensor *tensor = tensor_in(execution, i);
        binding->inputs[i] = tensor ? st_tensor_at(tensor, slot->offset) : slot->bytes;
    }
    st_buffer cache;
    bool cached = take_cache(execution, &cache, binding);

    sc_error error;
    uint64_t start = st_now();
    bool computed = sc_execute(prepared->plan, binding, &error) == SC_OK;
    result->timing.kernel = st_now() - start;
    prepared->state->calls++;

    if (cached)
        return_cache(prepared, &cache, computed);
    return computed || wire_fail_with(&result->fault, &error);
}

static bool compute(const st_execution *execution, sc_binding *binding, st_result *result)
{
    st_store *store = execution->prepared->state->store;
    overwrites self;
    if (!begin_overwrites(execution, &self, binding, &result->fault)) {
        st_changes_abort(store, self.changes, self.count);
        return false;
    }
    bool computed = run_kernel(execution, binding, result);
    if (computed && execution->prepared->is_plugin && execution->prepared->op->flags & SC_OP_DIRECT)
        distrust_silence(&self);
    size_t made = computed ? self.count : self.scratch;
    st_changes_abort(store, self.changes + made, self.count - made);
    return (made == 0 || st_commit(store, self.changes, made, &result->fault)) && computed;
}

static bool compute_into(const st_execution *execution, void *output, st_result *result)
{
    st_memory *memory = execution->prepared->state->memory;
    uint64_t size = execution->prepared->info->workspace_size;
    st_buffer scratch = {0};
    if (!execution->workspace && !st_buffer_resize(memory, &scratch, size, &result->fault))
        return false;
    sc_binding binding = {.size = sizeof binding,
                          .output = output,
                          .workspace = scratch.data,
                          .workspace_size = size};
    bool computed = compute(execution, &binding, result);
    st_buffer_release(memory, &scratch);
    return computed;
}

/* New memory holds what an earlier call left there, which a careless plug-in must not reveal. */
static bool compute_into_new(const st_execution *execution, void *output, st_result *result)
{
    const st_prepared *prepared = execution->prepared;
    if (prepared->is_plugin && prepared->op->flags & SC_OP_DIRECT && output)
        memset(output, 0, sc_layout_bytes(&prepared->info->output));
    return compute_into(execution, output, result);
}

/* The three places that a result can go */

static bool into_reply(const st_execution *execution, st_result *result)
{
    const st_prepared *prepared = execution->prepared;
    void *bytes;
    result->reader =
        st_reader_of_own(st_store_readers(prepared->state->store),
                         sc_layout_bytes(&prepared->info->output), &bytes, &result->fault);
    return result->reader && compute_into_new(execution, bytes, result);
}

static bool into_new_tensor(const st_execution *execution, const st_claim *claim, st_result *result)
{
    const st_prepared *prepared = execution->prepared;
    st_state *state = prepared->state;
    const sc_layout *layout = &prepared->info->output;

    st_buffer buffer = {0};
    st_tensor *tensor = NULL;
    if (st_buffer_resize(state->memory, &buffer, sc_layout_bytes(layout), &result->fault) &&
        compute_into_new(execution, buffer.data, result))
        tensor =
            st_tensor_create(state->memory, layout, &buffer, NULL, prepared->ttl, &result->fault);
    st_buffer_release(state->memory, &buffer);
    if (!tensor)
        return false;
    st_change change = st_change_put(state->store, claim, tensor);
    change.receipt = execution->receipt;
    result->created = st_commit(state->store, &change, 1, &result->fault);
    return result->created;
}

static bool into_store(const st_execution *execution, const st_claim *claim, st_result *result)
{
    st_state *state = execution->prepared->state;
    const st_slot *slot = st_prepared_output(execution->prepared);
    /* Reserved first, since nothing may fail once the tensor has changed. */
    if (execution->read_stored) {
        result->reader =
            st_reader_reserve(st_store_readers(state->store), &slot->layout, &result->fault);
        if (!result->reader)
            return false;
    }
    st_tensor *existing = st_claim_tensor(claim);
    if (existing ? !compute_into(execution, st_tensor_at(existing, slot->offset), result)
                 : !into_new_tensor(execution, claim, result))
        return false;
    if (result->reader)
        st_reader_capture(result->reader, st_claim_tensor(claim), &slot->layout, slot->offset);
    st_tensor_describe(state, st_claim_tensor(claim), slot->name, &result->tensor);
    return true;
}

bool st_execute(const st_execution *execution, st_result *result)
{
    const st_claim *output = execution->claims[execution->prepared->slot_count - 1];
    bool done = output ? into_store(execution, output, result) : into_reply(execution, result);
    result->tensor.layout = sc_layout_densified(&execution->prepared->info->output);
    return done;
}
