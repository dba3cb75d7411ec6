#include "server/http/keys.h"

#include "base/alloc.h"
#include "server/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <xxhash.h>

enum {
    OUTSIDE_BUDGET = 16 << 20,
    ROOM_SET_ASIDE = 1024, /* for the headers and the body of a brief answer */
    LARGEST_BODY = 64 << 10,
    BYTES_PER_BUCKET = 1024,
    MOST_BUCKETS = 1 << 20,
    MALLOC_OVERHEAD = 16,
    EXPIRED_AT_ONCE = 8192, /* bounds how long the lock is held */
};

typedef struct entry {
    struct entry *next;  /* in its bucket */
    struct entry *newer; /* in the order of expiry, once answered */
    key_waiter *waiters;
    key_id id;
    uint64_t fingerprint;
    uint64_t expires_ms;
    const char *media_type;
    uint32_t room; /* of `data` */
    uint32_t body_size;
    uint16_t headers_size;
    uint16_t status; /* 0 while it runs */
    bool in_budget;
    char data[]; /* the headers, then the body */
} entry;

struct key_table {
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

static bool budget_has_room(const key_table *table, size_t size)
{
    st_memory_usage usage = st_memory_usage_of(table->memory);
    return usage.used + size <= usage.limit;
}

static const sc_allocator *allocator_of(const key_table *table, bool in_budget)
{
    return in_budget ? st_memory_allocator(table->memory) : NULL;
}

/* The budget's reserve is left to requests that free memory. */
static entry *create_entry(key_table *table, size_t room, bool may_use_reserve)
{
    size_t cost = cost_of(room);
    bool in_budget = table->used_outside_budget + cost > OUTSIDE_BUDGET;
    if (in_budget && !may_use_reserve && !budget_has_room(table, cost))
        return NULL;
    entry *made = sc_allocate(allocator_of(table, in_budget), sizeof *made + room);
    if (!made)
        return NULL;
    *made = (entry){.room = (uint32_t)room, .in_budget = in_budget};
    table->used += cost;
    table->used_outside_budget += in_budget ? 0 : cost;
    return made;
}

static void destroy_entry(key_table *table, entry *old)
{
    table->used -= cost_of(old->room);
    table->used_outside_budget -= old->in_budget ? 0 : cost_of(old->room);
    sc_release(allocator_of(table, old->in_budget), old);
}

/* The link that leads to the entry, or the NULL at the end of its bucket. */
static entry **find(key_table *table, key_id id)
{
    entry **link = &table->buckets[id.low % table->bucket_count];
    while (*link && ((*link)->id.low != id.low || (*link)->id.high != id.high))
        link = &(*link)->next;
    return link;
}

static void remove_entry(key_table *table, entry *old)
{
    *find(table, old->id) = old->next;
    destroy_entry(table, old);
}

static void expire(key_table *table, uint64_t now_ms, size_t most)
{
    while (table->oldest && table->oldest->expires_ms < now_ms && most-- > 0) {
        entry *old = table->oldest;
        table->oldest = old->newer;
        remove_entry(table, old);
    }
}

key_table *keys_create(st_memory *memory, uint64_t capacity, uint64_t ttl_ms)
{
    size_t count = capacity / BYTES_PER_BUCKET + 1;
    if (count > MOST_BUCKETS)
        count = MOST_BUCKETS;
    key_table *table = calloc(1, sizeof *table + count * sizeof(entry *));
    if (!table)
        return NULL;
    pthread_mutex_init(&table->lock, NULL);
    table->memory = memory;
    table->capacity = capacity;
    table->ttl_ms = ttl_ms;
    table->seed = st_now() ^ (uintptr_t)table; /* so that no client can aim at one bucket */
    table->bucket_count = count;
    return table;
}

void keys_destroy(key_table *table)
{
    if (!table)
        return;
    expire(table, UINT64_MAX, SIZE_MAX);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

void keys_expire(key_table *table)
{
    pthread_mutex_lock(&table->lock);
    expire(table, clock_ms(), EXPIRED_AT_ONCE);
    pthread_mutex_unlock(&table->lock);
}

key_id keys_id_of(const key_table *table, const char *key)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(key, strlen(key), table->seed);
    return (key_id){hash.low64, hash.high64};
}

bool keys_contain(key_table *table, key_id id)
{
    pthread_mutex_lock(&table->lock);
    bool found = *find(table, id) != NULL;
    pthread_mutex_unlock(&table->lock);
    return found;
}

static bool insert(key_table *table, entry **link, const key_claim *claim, wire_fault *fault)
{
    if (table->used + cost_of(ROOM_SET_ASIDE) <= table->capacity)
        *link = create_entry(table, ROOM_SET_ASIDE, claim->frees_memory);
    if (!*link)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                         "the table of idempotency keys is full at %" PRIu64
                         " bytes; see --idempotency-memory and --idempotency-ttl",
                         table->used);
    (*link)->id = claim->id;
    (*link)->fingerprint = claim->fingerprint;
    return true;
}

