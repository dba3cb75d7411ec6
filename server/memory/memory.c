#include "server/memory/memory.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "server/common/clock.h"
#include "server/memory/heap.h"
#include "server/memory/pages.h"
#include "server/memory/spill.h"
#include "server/memory/warm.h"

#include <assert.h>
#include <inttypes.h>

enum {
    ALIGNMENT = 64,
    MAPPED_FROM = 256 << 10, /* smaller buffers come from malloc */
    MALLOC_OVERHEAD = 16,
    RESERVE = 16 << 20,
    RESERVE_BLOCK = 64 << 10, /* the largest block that may draw on the reserve */
    HEAP_STEP = 16 << 20,     /* the heap is trimmed each time it has grown or shrunk this much */
    HEAP_SLACK = 24 << 20,    /* what may stay resident in it uncounted */
    WARM_SECONDS = 5,
};

struct st_memory {
    uint64_t limit;
    sc_allocator allocator;
    st_evict_fn *evict;
    void *evict_context;

    _Atomic uint64_t used;
    _Atomic uint64_t heap; /* the part of `used` that came from malloc */
    _Atomic uint64_t heap_when_trimmed;
    _Atomic uint64_t stranded; /* freed, but kept resident by fragmentation; lowers the limit */
    _Atomic uint64_t stranded_until; /* how long a refusal may rest on that estimate */
    _Atomic uint64_t countdown;

    st_warm warm;
    st_spill spill;
    pthread_mutex_t evictable_lock;
    TAILQ_HEAD(, st_evictable) evictables; /* the least recently used first */
    uint64_t evictable_bytes;
};

/* Evictable buffers */

static st_buffer unlist(st_memory *memory, st_evictable *holder)
{
    st_buffer buffer = holder->buffer;
    if (buffer.data)
        TAILQ_REMOVE(&memory->evictables, holder, link);
    memory->evictable_bytes -= buffer.capacity;
    holder->buffer = (st_buffer){0};
    return buffer;
}

void st_evictable_keep(st_memory *memory, st_evictable *holder, st_buffer *buffer)
{
    if (!buffer->data)
        return;
    pthread_mutex_lock(&memory->evictable_lock);
    holder->buffer = *buffer;
    memory->evictable_bytes += buffer->capacity;
    TAILQ_INSERT_TAIL(&memory->evictables, holder, link);
    pthread_mutex_unlock(&memory->evictable_lock);
    *buffer = (st_buffer){0};
}

st_buffer st_evictable_take(st_memory *memory, st_evictable *holder)
{
    pthread_mutex_lock(&memory->evictable_lock);
    st_buffer buffer = unlist(memory, holder);
    pthread_mutex_unlock(&memory->evictable_lock);
    return buffer;
}

/* Accounting */

/* Evicts one thing, unless evicting all that `need` allows would still not be enough. */
static bool make_room(st_memory *memory, uint64_t shortfall, st_need need)
{
    if (need <= ST_NEED_OPTIONAL)
        return false;

    st_buffer victim = {0};
    pthread_mutex_lock(&memory->evictable_lock);
    uint64_t evictable_bytes = memory->evictable_bytes;
    if (evictable_bytes >= shortfall)
        victim = unlist(memory, TAILQ_FIRST(&memory->evictables));
    pthread_mutex_unlock(&memory->evictable_lock);
    if (victim.data) {
        st_buffer_release(memory, &victim);
        return true;
    }
    return need == ST_NEED_REQUEST && memory->evict &&
           memory->evict(memory->evict_context, shortfall - evictable_bytes);
}

/* It walks the heap, which takes 0.1 s with a million tensors. */
static void trim_heap(st_memory *memory)
{
    uint64_t start = st_now();
    memory->heap_when_trimmed = atomic_load(&memory->heap);
    uint64_t stranded = st_heap_trim(memory->used + memory->warm.bytes);
    memory->stranded = stranded > HEAP_SLACK ? stranded - HEAP_SLACK : 0;
    memory->stranded_until = start + 20 * (st_now() - start);
}

static bool estimate_is_old(const st_memory *memory)
{
    return memory->heap + HEAP_STEP / 64 < memory->heap_when_trimmed ||
           st_now() >= memory->stranded_until;
}

