#include "server/store/scan.h"

#include "server/store/internal.h"

#include <assert.h>
#include <string.h>

void st_scan_begin(st_scan *scan)
{
    st_store *store = scan->store;
    STAILQ_INIT(&scan->taken);
    pthread_mutex_lock(&store->scan_lock);
    LIST_INSERT_HEAD(&store->scans, scan, link);
    st_store_lock(store);
    scan->epoch = ++store->epoch;
    st_store_unlock(store);
    pthread_mutex_unlock(&store->scan_lock);
}

void st_scanned_release(st_scanned *scanned)
{
    st_memory *memory = scanned->tensor->memory;
    st_reader_close(scanned->reader);
    st_tensor_unreference(scanned->tensor);
    st_memory_free(memory, scanned);
}

static void take_part(st_scan *scan, const char *name, wire_part part, st_tensor *tensor)
{
    if (!st_tensor_is_durable(tensor) || scan->fault.cause != WIRE_OK)
        return;
    size_t size = strlen(name) + 1;
    st_scanned *scanned = st_memory_zeroed(tensor->memory, sizeof *scanned + size, &scan->fault);
    if (!scanned)
        return;
    tensor->references++;
    scanned->tensor = tensor;
    scanned->layout = tensor->layout;
    scanned->id = tensor->id;
    scanned->part = part;
    scanned->version = tensor->version;
    memcpy(scanned->name, name, size);
    if (!scan->skips_bytes)
        scanned->reader = st_reader_share(&scan->store->readers, tensor, &scan->fault);
    STAILQ_INSERT_TAIL(&scan->taken, scanned, link);
}

/* With the scan lock, which keeps later writers from beginning to change the tensor. */
static void take(st_scan *scan, const char *name, st_tensor *tensor)
{
    take_part(scan, name, WIRE_WHOLE, tensor);
    for (wire_part part = WIRE_IDS; tensor && tensor->parts && part < WIRE_PARTS; part++)
        take_part(scan, wire_full_name(name, part).text, part, tensor->parts->of[part]);
}

static st_prefix prefix_of(const st_scan *scan)
{
    return (st_prefix){scan->prefix, scan->word_end};
}

void st_scans_before_change(st_store *store, const st_claim *claim)
{
    st_entry *entry = claim->entry;
    if (entry->epoch == claim->epoch)
        return;
    assert(entry->epoch < claim->epoch);
    pthread_mutex_lock(&store->scan_lock);
    for (st_scan *scan = LIST_FIRST(&store->scans); scan; scan = LIST_NEXT(scan, link))
        if (entry->epoch < scan->epoch && scan->epoch <= claim->epoch &&
            strcmp(entry->name, scan->cursor) > 0 && st_prefix_covers(prefix_of(scan), entry->name))
            take(scan, entry->name, entry->tensor);
    entry->epoch = claim->epoch;
    pthread_mutex_unlock(&store->scan_lock);
}

static bool has_earlier_writer(const st_entry *entry, uint64_t epoch)
{
    const st_claim *claim = TAILQ_FIRST(&entry->claims);
    return claim && claim->writes && claim->epoch < epoch;
}

/* With the scan lock. False if there is no next name, or the scan is blocked at it. */
static bool visit_next(st_scan *scan)
{
    st_store_lock(scan->store);
    st_entry *entry = st_prefix_next(scan->store, prefix_of(scan), scan->cursor);
    bool visits = entry && !has_earlier_writer(entry, scan->epoch);
    if (entry)
        memcpy(visits ? scan->cursor : scan->blocked_at, entry->name, strlen(entry->name) + 1);
    /* One with a ttl could expire as soon as the lock is released. */
    bool wanted = visits && entry->epoch < scan->epoch && st_tensor_is_durable(entry->tensor);
    st_tensor *tensor = wanted ? entry->tensor : NULL;
    st_store_unlock(scan->store);
    take(scan, scan->cursor, tensor);
    return visits;
}

st_scanned *st_scan_next(st_scan *scan)
{
    st_scanned *scanned = NULL;
    scan->blocked_at[0] = '\0';
    for (bool goes_on = true; goes_on && !scanned;) {
        pthread_mutex_lock(&scan->store->scan_lock);
        goes_on = scan->fault.cause == WIRE_OK;
        scanned = goes_on ? STAILQ_FIRST(&scan->taken) : NULL;
        if (scanned)
            STAILQ_REMOVE_HEAD(&scan->taken, link);
        else if (goes_on)
            goes_on = visit_next(scan);
        pthread_mutex_unlock(&scan->store->scan_lock);
    }
    return scanned;
}

bool st_scan_end(st_scan *scan, wire_fault *fault)
{
    pthread_mutex_lock(&scan->store->scan_lock);
    LIST_REMOVE(scan, link);
    pthread_mutex_unlock(&scan->store->scan_lock);
    for (st_scanned *next, *scanned = STAILQ_FIRST(&scan->taken); scanned; scanned = next) {
        next = STAILQ_NEXT(scanned, link);
        st_scanned_release(scanned);
    }
    if (scan->fault.cause != WIRE_OK)
        *fault = scan->fault;
    return scan->fault.cause == WIRE_OK;
}
