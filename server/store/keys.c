#include "server/store/keys.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "server/common/clock.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <xxhash.h>

enum {
    OUTSIDE_BUDGET = 16 << 20, /* so that a daemon whose memory is full still takes some keys */
    MOST_HEADROOM = 256 << 20,
    LARGEST_OUTCOME = 65 << 10,
    BYTES_PER_BUCKET = 1024,
    MOST_BUCKETS = 1 << 20,
    MALLOC_OVERHEAD = 16,
    LOGGED_OVERHEAD = 48,
    EXPIRED_AT_ONCE = 8192, /* bounds how long the lock is held */
};

typedef struct block {
    char *bytes;
    uint32_t size;
    bool in_budget;
} block;

struct st_key {
    st_key *next;  /* in its bucket */
    st_key *newer; /* in the order of expiry, once it has taken effect */
    st_key_waiter *waiters;
    st_key_id id;
    uint64_t expires_ms; /* 0 until it has taken effect */
    uint64_t epoch;
    block outcome; /* the receipt, the reply's head and its body */
    block outputs;
    uint32_t body_size;
    uint16_t receipt_size, head_size;
    uint32_t holders; /* its request, its stream, repeats, and the order of expiry */
    bool in_budget, is_running, is_logged;
};

struct st_keys {
    pthread_mutex_t lock; /* guards the table and every key */
    st_memory *memory;
    uint64_t capacity;
    uint64_t ttl_ms;
    uint64_t seed;
    uint64_t used, used_in_budget;
    uint64_t logged_bytes;
    st_key *oldest, *newest;
    bool is_visited; /* by st_keys_each, so none expires */
    size_t bucket_count;
    st_key *buckets[];
};

static uint64_t now_ms(void)
{
    return st_now() / (ST_SECOND / 1000);
}

/* Memory */

/* Keys leave as much of the budget free as they take from it, so that look-ups still have room. */
static bool leaves_headroom(const st_keys *keys, size_t cost)
{
    st_memory_usage usage = st_memory_usage_of(keys->memory);
    return usage.used + cost + sc_min((int64_t)keys->used_in_budget, MOST_HEADROOM) <= usage.limit;
}

static const sc_allocator *allocator_of(const st_keys *keys, bool in_budget)
{
    return in_budget ? st_memory_allocator(keys->memory) : NULL;
}

/* On failure it has no bytes. What is `essential` may draw on the budget's reserve. */
static block take(st_keys *keys, size_t size, bool essential)
{
    size_t cost = size + MALLOC_OVERHEAD;
    block taken = {.in_budget = keys->used - keys->used_in_budget + cost > OUTSIDE_BUDGET};
    if (!taken.in_budget || essential || leaves_headroom(keys, cost))
        taken.bytes = sc_allocate(allocator_of(keys, taken.in_budget), size);
    if (taken.bytes) {
        taken.size = (uint32_t)size;
        keys->used += cost;
        keys->used_in_budget += taken.in_budget ? cost : 0;
    }
    return taken;
}

static void give(st_keys *keys, block old)
{
    size_t cost = old.bytes ? old.size + MALLOC_OVERHEAD : 0;
    keys->used -= cost;
    keys->used_in_budget -= old.in_budget ? cost : 0;
    sc_release(allocator_of(keys, old.in_budget), old.bytes);
}

/* The table, with the lock */

/* The link that leads to the key, or the NULL at the end of its bucket. */
static st_key **find(st_keys *keys, const st_key_id *id)
{
    uint64_t hash = XXH3_64bits_withSeed(id->hash, sizeof id->hash, keys->seed);
    st_key **link = &keys->buckets[hash % keys->bucket_count];
    while (*link && memcmp((*link)->id.hash, id->hash, sizeof id->hash) != 0)
        link = &(*link)->next;
    return link;
}

/* A key that nobody holds yet, or NULL. */
static st_key *create(st_keys *keys, const st_key_id *id, size_t room, bool essential)
{
    block self = take(keys, sizeof(st_key), essential), outcome = take(keys, room, essential);
    if (!self.bytes || !outcome.bytes) {
        give(keys, self);
        give(keys, outcome);
        return NULL;
    }
    st_key *key = (st_key *)(void *)self.bytes;
    *key = (st_key){.id = *id, .outcome = outcome, .in_budget = self.in_budget};
    return key;
}