static bool charge(st_memory *memory, uint64_t size, uint64_t ceiling, st_need need)
{
    if (size > ceiling)
        return false;
    bool may_strand = ceiling == memory->limit; /* fragmentation never takes from the reserve */
    bool measured = false;
    for (;;) {
        uint64_t used = memory->used;
        uint64_t stranded = may_strand ? memory->stranded : 0;
        uint64_t total = used + stranded + size;
        if (total <= ceiling) {
            if (!atomic_compare_exchange_weak(&memory->used, &used, used + size))
                continue;
            uint64_t left = total < memory->limit ? memory->limit - total : 0;
            if (memory->warm.bytes > left && need != ST_NEED_FAST)
                st_warm_shed(&memory->warm, left, 0);
            return true;
        }
        if (stranded > 0 && !measured && estimate_is_old(memory)) {
            trim_heap(memory);
            measured = true;
        } else if (!make_room(memory, total - ceiling, need) && memory->used >= used) {
            return false; /* unless another thread has freed some meanwhile */
        }
    }
}

static bool failure_is_due(st_memory *memory)
{
    uint64_t left = atomic_load_explicit(&memory->countdown, memory_order_relaxed);
    while (left > 0 && !atomic_compare_exchange_weak(&memory->countdown, &left, left - 1))
        continue;
    return left == 1;
}

uint64_t st_memory_fail_at(st_memory *memory, uint64_t nth)
{
    return atomic_exchange(&memory->countdown, nth);
}

bool st_memory_fail(st_memory *memory, uint64_t size, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                     "out of memory: %" PRIu64 " more bytes are needed, but %" PRIu64
                     " of the %" PRIu64 " that --max-memory allows are in use",
                     size, memory->used + memory->stranded, memory->limit);
}

bool st_memory_has_room(st_memory *memory, wire_fault *fault)
{
    return charge(memory, 0, memory->limit, ST_NEED_REQUEST) || st_memory_fail(memory, 1, fault);
}

bool st_memory_is_short(st_memory *memory, uint64_t size)
{
    return sc_saturating_add(memory->used + memory->stranded, size) > memory->limit / 16 * 15;
}

void st_memory_make_room(st_memory *memory, uint64_t size)
{
    if (charge(memory, size, memory->limit, ST_NEED_REQUEST))
        memory->used -= size;
}

/* The heap */

static void *heap_take(st_memory *memory, uint64_t size, uint64_t ceiling, st_need need)
{
    uint64_t cost = sc_saturating_add(size, MALLOC_OVERHEAD);
    if (!charge(memory, cost, ceiling, need))
        return NULL;
    void *block = malloc(size);
    if (!block) {
        memory->used -= cost;
        return NULL;
    }
    uint64_t heap = atomic_fetch_add(&memory->heap, cost) + cost;
    if (heap > memory->heap_when_trimmed + HEAP_STEP && need != ST_NEED_FAST)
        trim_heap(memory);
    return block;
}

static void heap_give(st_memory *memory, void *block, size_t size, bool may_trim)
{
    free(block);
    uint64_t cost = size + MALLOC_OVERHEAD;
    uint64_t heap = atomic_fetch_sub(&memory->heap, cost) - cost;
    assert(memory->used >= cost);
    memory->used -= cost;
    if (heap + HEAP_STEP < memory->heap_when_trimmed && may_trim)
        trim_heap(memory);
}

void st_memory_wind_down(st_memory *memory)
{
    memory->heap_when_trimmed = 0;
}

typedef struct block_header {
    _Alignas(max_align_t) size_t size;
} block_header;

static void *take_block(st_memory *memory, size_t size, st_need need)
{
    if (failure_is_due(memory))
        return NULL;
    uint64_t total = sc_saturating_add(size, sizeof(block_header));
    uint64_t ceiling = memory->limit + (size <= RESERVE_BLOCK ? RESERVE : 0);
    block_header *header = heap_take(memory, total, ceiling, need);
    if (!header)
        return NULL;
    header->size = total;
    return header + 1;
}

static void *allocate_block(void *context, size_t size)
{
    return take_block(context, size, ST_NEED_REQUEST);
}

static void release_block(void *context, void *block)
{
    block_header *header = (block_header *)block - 1;
    heap_give(context, header, header->size, true);
}

void *st_memory_zeroed_fast(st_memory *memory, size_t size, wire_fault *fault)
{
    assert(size <= RESERVE_BLOCK);
    void *block = take_block(memory, size, ST_NEED_FAST);
    if (!block)
        st_memory_fail(memory, size, fault);
    return block ? memset(block, 0, size) : NULL;
}

