#include "server/store/store.h"

#include "server/store/internal.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

st_store *st_store_create(st_memory *memory, uint64_t max_tensors, uint64_t seed, wire_fault *fault)
{
    st_store *store = malloc(sizeof *store);
    if (!store) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "out of memory");
        return NULL;
    }
    *store = (st_store){.memory = memory,
                        .max_tensors = max_tensors,
                        .readers = {.memory = memory, .lock = PTHREAD_MUTEX_INITIALIZER},
                        .scan_lock = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                        .entries = {.compare = st_compare_text, .random = seed}};
    st_memory_set_evictor(memory, st_readers_evict, &store->readers);
    if (st_sweeper_start(&store->sweeper, &store->lock, memory, seed, fault))
        return store;
    free(store);
    return NULL;
}

void st_store_destroy(st_store *store)
{
    assert(!store->sweeper.running && LIST_EMPTY(&store->readers.sharing));
    while (store->entries.root) {
        st_entry *entry = ST_OWNER(store->entries.root, st_entry, node);
        st_tree_remove(&store->entries, &entry->node);
        st_tensor_drop(entry->tensor);
        st_memory_free(store->memory, entry);
    }
    st_memory_set_evictor(store->memory, NULL, NULL);
    free(store);
}

st_memory *st_store_memory(st_store *store)
{
    return store->memory;
}

st_readers *st_store_readers(st_store *store)
{
    return &store->readers;
}

st_sweeper *st_store_sweeper(st_store *store)
{
    return &store->sweeper;
}

void st_store_lock(st_store *store)
{
    pthread_mutex_lock(&store->lock);
}

void st_store_unlock(st_store *store)
{
    pthread_mutex_unlock(&store->lock);
}

bool st_store_has_journal(const st_store *store)
{
    return store->journal != NULL;
}

st_store_stats st_store_stats_of(st_store *store)
{
    st_store_lock(store);
    st_store_stats stats = {.tensors = store->tensor_count,
                            .tensor_bytes = store->tensor_bytes,
                            .durable_changes = store->durable_changes,
                            .durable_bytes = store->durable_bytes,
                            .dropped_bytes = store->dropped_bytes,
                            .last_version = store->last_version,
                            .expired_leases = store->sweeper.expired,
                            .evicted_readers = store->readers.evicted};
    st_store_unlock(store);
    return stats;
}

static st_entry *entry_of(st_node *node)
{
    return node ? ST_OWNER(node, st_entry, node) : NULL;
}

st_entry *st_entry_open(st_store *store, const char *name, wire_fault *fault)
{
    st_entry *entry = entry_of(st_tree_find(&store->entries, name));
    if (!entry) {
        size_t size = strlen(name) + 1;
        entry = st_memory_zeroed_fast(store->memory, sizeof *entry + size, fault);
        if (!entry)
            return NULL;
        memcpy(entry->name, name, size);
        entry->epoch = store->epoch; /* a scan that has already begun must not see it */
        TAILQ_INIT(&entry->claims);
        st_tree_insert(&store->entries, &entry->node, entry->name);
    }
    entry->users++;
    return entry;
}

void st_entry_close(st_store *store, st_entry *entry)
{
    assert(entry->users > 0);
    st_lease_renew(&entry->lease);
    if (--entry->users > 0 || entry->tensor)
        return;
    assert(TAILQ_EMPTY(&entry->claims));
    st_tree_remove(&store->entries, &entry->node);
    st_memory_free_fast(store->memory, entry);
}

st_tensor *st_store_find(st_store *store, const char *name)
{
    st_entry *entry = entry_of(st_tree_find(&store->entries, name));
    if (!entry)
        return NULL;
    st_lease_renew(&entry->lease);
    return entry->tensor;
}

st_entry *st_store_next(st_store *store, const char *prefix, const char *after)
{
    bool resumes = strcmp(after, prefix) >= 0;
    st_entry *entry = entry_of(st_tree_next(&store->entries, resumes ? after : prefix, !resumes));
    return entry && strncmp(entry->name, prefix, strlen(prefix)) == 0 ? entry : NULL;
}

bool st_store_has_room(const st_store *store, uint64_t count, wire_fault *fault)
{
    return store->tensor_count + count <= store->max_tensors ||
           WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                     "%" PRIu64 " tensors are stored, which is all that --max-tensors allows",
                     store->tensor_count);
}

bool st_fail_no_tensor(wire_fault *fault, const char *field, const char *name)
{
    return WIRE_FAIL(fault, WIRE_NOT_FOUND, field, "there is no tensor named \"%s\"", name);
}