static uint64_t logged_size(const st_key *key)
{
    return key->receipt_size + key->outputs.size + LOGGED_OVERHEAD;
}

static bool copy_outputs(st_keys *keys, st_key *key, wire_span outputs, bool essential)
{
    if (outputs.size == 0)
        return true;
    key->outputs = take(keys, outputs.size, essential);
    return key->outputs.bytes && memcpy(key->outputs.bytes, outputs.at, outputs.size);
}

static void destroy(st_keys *keys, st_key *key)
{
    give(keys, key->outcome);
    give(keys, key->outputs);
    give(keys, (block){(char *)key, sizeof *key, key->in_budget});
}

static void release(st_keys *keys, st_key *key)
{
    if (--key->holders > 0)
        return;
    st_key **link = find(keys, &key->id);
    while (*link != key)
        link = &(*link)->next;
    *link = key->next;
    keys->logged_bytes -= key->is_logged ? logged_size(key) : 0;
    destroy(keys, key);
}

static void expire(st_keys *keys, uint64_t now, size_t most)
{
    while (keys->oldest && keys->oldest->expires_ms < now && !keys->is_visited && most-- > 0) {
        st_key *old = keys->oldest;
        keys->oldest = old->newer;
        release(keys, old);
    }
}

/* Its time runs from the first moment at which it is known to have taken effect. */
static void keep_for(st_keys *keys, st_key *key, uint64_t milliseconds)
{
    if (key->expires_ms)
        return;
    key->expires_ms = now_ms() + milliseconds;
    key->holders++;
    *(keys->oldest ? &keys->newest->newer : &keys->oldest) = key;
    keys->newest = key;
}

static char *append(char *out, wire_span part)
{
    return part.size > 0 ? mempcpy(out, part.at, part.size) : out;
}

/* The key's block has room for it. */
static void write_outcome(st_keys *keys, st_key *key, st_outcome outcome)
{
    append(append(append(key->outcome.bytes, outcome.receipt), outcome.head), outcome.body);
    keys->logged_bytes += key->is_logged ? outcome.receipt.size - key->receipt_size : 0;
    key->receipt_size = (uint16_t)outcome.receipt.size;
    key->head_size = (uint16_t)outcome.head.size;
    key->body_size = (uint32_t)outcome.body.size;
}

static void mark_logged(st_keys *keys, st_key *key, uint64_t epoch)
{
    assert(!key->is_logged);
    key->is_logged = true;
    key->epoch = epoch;
    keys->logged_bytes += logged_size(key);
}

/* The table as a whole */

st_keys *st_keys_create(st_memory *memory, uint64_t capacity, uint64_t ttl_ms)
{
    size_t count = sc_min((int64_t)(capacity / BYTES_PER_BUCKET + 1), MOST_BUCKETS);
    st_keys *keys = calloc(1, sizeof *keys + count * sizeof(st_key *));
    if (!keys)
        return NULL;
    pthread_mutex_init(&keys->lock, NULL);
    keys->memory = memory;
    keys->capacity = capacity;
    keys->ttl_ms = ttl_ms;
    keys->seed = st_now() ^ (uintptr_t)keys; /* so that no client can aim at one bucket */
    keys->bucket_count = count;
    return keys;
}

void st_keys_destroy(st_keys *keys)
{
    if (!keys)
        return;
    st_keys_clear(keys);
    assert(keys->used == 0 && keys->logged_bytes == 0);
    pthread_mutex_destroy(&keys->lock);
    free(keys);
}

void st_keys_expire(st_keys *keys)
{
    pthread_mutex_lock(&keys->lock);
    expire(keys, now_ms(), EXPIRED_AT_ONCE);
    pthread_mutex_unlock(&keys->lock);
}

void st_keys_clear(st_keys *keys)
{
    pthread_mutex_lock(&keys->lock);
    expire(keys, UINT64_MAX, SIZE_MAX);
    pthread_mutex_unlock(&keys->lock);
}

