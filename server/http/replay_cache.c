#include "server/http/replay_cache.h"

#include "base/alloc.h"
#include "server/http/clock.h"
#include "server/persist/record.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <xxhash.h>

enum {
    OUTSIDE_BUDGET = 16 << 20,
    RESERVED_ROOM = 1024, /* for the headers and the body of a summary */
    LARGEST_BODY = 64 << 10,
    BYTES_PER_BUCKET = 1024,
    MOST_BUCKETS = 1 << 20,
    MALLOC_OVERHEAD = 16,
    EXPIRED_AT_ONCE = 8192, /* bounds how long the lock is held */
};

typedef struct entry {
    struct entry *next;  /* in its bucket */
    struct entry *newer; /* in the order of expiry, once answered */
    replay_waiter *waiters;
    replay_id id;
    uint64_t fingerprint;
    uint64_t expires_ms;
    const char *media_type;
    uint32_t room; /* of `data` */
    uint32_t body_size;
    uint16_t headers_size;
    uint16_t status; /* 0 while it runs */
    bool in_budget;
    bool is_receipt; /* in place of a reply */
    char data[];     /* the headers, then the body */
} entry;

struct replay_cache {
    pthread_mutex_t lock;
    st_memory *memory;
    uint64_t capacity;
    uint64_t ttl_ms;
    uint64_t seed;
    uint64_t used;
    uint64_t used_outside_budget;
    entry *oldest, *newest;
    size_t bucket_count;
    entry *buckets[];
};

static size_t cost_of(size_t room)
{
    return sizeof(entry) + room + MALLOC_OVERHEAD;
}

static bool budget_has_room(const replay_cache *cache, size_t size)
{
    st_memory_usage usage = st_memory_usage_of(cache->memory);
    return usage.used + size <= usage.limit;
}

static const sc_allocator *allocator_of(const replay_cache *cache, bool in_budget)
{
    return in_budget ? st_memory_allocator(cache->memory) : NULL;
}

/* The budget's reserve is left to requests that free memory. */
static entry *create_entry(replay_cache *cache, size_t room, bool may_use_reserve)
{
    size_t cost = cost_of(room);
    bool in_budget = cache->used_outside_budget + cost > OUTSIDE_BUDGET;
    if (in_budget && !may_use_reserve && !budget_has_room(cache, cost))
        return NULL;
    entry *made = sc_allocate(allocator_of(cache, in_budget), sizeof *made + room);
    if (!made)
        return NULL;
    *made = (entry){.room = (uint32_t)room, .in_budget = in_budget};
    cache->used += cost;
    cache->used_outside_budget += in_budget ? 0 : cost;
    return made;
}

static void destroy_entry(replay_cache *cache, entry *old)
{
    cache->used -= cost_of(old->room);
    cache->used_outside_budget -= old->in_budget ? 0 : cost_of(old->room);
    sc_release(allocator_of(cache, old->in_budget), old);
}

/* The link that leads to the entry, or the NULL at the end of its bucket. */
static entry **find(replay_cache *cache, replay_id id)
{
    uint64_t hash = XXH3_64bits_withSeed(&id, sizeof id, cache->seed);
    entry **link = &cache->buckets[hash % cache->bucket_count];
    while (*link && ((*link)->id.low != id.low || (*link)->id.high != id.high))
        link = &(*link)->next;
    return link;
}

static void remove_entry(replay_cache *cache, entry *old)
{
    *find(cache, old->id) = old->next;
    destroy_entry(cache, old);
}

static void expire(replay_cache *cache, uint64_t now_ms, size_t most)
{
    while (cache->oldest && cache->oldest->expires_ms < now_ms && most-- > 0) {
        entry *old = cache->oldest;
        cache->oldest = old->newer;
        remove_entry(cache, old);
    }
}

replay_cache *replay_cache_create(st_memory *memory, uint64_t capacity, uint64_t ttl_ms)
{
    size_t count = capacity / BYTES_PER_BUCKET + 1;
    if (count > MOST_BUCKETS)
        count = MOST_BUCKETS;
    replay_cache *cache = calloc(1, sizeof *cache + count * sizeof(entry *));
    if (!cache)
        return NULL;
    pthread_mutex_init(&cache->lock, NULL);
    cache->memory = memory;
    cache->capacity = capacity;
    cache->ttl_ms = ttl_ms;
    cache->seed = st_now() ^ (uintptr_t)cache; /* so that no client can aim at one bucket */
    cache->bucket_count = count;
    return cache;
}

