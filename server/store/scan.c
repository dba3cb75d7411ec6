#include "server/store/scan.h"

#include "server/memory/clock.h"
#include "server/store/sharing.h"

#include <string.h>

void st_census_begin(st_census *census, st_state *state, st_kept_fn *is_kept, const void *context)
{
    *census = (st_census){.state = state, .is_kept = is_kept, .context = context};
    STAILQ_INIT(&census->counted);
    st_lock(state);
    state->census = census;
    state->epoch++;
    st_unlock(state);
}

void st_counted_release(st_state *state, st_counted *counted)
{
    st_reader_close(counted->reader);
    st_memory_free(state->memory, counted);
}

static void count(st_census *census, st_entry *entry)
{
    st_state *state = census->state;
    st_tensor *tensor = entry->tensor;
    entry->epoch = state->epoch;
    if (!st_tensor_is_durable(tensor) || census->fault.cause != WIRE_OK)
        return;

    size_t size = strlen(entry->name) + 1;
    st_counted *counted = st_memory_zeroed(state->memory, sizeof *counted + size, &census->fault);
    if (!counted)
        return;
    memcpy(counted->name, entry->name, size);
    counted->saved = tensor->saved;
    if (tensor->saved.version != tensor->version ||
        !census->is_kept(census->context, tensor->saved.serial)) {
        counted->saved.version = tensor->version;
        counted->tensor = tensor;
        counted->reader = st_reader_share(tensor, &census->fault);
    }
    STAILQ_INSERT_TAIL(&census->counted, counted, link);
}

void st_census_before_write(const st_claim *claim)
{
    st_state *state = claim->task->state;
    if (claim->epoch == state->epoch && claim->entry->epoch != state->epoch)
        count(state->census, claim->entry);
}

static bool awaits_earlier_writer(const st_entry *entry, uint64_t epoch)
{
    const st_claim *claim = TAILQ_FIRST(&entry->claims);
    for (; claim && claim->epoch != epoch; claim = TAILQ_NEXT(claim, link))
        if (claim->writes)
            return true;
    return false;
}

typedef enum progress { ADVANCED, BLOCKED, FINISHED } progress;

static progress visit_next(st_census *census)
{
    st_state *state = census->state;
    st_node *node = st_tree_next(&state->entries, census->cursor, false);
    if (!node)
        return FINISHED;
    st_entry *entry = ST_OWNER(node, st_entry, node);
    if (awaits_earlier_writer(entry, state->epoch))
        return BLOCKED;
    if (entry->epoch != state->epoch)
        count(census, entry);
    memcpy(census->cursor, entry->name, strlen(entry->name) + 1);
    return ADVANCED;
}

st_counted *st_census_next(st_census *census)
{
    st_counted *counted = NULL;
    for (progress step = ADVANCED; !counted && step != FINISHED;) {
        if (step == BLOCKED)
            st_nap();
        st_lock(census->state);
        step = STAILQ_EMPTY(&census->counted) ? visit_next(census) : ADVANCED;
        if (census->fault.cause != WIRE_OK) {
            step = FINISHED;
        } else if (!STAILQ_EMPTY(&census->counted)) {
            counted = STAILQ_FIRST(&census->counted);
            STAILQ_REMOVE_HEAD(&census->counted, link);
        }
        st_unlock(census->state);
    }
    return counted;
}

bool st_census_end(st_census *census, wire_fault *fault)
{
    st_lock(census->state);
    census->state->census = NULL;
    st_unlock(census->state);
    for (st_counted *next, *counted = STAILQ_FIRST(&census->counted); counted; counted = next) {
        next = STAILQ_NEXT(counted, link);
        st_counted_release(census->state, counted);
    }
    if (census->fault.cause != WIRE_OK)
        *fault = census->fault;
    return census->fault.cause == WIRE_OK;
}
