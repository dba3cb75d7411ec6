#include "server/commands/execute.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/memory/clock.h"
#include "server/store/sharing.h"

#include <string.h>

enum {
    BRIEF_COST = 16 << 10, /* in elements */
    BYTES_PER_ELEMENT = 4, /* for weighing bytes against them */
    SET_ASIDE_COST = 256,  /* of an update that may have to copy a block for a reader */
};

static st_tensor *existing_output(const st_execution *execution)
{
    return execution->tensors[execution->program->slot_count - 1];
}

bool st_execution_is_brief(const st_execution *execution)
{
    const st_program *program = execution->program;
    const sc_plan_info *info = program->info;
    const st_tensor *output = existing_output(execution);
    /* Nothing is known of how long a simple plug-in's steps take. */
    if (!(program->op->flags & SC_OP_DIRECT) || info->cores > 1 || info->cost > BRIEF_COST)
        return false;

    uint64_t cost = info->cost + program->load_cost / BYTES_PER_ELEMENT;
    if (output && output->reader_count > 0)
        cost += info->cost * SET_ASIDE_COST;
    if (execution->read_stored && !sc_layout_is_dense(&info->output))
        cost += sc_layout_elements(&info->output);
    if (execution->workspace && execution->workspace->reader_count > 0)
        cost += info->workspace_size / BYTES_PER_ELEMENT;
    return cost <= BRIEF_COST;
}

/* The prepared index */

/* False if this run goes without: another has the cache, or there is no room for one. */
static bool take_cache(const st_execution *execution, st_buffer *cache, sc_binding *binding)
{
    st_program *program = execution->program;
    st_memory *memory = program->state->memory;
    if (!program->caches || atomic_exchange(&program->cache_busy, true))
        return false;

    *cache = st_spare_take(memory, &program->cache);
    binding->cache_valid = cache->data != NULL;
    for (size_t i = 0; i < program->op->input_count; i++) {
        if (!(program->info->cached_inputs >> i & 1) || !execution->tensors[i])
            continue;
        uint64_t version = execution->tensors[i]->version;
        binding->cache_valid &= program->cached_versions[i] == version;
        program->cached_versions[i] = version;
    }
    if (!cache->data &&
        !st_buffer_acquire(memory, cache, program->info->cache_size, ST_NEED_OPTIONAL, false)) {
        program->cache_busy = false;
        return false;
    }
    binding->cache = cache->data;
    program->state->cache_hits += binding->cache_valid;
    return true;
}

static void return_cache(st_program *program, st_buffer *cache, bool filled)
{
    if (filled)
        st_spare_keep(program->state->memory, &program->cache, cache);
    else
        st_buffer_release(program->state->memory, cache);
    program->cache_busy = false;
}

/* The kernel */

static bool compute(const st_execution *execution, sc_binding *binding, st_result *result)
{
    st_program *program = execution->program;
    for (size_t i = 0; i < program->op->input_count; i++) {
        const st_slot *slot = &program->slots[i];
        const st_tensor *tensor = execution->tensors[i];
        binding->inputs[i] = tensor ? st_tensor_at(tensor, slot->offset) : slot->bytes;
    }

    st_write write;
    st_tensor *output = existing_output(execution);
    if (output && st_write_begin(&write, output, st_program_output(program)->offset)) {
        binding->will_write = st_write_announce;
        binding->will_write_context = &write;
    }
    st_buffer cache;
    bool cached = take_cache(execution, &cache, binding);

    sc_error error;
    uint64_t start = st_now();
    bool computed = sc_execute(program->plan, binding, &error) == SC_OK;
    result->timing.kernel = st_now() - start;
    program->state->calls++;

    if (cached)
        return_cache(program, &cache, computed);
    if (output)
        st_write_end(&write, computed);
    return computed || wire_fail_with(&result->fault, &error);
}

static bool compute_into(const st_execution *execution, void *output, st_result *result)
{
    st_memory *memory = execution->program->state->memory;
    uint64_t size = execution->program->info->workspace_size;
    sc_binding binding = {.size = sizeof binding, .output = output, .workspace_size = size};

    if (execution->workspace && size > 0) {
        st_write write;
        if (st_write_begin(&write, execution->workspace, execution->workspace_offset))
            st_write_announce(&write, 0, size);
        binding.workspace = st_tensor_at(execution->workspace, execution->workspace_offset);
        bool computed = compute(execution, &binding, result);
        st_write_end(&write, true);
        return computed;
    }

    st_buffer scratch = {0};
    if (!st_buffer_resize(memory, &scratch, size, &result->fault))
        return false;
    binding.workspace = scratch.data;
    bool computed = compute(execution, &binding, result);
    st_buffer_release(memory, &scratch);
    return computed;
}

/* The three places that a result can go */

static bool into_reply(const st_execution *execution, st_result *result)
{
    const st_program *program = execution->program;
    void *bytes;
    result->reader = st_reader_of_own(program->state, sc_layout_bytes(&program->info->output),
                                      &bytes, &result->fault);
    return result->reader && compute_into(execution, bytes, result);
}

static bool into_tensor(const st_execution *execution, st_tensor *tensor, st_result *result)
{
    const st_slot *slot = st_program_output(execution->program);
    /* Reserved first, since nothing may fail once the tensor has changed. */
    if (execution->read_stored) {
        result->reader = st_reader_reserve(tensor->state, &slot->layout, &result->fault);
        if (!result->reader)
            return false;
    }
    if (!compute_into(execution, st_tensor_at(tensor, slot->offset), result))
        return false;
    if (result->reader)
        st_reader_capture(result->reader, tensor, &slot->layout, slot->offset);
    st_tensor_describe(tensor, slot->name, &result->tensor);
    return true;
}

static bool into_new_tensor(const st_execution *execution, st_result *result)
{
    const st_program *program = execution->program;
    st_state *state = program->state;
    const sc_layout *layout = &program->info->output;

    st_buffer buffer = {0};
    if (!st_buffer_resize(state->memory, &buffer, sc_layout_bytes(layout), &result->fault))
        return false;
    st_tensor *tensor =
        st_tensor_create(state, layout, &buffer, NULL, program->ttl, &result->fault);
    if (!tensor || !into_tensor(execution, tensor, result)) {
        st_buffer_release(state->memory, &buffer);
        st_tensor_drop(tensor);
        return false;
    }
    result->created = st_entry_replace(state, execution->destination, tensor, &result->fault);
    return result->created;
}

bool st_execute(const st_execution *execution, st_result *result)
{
    st_tensor *output = existing_output(execution);
    bool done = output                   ? into_tensor(execution, output, result)
                : execution->destination ? into_new_tensor(execution, result)
                                         : into_reply(execution, result);
    result->tensor.layout = sc_layout_densified(&execution->program->info->output);
    return done;
}