void st_memory_free_fast(st_memory *memory, void *block)
{
    block_header *header = (block_header *)block - 1;
    heap_give(memory, header, header->size, false);
}

const sc_allocator *st_memory_allocator(st_memory *memory)
{
    return &memory->allocator;
}

void *st_memory_zeroed_from(st_memory *memory, const sc_allocator *allocator, size_t size,
                            wire_fault *fault)
{
    void *block = sc_allocate_zeroed(allocator, size);
    if (!block)
        st_memory_fail(memory, size, fault);
    return block;
}

void *st_memory_zeroed(st_memory *memory, size_t size, wire_fault *fault)
{
    return st_memory_zeroed_from(memory, &memory->allocator, size, fault);
}

bool st_memory_copy_text(st_memory *memory, const char *text, char **copy, wire_fault *fault)
{
    *copy = NULL;
    if (!text)
        return true;
    size_t size = strlen(text) + 1;
    *copy = st_memory_zeroed(memory, size, fault);
    return *copy && memcpy(*copy, text, size);
}

void st_memory_free(st_memory *memory, void *block)
{
    sc_release(&memory->allocator, block);
}

/* Buffers */

static bool is_mapped(uint64_t capacity)
{
    return capacity >= MAPPED_FROM;
}

static uint64_t capacity_for(uint64_t size)
{
    uint64_t capacity = sc_saturating_add(size, ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return is_mapped(capacity) ? st_pages_round(size) : capacity;
}

static uint64_t ceiling_for(const st_memory *memory, st_need need)
{
    return memory->limit + (need == ST_NEED_READER ? RESERVE / 2 : 0);
}

/*
 * Not aligned_alloc, which in glibc 2.41 does not reuse the hole that a block of the same size has
 * left. The byte before the aligned address holds its distance from the start of the block.
 */
static void *aligned_take(st_memory *memory, uint64_t capacity, st_need need)
{
    unsigned char *block = heap_take(memory, capacity + ALIGNMENT, ceiling_for(memory, need), need);
    if (!block)
        return NULL;
    unsigned char distance = ALIGNMENT - (uintptr_t)block % ALIGNMENT;
    block[distance - 1] = distance;
    return block + distance;
}

static void aligned_give(st_memory *memory, unsigned char *data, uint64_t capacity)
{
    heap_give(memory, data - data[-1], capacity + ALIGNMENT, true);
}

static void *pages_take(st_memory *memory, uint64_t capacity, st_need need, bool zeroed)
{
    /* Taken before the charge, which might otherwise shed these very pages. */
    void *pages = zeroed ? NULL : st_warm_take(&memory->warm, capacity);
    if (!charge(memory, capacity, ceiling_for(memory, need), need)) {
        if (pages)
            st_pages_unmap(pages, capacity);
        return NULL;
    }
    if (!pages)
        pages = st_pages_map(capacity);
    if (!pages)
        memory->used -= capacity;
    return pages;
}

bool st_buffer_acquire(st_memory *memory, st_buffer *buffer, uint64_t size, st_need need,
                       bool zeroed)
{
    if (size == 0)
        return true;
    if (size > memory->limit || failure_is_due(memory))
        return false;

    uint64_t capacity = capacity_for(size);
    void *data = is_mapped(capacity) ? pages_take(memory, capacity, need, zeroed)
                                     : aligned_take(memory, capacity, need);
    if (!data)
        return false;
    if (zeroed && !is_mapped(capacity))
        memset(data, 0, size);
    *buffer = (st_buffer){data, size, capacity};
    return true;
}

bool st_buffer_zeros(st_memory *memory, st_buffer *buffer, uint64_t size, wire_fault *fault)
{
    return st_buffer_acquire(memory, buffer, size, ST_NEED_REQUEST, true) ||
           st_memory_fail(memory, size, fault);
}

static bool remap(st_memory *memory, st_buffer *buffer, uint64_t capacity, st_need need)
{
    uint64_t growth = capacity > buffer->capacity ? capacity - buffer->capacity : 0;
    if (growth > 0 && (failure_is_due(memory) || !charge(memory, growth, memory->limit, need)))
        return false;
    void *data = st_pages_resize(buffer->data, buffer->capacity, capacity);
    if (!data) {
        memory->used -= growth;
        return false;
    }
    memory->used -= buffer->capacity + growth - capacity;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

static bool relocate(st_memory *memory, st_buffer *buffer, uint64_t size)
{
    st_buffer moved = {0};
    if (!st_buffer_acquire(memory, &moved, size, ST_NEED_REQUEST, false))
        return false;
    if (moved.data && buffer->data)
        memcpy(moved.data, buffer->data, size < buffer->size ? size : buffer->size);
    st_buffer_release(memory, buffer);
    *buffer = moved;
    return true;
}

bool st_buffer_resize(st_memory *memory, st_buffer *buffer, uint64_t size, wire_fault *fault)
{
    uint64_t capacity = capacity_for(size);
    if (capacity != buffer->capacity) {
        bool in_pages = is_mapped(capacity) && is_mapped(buffer->capacity);
        if (!(in_pages ? remap(memory, buffer, capacity, ST_NEED_REQUEST)
                       : relocate(memory, buffer, size)))
            return st_memory_fail(memory, in_pages ? size - buffer->size : size, fault);
    }
    buffer->size = size;
    return true;
}

bool st_buffer_set_room(st_memory *memory, st_buffer *buffer, uint64_t room, st_need need)
{
    assert(room >= buffer->size);
    uint64_t capacity = capacity_for(room);
    if (capacity == buffer->capacity)
        return true;
    if (is_mapped(capacity) && is_mapped(buffer->capacity))
        return remap(memory, buffer, capacity, need);
    st_buffer moved = {0};
    if (!st_buffer_acquire(memory, &moved, capacity, need, true))
        return false;
    if (moved.data && buffer->data)
        memcpy(moved.data, buffer->data, buffer->size);
    moved.size = buffer->size;
    st_buffer_release(memory, buffer);
    *buffer = moved;
    return true;
}

void st_buffer_release(st_memory *memory, st_buffer *buffer)
{
    if (is_mapped(buffer->capacity)) {
        st_warm_put(&memory->warm, buffer->data, buffer->capacity);
        memory->used -= buffer->capacity;
    } else if (buffer->data) {
        aligned_give(memory, buffer->data, buffer->capacity);
    }
    *buffer = (st_buffer){0};
}

void st_buffer_shorten(st_memory *memory, st_buffer *buffer, uint64_t size)
{
    assert(size <= buffer->size && (size == 0 || is_mapped(size)));
    if (size == 0)
        st_buffer_release(memory, buffer);
    else if (remap(memory, buffer, capacity_for(size), ST_NEED_FAST))
        buffer->size = size;
}

/* The budget as a whole */

st_memory *st_memory_create(uint64_t limit)
{
    st_memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return NULL;
    st_heap_configure();
    memory->limit = limit < PTRDIFF_MAX / 2 ? limit : PTRDIFF_MAX / 2; /* so that sums fit */
    memory->allocator = (sc_allocator){allocate_block, release_block, memory};
    memory->warm.capacity = memory->limit / 4;
    memory->spill = (st_spill){memory, .lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};
    pthread_mutex_init(&memory->warm.lock, NULL);
    pthread_mutex_init(&memory->evictable_lock, NULL);
    TAILQ_INIT(&memory->evictables);
    return memory;
}

void st_memory_destroy(st_memory *memory)
{
    if (!memory)
        return;
    st_spill_tidy(&memory->spill);
    st_warm_shed(&memory->warm, 0, 0);
    pthread_mutex_destroy(&memory->warm.lock);
    pthread_mutex_destroy(&memory->evictable_lock);
    free(memory);
}

void st_memory_set_evictor(st_memory *memory, st_evict_fn *evict, void *context)
{
    memory->evict = evict;
    memory->evict_context = context;
}

st_spill *st_memory_spill(st_memory *memory)
{
    return &memory->spill;
}

void st_memory_tidy(st_memory *memory, uint64_t now)
{
    st_spill_tidy(&memory->spill);
    if (now > WARM_SECONDS * ST_SECOND)
        st_warm_shed(&memory->warm, UINT64_MAX, now - WARM_SECONDS * ST_SECOND);
}

st_memory_usage st_memory_usage_of(st_memory *memory)
{
    return (st_memory_usage){memory->limit, memory->used, memory->warm.bytes, memory->spill.bytes};
}
