#include "server/store/store.h"

#include "server/store/internal.h"
#include "server/store/journal.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int compare_ids(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

st_store *st_store_create(st_memory *memory, const st_store_options *options, wire_fault *fault)
{
    st_store *store = malloc(sizeof *store);
    st_keys *keys = st_keys_create(memory, options->key_bytes, options->key_ttl_ms);
    if (store && keys) {
        *store = (st_store){.memory = memory,
                            .max_tensors = options->max_tensors,
                            .id = options->id,
                            .history = options->history,
                            .keys = keys,
                            .readers = {.memory = memory, .lock = PTHREAD_MUTEX_INITIALIZER},
                            .scan_lock = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                            .entries = {.compare = st_compare_text, .random = options->seed},
                            .ids = {.compare = compare_ids, .random = options->seed}};
        st_memory_set_evictor(memory, st_readers_evict, &store->readers);
        if (st_sweeper_start(&store->sweeper, &store->lock, memory, options->seed, fault))
            return store;
    } else {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "out of memory");
    }
    st_keys_destroy(keys);
    free(store);
    return NULL;
}

void st_store_clear(st_store *store)
{
    st_store_lock(store);
    store->logged_at = 0;
    while (store->entries.root) {
        st_entry *entry = ST_OWNER(st_tree_first(&store->entries), st_entry, node);
        st_tensor *tensor = st_entry_take(store, entry);
        st_tree_remove(&store->entries, &entry->node);
        st_store_unlock(store);
        st_tensor_drop(tensor);
        st_memory_free(store->memory, entry);
        st_store_lock(store);
    }
    store->removed_at = store->dropped_bytes = 0;
    st_store_unlock(store);
    st_keys_clear(store->keys);
}

void st_store_destroy(st_store *store)
{
    assert(!store->sweeper.running && LIST_EMPTY(&store->readers.sharing));
    st_memory_wind_down(store->memory);
    st_store_clear(store);
    st_keys_destroy(store->keys);
    st_memory_set_evictor(store->memory, NULL, NULL);
    free(store);
}

st_memory *st_store_memory(st_store *store)
{
    return store->memory;
}

st_keys *st_store_keys(st_store *store)
{
    return store->keys;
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

void st_store_set_journal(st_store *store, st_journal *journal, uint64_t position)
{
    store->journal = journal;
    store->loaded_at = position;
}

uint64_t st_store_id(const st_store *store)
{
    return store->id;
}

void st_store_set_id(st_store *store, uint64_t id)
{
    store->id = id;
}

bool st_store_has_log(const st_store *store)
{
    return store->journal && store->journal->commit;
}

void st_store_advance(st_store *store, uint64_t number, uint64_t epoch)
{
    if (number > store->last_number)
        store->last_number = number;
    if (epoch > store->epoch)
        store->epoch = epoch;
}

st_store_stats st_store_stats_of(st_store *store)
{
    st_store_lock(store);
    st_store_stats stats = {.tensors = store->tensor_count,
                            .tensor_bytes = store->tensor_bytes,
                            .durable_changes = store->durable_changes,
                            .durable_bytes = store->durable_bytes,
                            .dropped_bytes = store->dropped_bytes,
                            .last_number = store->last_number,
                            .history = store->history,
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

st_tensor *st_entry_take(st_store *store, st_entry *entry)
{
    st_tensor *tensor = entry->tensor;
    if (!tensor)
        return NULL;
    entry->tensor = NULL;
    st_lease_end(&store->sweeper, &entry->lease);
    store->removed_at = store->logged_at;
    store->tensor_count--;
    st_size size = st_tensor_size(tensor);
    store->tensor_bytes -= size.bytes;
    if (tensor->id) {
        store->durable_bytes -= size.footprint + strlen(entry->name);
        st_tree_remove(&store->ids, &entry->id_node);
    }
    return tensor;
}

void st_entry_give(st_store *store, st_entry *entry, st_tensor *tensor)
{
    assert(!entry->tensor && (tensor->id != 0) == st_tensor_is_durable(tensor));
    entry->tensor = tensor;
    store->tensor_count++;
    st_size size = st_tensor_size(tensor);
    store->tensor_bytes += size.bytes;
    if (tensor->id) {
        store->durable_bytes += size.footprint + strlen(entry->name);
        st_tree_insert(&store->ids, &entry->id_node, &tensor->id);
    }
}

void st_entry_recount(st_store *store, st_entry *entry, st_size before)
{
    st_size after = st_tensor_size(entry->tensor);
    store->tensor_bytes += after.bytes - before.bytes;
    if (!entry->tensor->id)
        return;
    store->durable_bytes += after.footprint - before.footprint;
    if (after.footprint < before.footprint)
        store->dropped_bytes += before.footprint - after.footprint;
}

st_tensor *st_store_find(st_store *store, const char *name)
{
    st_entry *entry = entry_of(st_tree_find(&store->entries, name));
    if (!entry)
        return NULL;
    st_lease_renew(&entry->lease);
    return entry->tensor;
}

st_entry *st_store_find_id(st_store *store, uint64_t id)
{
    st_node *node = st_tree_find(&store->ids, &id);
    return node ? ST_OWNER(node, st_entry, id_node) : NULL;
}

st_entry *st_store_next(st_store *store, const char *prefix, const char *after)
{
    bool resumes = strcmp(after, prefix) >= 0;
    st_entry *entry = entry_of(st_tree_next(&store->entries, resumes ? after : prefix, !resumes));
    return entry && strncmp(entry->name, prefix, strlen(prefix)) == 0 ? entry : NULL;
}

uint64_t st_store_logged_at(const st_store *store, const st_tensor *tensor)
{
    uint64_t position = tensor ? tensor->logged_at : store->removed_at;
    return position > store->loaded_at ? position : store->loaded_at;
}

bool st_store_has_room(const st_store *store, uint64_t count, wire_fault *fault)
{
    return store->tensor_count + store->promised_tensors + count <= store->max_tensors ||
           WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                     "--max-tensors allows no more than %" PRIu64 " tensors", store->max_tensors);
}

bool st_fail_no_tensor(wire_fault *fault, const char *field, const char *name)
{
    return WIRE_FAIL(fault, WIRE_NOT_FOUND, field, "there is no tensor named \"%s\"", name);
}