void replay_cache_destroy(replay_cache *cache)
{
    if (!cache)
        return;
    expire(cache, UINT64_MAX, SIZE_MAX);
    assert(cache->used == 0);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

void replay_cache_expire(replay_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    expire(cache, clock_ms(), EXPIRED_AT_ONCE);
    pthread_mutex_unlock(&cache->lock);
}

replay_id replay_cache_id_of(const char *key, uint64_t owner)
{
    /* The hash is not cryptographic, so the owner has 48 bits that the key cannot touch. */
    const uint64_t from_key = owner ? UINT16_MAX : UINT64_MAX;
    XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
    return (replay_id){hash.low64, (hash.high64 & from_key) | (owner & ~from_key)};
}

bool replay_cache_has(replay_cache *cache, replay_id id)
{
    pthread_mutex_lock(&cache->lock);
    bool found = *find(cache, id) != NULL;
    pthread_mutex_unlock(&cache->lock);
    return found;
}

static bool insert(replay_cache *cache, entry **link, const replay_claim *claim, wire_fault *fault)
{
    if (cache->used + cost_of(RESERVED_ROOM) <= cache->capacity)
        *link = create_entry(cache, RESERVED_ROOM, claim->frees_memory);
    if (!*link)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                         "the table of idempotency keys is full at %" PRIu64
                         " bytes; see --idempotency-memory and --idempotency-ttl",
                         cache->used);
    (*link)->id = claim->id;
    (*link)->fingerprint = claim->fingerprint;
    return true;
}

static bool replay(const entry *known, const replay_claim *claim, wire_fault *fault)
{
    wire_text_append(claim->text, known->data + known->headers_size, known->body_size);
    if (claim->text->failed)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "no memory to repeat the first answer");
    if (known->is_receipt)
        return true;
    http_reply *reply = claim->reply;
    reply->status = known->status;
    reply->media_type = known->media_type;
    reply->body = (wire_span){claim->text->at, known->body_size};
    reply->headers_size = known->headers_size;
    memcpy(reply->headers, known->data, known->headers_size);
    return true;
}

static replay_verdict decide(replay_cache *cache, const replay_claim *claim, wire_fault *fault)
{
    entry **link = find(cache, claim->id);
    if (!*link)
        return insert(cache, link, claim, fault) ? REPLAY_CLAIMED : REPLAY_REFUSED;
    if ((*link)->fingerprint != claim->fingerprint) {
        wire_fault_set(fault, WIRE_KEY_REUSED, NULL,
                       "this idempotency key was used with another request");
        return REPLAY_REFUSED;
    }
    if ((*link)->status == 0)
        return REPLAY_RUNNING;
    if (!replay(*link, claim, fault))
        return REPLAY_REFUSED;
    return (*link)->is_receipt ? REPLAY_RECALLED : REPLAY_ANSWERED;
}

replay_verdict replay_cache_claim(replay_cache *cache, const replay_claim *claim, wire_fault *fault)
{
    pthread_mutex_lock(&cache->lock);
    expire(cache, clock_ms(), 16);
    replay_verdict verdict = decide(cache, claim, fault);
    pthread_mutex_unlock(&cache->lock);
    return verdict;
}

void replay_cache_await(replay_cache *cache, replay_id id, replay_waiter *waiter)
{
    pthread_mutex_lock(&cache->lock);
    entry *known = *find(cache, id);
    bool running = known && known->status == 0;
    if (running) {
        waiter->next = known->waiters;
        known->waiters = waiter;
    }
    pthread_mutex_unlock(&cache->lock);
    if (!running)
        waiter->wake(waiter->context);
}

/* Swaps the entry at `link` for one of exactly `room` bytes, if there is memory for it. */
static void refit(replay_cache *cache, entry **link, size_t room)
{
    entry *old = *link;
    entry *made = create_entry(cache, room, false);
    if (!made)
        return;
    made->next = old->next;
    made->id = old->id;
    made->fingerprint = old->fingerprint;
    *link = made;
    destroy_entry(cache, old);
}