bool st_keys_has(st_keys *keys, const st_key_id *id)
{
    pthread_mutex_lock(&keys->lock);
    bool found = *find(keys, id) != NULL;
    pthread_mutex_unlock(&keys->lock);
    return found;
}

/* A request */

static bool fail_full(const st_keys *keys, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_UNAVAILABLE, "Idempotency-Key",
                     "the table of idempotency keys is full at %" PRIu64
                     " bytes; see --idempotency-memory, --max-memory and --idempotency-ttl",
                     keys->used);
}

static st_key_verdict judge(st_keys *keys, st_key **link, const st_key_id *id, bool frees_memory,
                            wire_fault *fault)
{
    if (*link && (*link)->id.fingerprint != id->fingerprint) {
        wire_fault_set(fault, WIRE_KEY_REUSED, NULL,
                       "this idempotency key was used with another request");
        return ST_KEY_REFUSED;
    }
    if (*link)
        return (*link)->is_running ? ST_KEY_RUNNING : ST_KEY_KNOWN;
    if (keys->used + sizeof(st_key) + ST_KEY_ROOM <= keys->capacity)
        *link = create(keys, id, ST_KEY_ROOM, frees_memory);
    if (!*link) {
        fail_full(keys, fault);
        return ST_KEY_REFUSED;
    }
    (*link)->is_running = true;
    return ST_KEY_CLAIMED;
}

st_key_verdict st_keys_claim(st_keys *keys, const st_key_id *id, bool frees_memory, st_key **key,
                             wire_fault *fault)
{
    pthread_mutex_lock(&keys->lock);
    expire(keys, now_ms(), 16);
    st_key **link = find(keys, id);
    st_key_verdict verdict = judge(keys, link, id, frees_memory, fault);
    if (verdict == ST_KEY_CLAIMED || verdict == ST_KEY_KNOWN)
        (*key = *link)->holders++;
    pthread_mutex_unlock(&keys->lock);
    return verdict;
}

void st_keys_await(st_keys *keys, const st_key_id *id, st_key_waiter *waiter)
{
    pthread_mutex_lock(&keys->lock);
    st_key *key = *find(keys, id);
    bool is_running = key && key->is_running;
    if (is_running) {
        waiter->next = key->waiters;
        key->waiters = waiter;
    }
    pthread_mutex_unlock(&keys->lock);
    if (!is_running)
        waiter->wake(waiter->context);
}

/* Swaps the reserved room for exactly `size` bytes, if that can be had. */
static void refit(st_keys *keys, st_key *key, size_t size)
{
    /* Large replies may fill only a part of the table, so that they never cause a refusal. */
    bool shrinks = size <= key->outcome.size;
    if (!shrinks && (size > LARGEST_OUTCOME || keys->used + size > keys->capacity / 4))
        return;
    block fitted = take(keys, size, shrinks);
    if (fitted.bytes) {
        give(keys, key->outcome);
        key->outcome = fitted;
    }
}

bool st_key_remember(st_keys *keys, st_key *key, st_outcome outcome)
{
    size_t size = outcome.receipt.size + outcome.head.size + outcome.body.size;
    pthread_mutex_lock(&keys->lock);
    assert(key->is_running && size > 0);
    refit(keys, key, size);
    bool fits = size <= key->outcome.size;
    if (fits) {
        write_outcome(keys, key, outcome);
        keep_for(keys, key, keys->ttl_ms);
    }
    pthread_mutex_unlock(&keys->lock);
    return fits;
}

bool st_key_set_outputs(st_keys *keys, st_key *key, wire_span outputs, wire_fault *fault)
{
    pthread_mutex_lock(&keys->lock);
    assert(key->is_running && !key->outputs.bytes);
    bool is_set =
        (keys->used + outputs.size <= keys->capacity && copy_outputs(keys, key, outputs, false)) ||
        fail_full(keys, fault);
    pthread_mutex_unlock(&keys->lock);
    return is_set;
}

wire_span st_key_outputs(const st_key *key)
{
    return (wire_span){key->outputs.bytes, key->outputs.size};
}