static bool replay(const entry *known, const key_claim *claim, wire_fault *fault)
{
    wire_text_append(claim->text, known->data + known->headers_size, known->body_size);
    if (claim->text->failed)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "no memory to repeat the first answer");
    http_reply *reply = claim->reply;
    reply->status = known->status;
    reply->media_type = known->media_type;
    reply->body = (wire_span){claim->text->at, known->body_size};
    reply->headers_size = known->headers_size;
    memcpy(reply->headers, known->data, known->headers_size);
    return true;
}

static key_verdict judge(key_table *table, const key_claim *claim, wire_fault *fault)
{
    entry **link = find(table, claim->id);
    if (!*link)
        return insert(table, link, claim, fault) ? KEY_CLAIMED : KEY_REFUSED;
    if ((*link)->fingerprint != claim->fingerprint) {
        wire_fault_set(fault, WIRE_KEY_REUSED, NULL,
                       "this idempotency key was used with another request");
        return KEY_REFUSED;
    }
    if ((*link)->status == 0)
        return KEY_RUNNING;
    return replay(*link, claim, fault) ? KEY_ANSWERED : KEY_REFUSED;
}

key_verdict keys_claim(key_table *table, const key_claim *claim, wire_fault *fault)
{
    pthread_mutex_lock(&table->lock);
    expire(table, clock_ms(), 16);
    key_verdict verdict = judge(table, claim, fault);
    pthread_mutex_unlock(&table->lock);
    return verdict;
}

void keys_await(key_table *table, key_id id, key_waiter *waiter)
{
    pthread_mutex_lock(&table->lock);
    entry *known = *find(table, id);
    bool running = known && known->status == 0;
    if (running) {
        waiter->next = known->waiters;
        known->waiters = waiter;
    }
    pthread_mutex_unlock(&table->lock);
    if (!running)
        waiter->wake(waiter->context);
}

/* Swaps the entry at `link` for one of exactly `room` bytes, if there is memory for it. */
static void refit(key_table *table, entry **link, size_t room)
{
    entry *old = *link;
    entry *made = create_entry(table, room, false);
    if (!made)
        return;
    made->next = old->next;
    made->id = old->id;
    made->fingerprint = old->fingerprint;
    *link = made;
    destroy_entry(table, old);
}

/* False, with the entry still running, if there is no room for the reply. */
static bool store(key_table *table, entry **link, const http_reply *reply)
{
    size_t size = reply->headers_size + reply->body.size;
    if (reply->source.pull || reply->body.size > LARGEST_BODY)
        return false;
    /* Large answers may fill only a part of the table, so that they never cause a refusal. */
    if (size > ROOM_SET_ASIDE && table->used + size > table->capacity / 4)
        return false;
    refit(table, link, size);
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

    kept->expires_ms = clock_ms() + table->ttl_ms;
    *(table->oldest ? &table->newest->newer : &table->oldest) = kept;
    table->newest = kept;
    return true;
}

static bool store_brief(key_table *table, entry **link, const http_reply *reply)
{
    http_reply brief = {.status = reply->status, .media_type = MEDIA_JSON, .body = {"{}", 2}};
    if (reply->brief.size > 0 && reply->brief.size <= REPLY_BRIEF_MAX)
        brief.body = reply->brief;
    const char *name;
    const char *value;
    for (size_t position = 0; reply_next_header(reply, &position, &name, &value);)
        if (strcmp(name, "ETag") == 0 || strcmp(name, "Location") == 0)
            reply_header(&brief, name, value);
    return store(table, link, &brief);
}

/* Returns those who were waiting for it. */
static key_waiter *settle(key_table *table, entry **link, const http_reply *reply, bool optional)
{
    key_waiter *waiters = (*link)->waiters;
    (*link)->waiters = NULL;
    if (!reply || !(store(table, link, reply) || (!optional && store_brief(table, link, reply))))
        remove_entry(table, *link);
    return waiters;
}

void keys_remember(key_table *table, key_id id, const http_reply *reply, bool optional)
{
    pthread_mutex_lock(&table->lock);
    entry **link = find(table, id);
    key_waiter *waiter = *link ? settle(table, link, reply, optional) : NULL;
    pthread_mutex_unlock(&table->lock);

    while (waiter) {
        key_waiter *next = waiter->next;
        waiter->wake(waiter->context);
        waiter = next;
    }
}

void keys_forget(key_table *table, key_id id)
{
    keys_remember(table, id, NULL, true);
}
