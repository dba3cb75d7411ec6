#include "server/store/store.h"

#include "base/layout.h"

#include <inttypes.h>
#include <string.h>

static st_entry *find_entry(st_state *state, const char *name)
{
    st_node *node = st_tree_find(&state->entries, name);
    return node ? ST_OWNER(node, st_entry, node) : NULL;
}

st_entry *st_entry_open(st_state *state, const char *name, wire_fault *fault)
{
    st_entry *entry = find_entry(state, name);
    if (!entry) {
        size_t size = strlen(name) + 1;
        entry = st_memory_zeroed(state->memory, sizeof *entry + size, fault);
        if (!entry)
            return NULL;
        memcpy(entry->name, name, size);
        TAILQ_INIT(&entry->claims);
        st_tree_insert(&state->entries, &entry->node, entry->name);
    }
    entry->users++;
    return entry;
}

static void remove_if_unused(st_state *state, st_entry *entry)
{
    if (entry->users > 0 || entry->tensor)
        return;
    st_tree_remove(&state->entries, &entry->node);
    st_memory_free(state->memory, entry);
}

void st_entry_close(st_state *state, st_entry *entry)
{
    entry->users--;
    st_lease_renew(&entry->lease);
    remove_if_unused(state, entry);
}

st_tensor *st_store_find(st_state *state, const char *name)
{
    st_entry *entry = find_entry(state, name);
    if (!entry)
        return NULL;
    st_lease_renew(&entry->lease);
    return entry->tensor;
}

bool st_store_has_room(const st_state *state, wire_fault *fault)
{
    return state->tensor_count < state->limits.tensors ||
           WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                     "%" PRIu64 " tensors are stored, which is all that --max-tensors allows",
                     state->tensor_count);
}

/* Returns the tensor, for the caller to drop. */
static st_tensor *vacate(st_state *state, st_entry *entry)
{
    st_tensor *tensor = entry->tensor;
    if (tensor) {
        state->tensor_count--;
        state->tensor_bytes -= tensor->buffer.size;
        st_lease_end(state, &entry->lease);
        entry->tensor = NULL;
    }
    return tensor;
}

static bool expire(st_state *state, st_lease *lease)
{
    st_entry *entry = ST_OWNER(lease, st_entry, lease);
    if (entry->users > 0)
        return false;
    st_tensor *tensor = vacate(state, entry);
    remove_if_unused(state, entry);
    st_unlock(state);
    st_tensor_drop(tensor);
    st_lock(state);
    return true;
}

bool st_entry_replace(st_state *state, st_entry *entry, st_tensor *tensor, wire_fault *fault)
{
    /* A replacement makes room for itself. */
    bool allowed = !tensor || entry->tensor || st_memory_has_room(state->memory, fault);

    st_lock(state);
    allowed = allowed && (!tensor || entry->tensor || st_store_has_room(state, fault));
    st_tensor *unwanted = allowed ? vacate(state, entry) : tensor;
    if (allowed && tensor) {
        entry->tensor = tensor;
        state->tensor_count++;
        state->tensor_bytes += tensor->buffer.size;
        st_lease_start(state, &entry->lease, tensor->ttl, expire);
    }
    if (allowed && (st_tensor_is_durable(tensor) || st_tensor_is_durable(unwanted)))
        state->durable_changes++;
    st_unlock(state);

    st_tensor_drop(unwanted);
    return allowed;
}

void st_store_clear(st_state *state)
{
    while (state->entries.root) {
        st_entry *entry = ST_OWNER(state->entries.root, st_entry, node);
        st_tensor_drop(vacate(state, entry));
        remove_if_unused(state, entry);
    }
}

bool st_fail_no_tensor(wire_fault *fault, const char *field, const char *name)
{
    return WIRE_FAIL(fault, WIRE_NOT_FOUND, field, "there is no tensor named \"%s\"", name);
}