st_outcome st_key_outcome(const st_key *key)
{
    const char *head = key->outcome.bytes + key->receipt_size;
    return (st_outcome){{key->outcome.bytes, key->receipt_size},
                        {head, key->head_size},
                        {head + key->head_size, key->body_size}};
}

void st_key_finish(st_keys *keys, st_key *key)
{
    pthread_mutex_lock(&keys->lock);
    assert(key->is_running);
    st_key_waiter *waiter = key->waiters;
    key->waiters = NULL;
    key->is_running = false;
    release(keys, key);
    pthread_mutex_unlock(&keys->lock);

    for (st_key_waiter *next; waiter; waiter = next) {
        next = waiter->next;
        waiter->wake(waiter->context);
    }
}

void st_key_hold(st_keys *keys, st_key *key)
{
    pthread_mutex_lock(&keys->lock);
    key->holders++;
    pthread_mutex_unlock(&keys->lock);
}

void st_key_release(st_keys *keys, st_key *key)
{
    pthread_mutex_lock(&keys->lock);
    release(keys, key);
    pthread_mutex_unlock(&keys->lock);
}

/* The data folder */

st_logged_key st_key_describe(const st_keys *keys, const st_key *key)
{
    return (st_logged_key){key->id, st_unix_ms() + keys->ttl_ms, .outputs = st_key_outputs(key)};
}

void st_key_commit(st_keys *keys, st_key *key, wire_span receipt, uint64_t epoch)
{
    pthread_mutex_lock(&keys->lock);
    assert(receipt.size <= ST_KEY_ROOM);
    if (!key->expires_ms) /* a call on a stream has usually been remembered already */
        write_outcome(keys, key, (st_outcome){.receipt = receipt});
    mark_logged(keys, key, epoch);
    keep_for(keys, key, keys->ttl_ms);
    pthread_mutex_unlock(&keys->lock);
}

bool st_keys_restore(st_keys *keys, const st_logged_key *logged, wire_fault *fault)
{
    uint64_t now = st_unix_ms();
    if (logged->expires < now)
        return true;
    pthread_mutex_lock(&keys->lock);
    st_key **link = find(keys, &logged->id);
    st_key *key = create(keys, &logged->id, logged->receipt.size, true);
    if (key && !copy_outputs(keys, key, logged->outputs, true)) {
        destroy(keys, key);
        key = NULL;
    }
    if (key) {
        /* It may have expired and been used again. Then the older use goes behind it. */
        key->next = *link;
        *link = key;
        write_outcome(keys, key, (st_outcome){.receipt = logged->receipt});
        mark_logged(keys, key, 0);
        uint64_t left = logged->expires - now;
        keep_for(keys, key, left < keys->ttl_ms ? left : keys->ttl_ms);
    }
    pthread_mutex_unlock(&keys->lock);
    return key || st_memory_fail(keys->memory, logged->receipt.size + logged->outputs.size, fault);
}

bool st_keys_each(st_keys *keys, uint64_t epoch, st_key_fn *visit, void *context)
{
    char receipt[ST_KEY_ROOM];
    uint64_t to_unix = st_unix_ms() - now_ms();
    bool visited = true;
    pthread_mutex_lock(&keys->lock);
    keys->is_visited = true;
    const st_key *last = keys->newest;
    for (const st_key *key = keys->oldest; key && visited; key = key == last ? NULL : key->newer) {
        if (!key->is_logged || key->epoch >= epoch)
            continue;
        memcpy(receipt, key->outcome.bytes, key->receipt_size);
        st_logged_key logged = {
            key->id, key->expires_ms + to_unix, {receipt, key->receipt_size}, st_key_outputs(key)};
        pthread_mutex_unlock(&keys->lock);
        visited = visit(context, &logged);
        pthread_mutex_lock(&keys->lock);
    }
    keys->is_visited = false;
    pthread_mutex_unlock(&keys->lock);
    return visited;
}

uint64_t st_keys_logged_bytes(st_keys *keys)
{
    pthread_mutex_lock(&keys->lock);
    uint64_t bytes = keys->logged_bytes;
    pthread_mutex_unlock(&keys->lock);
    return bytes;
}