static void keep_for(replay_cache *cache, entry *kept, uint64_t milliseconds)
{
    kept->expires_ms = clock_ms() + milliseconds;
    *(cache->oldest ? &cache->newest->newer : &cache->oldest) = kept;
    cache->newest = kept;
}

/* False, with the entry still running, if there is no room for the reply. */
static bool store(replay_cache *cache, entry **link, const http_reply *reply)
{
    size_t size = reply->headers_size + reply->body.size;
    if (reply->source.pull || reply->body.size > LARGEST_BODY)
        return false;
    /* Large answers may fill only a part of the cache, so that they never cause a refusal. */
    if (size > RESERVED_ROOM && cache->used + size > cache->capacity / 4)
        return false;
    refit(cache, link, size);
    entry *kept = *link;
    if (size > kept->room)
        return false;

    kept->status = (uint16_t)reply->status;
    kept->media_type = reply->media_type;
    kept->headers_size = (uint16_t)reply->headers_size;
    kept->body_size = (uint32_t)reply->body.size;
    memcpy(kept->data, reply->headers, reply->headers_size);
    if (reply->body.size > 0)
        memcpy(kept->data + reply->headers_size, reply->body.at, reply->body.size);

    keep_for(cache, kept, cache->ttl_ms);
    return true;
}

static bool store_summary(replay_cache *cache, entry **link, const http_reply *reply)
{
    http_reply summary = {.status = reply->status, .media_type = MEDIA_JSON, .body = {"{}", 2}};
    if (reply->summary.size > 0 && reply->summary.size <= REPLY_SUMMARY_MAX)
        summary.body = reply->summary;
    const char *name;
    const char *value;
    for (size_t position = 0; reply_next_header(reply, &position, &name, &value);)
        if (strcmp(name, "ETag") == 0 || strcmp(name, "Location") == 0)
            reply_header(&summary, name, value);
    return store(cache, link, &summary);
}

/* Remembers or removes a running entry, and returns its waiters. */
static replay_waiter *settle(replay_cache *cache, entry **link, const http_reply *reply,
                             bool optional)
{
    assert((*link)->status == 0);
    replay_waiter *waiters = (*link)->waiters;
    (*link)->waiters = NULL;
    if (!reply || !(store(cache, link, reply) || (!optional && store_summary(cache, link, reply))))
        remove_entry(cache, *link);
    return waiters;
}

void replay_cache_settle(replay_cache *cache, replay_id id, const http_reply *reply, bool optional)
{
    pthread_mutex_lock(&cache->lock);
    entry **link = find(cache, id);
    replay_waiter *waiter = *link ? settle(cache, link, reply, optional) : NULL;
    pthread_mutex_unlock(&cache->lock);

    while (waiter) {
        replay_waiter *next = waiter->next;
        waiter->wake(waiter->context);
        waiter = next;
    }
}

bool replay_cache_restore(void *context, wire_span encoded)
{
    replay_cache *cache = context;
    st_item item;
    wire_span rest = encoded;
    if (!st_item_take(&rest, &item))
        return false;
    const st_receipt *receipt = &item.receipt;
    replay_id id = {receipt->key.id[0], receipt->key.id[1]};
    uint64_t now = st_unix_ms();
    uint64_t left = receipt->expires > now ? receipt->expires - now : 0;

    pthread_mutex_lock(&cache->lock);
    entry **link = find(cache, id);
    bool is_known = *link != NULL; /* only if the clock has been set back */
    entry *made = is_known ? NULL : create_entry(cache, encoded.size, true);
    if (made) {
        made->id = id;
        made->fingerprint = receipt->key.fingerprint;
        made->status = 200;
        made->is_receipt = true;
        made->body_size = (uint32_t)encoded.size;
        memcpy(made->data, encoded.at, encoded.size);
        keep_for(cache, *link = made, left < cache->ttl_ms ? left : cache->ttl_ms);
    }
    pthread_mutex_unlock(&cache->lock);
    return is_known || made;
}
