#include "server/store/reader.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <assert.h>

enum {
    BLOCK = 16 << 10,
    BLOCKS_PER_LOCK = 64, /* so that a large write lets readers in between */
};

/* Reference-counted bytes: the old contents of a block, or a tensor's `preserved` bitmap. */
typedef struct st_block {
    st_buffer self;
    atomic_uint references;
    uint64_t set_bits; /* of a bitmap */
    unsigned char bytes[];
} st_block;

struct st_reader {
    st_readers *readers;
    uint64_t base; /* where its offset 0 lies in the tensor */
    uint64_t from; /* the range that is still wanted, in the tensor */
    uint64_t to;

    /* Either it has its own bytes, */
    unsigned char *own;
    st_buffer large;

    /* or it shares a tensor's, whose lock then guards `from`, `to` and these. */
    st_tensor *tensor;
    LIST_ENTRY(st_reader) in_tensor;
    st_buffer table; /* empty, or a st_block pointer for each block of the tensor */
    uint64_t saved_count;
    bool detached; /* closed or evicted */

    LIST_ENTRY(st_reader) in_store;
    _Alignas(max_align_t) unsigned char small[];
};

static st_block *new_block(st_memory *memory, size_t size, st_need need, bool zeroed)
{
    st_buffer self = {0};
    if (!st_buffer_acquire(memory, &self, sizeof(st_block) + size, need, zeroed))
        return NULL;
    st_block *block = self.data;
    *block = (st_block){.self = self, .references = 1};
    return block;
}

static void release_block(st_memory *memory, st_block *block)
{
    if (block && --block->references == 0) {
        st_buffer self = block->self;
        st_buffer_release(memory, &self);
    }
}

static void clear_preserved(st_tensor *tensor)
{
    release_block(tensor->memory, atomic_exchange(&tensor->preserved, NULL));
}

/* Opening */

static st_reader *allocate(st_readers *readers, uint64_t size, size_t extra, wire_fault *fault)
{
    st_reader *reader = sc_allocate(st_memory_allocator(readers->memory), sizeof *reader + extra);
    if (reader)
        *reader = (st_reader){.readers = readers, .to = size};
    else
        st_memory_fail(readers->memory, sizeof *reader + extra, fault);
    return reader;
}

st_reader *st_reader_of_own(st_readers *readers, uint64_t size, void **bytes, wire_fault *fault)
{
    bool small = size <= BLOCK;
    st_reader *reader = allocate(readers, size, small ? size : 0, fault);
    if (!reader)
        return NULL;
    if (!small && !st_buffer_resize(readers->memory, &reader->large, size, fault)) {
        st_reader_close(reader);
        return NULL;
    }
    *bytes = reader->own = small ? reader->small : reader->large.data;
    return reader;
}

st_reader *st_reader_reserve(st_readers *readers, const sc_layout *view, wire_fault *fault)
{
    uint64_t size = sc_layout_bytes(view);
    void *bytes;
    return size > BLOCK && sc_layout_is_dense(view)
               ? allocate(readers, size, 0, fault)
               : st_reader_of_own(readers, size, &bytes, fault);
}

/* Copies a view that is not empty to row-major order. */
static void pack(unsigned char *out, const unsigned char *first, const sc_layout *view)
{
    int64_t element = sc_dtypes[view->dtype].size;
    int64_t run = 1;
    int outer = view->rank;
    while (outer > 0 && (view->strides[outer - 1] == run || view->shape[outer - 1] == 1))
        run *= view->shape[--outer];

    int64_t position[SC_MAX_RANK] = {0};
    int64_t offset = 0;
    int axis;
    do {
        out = mempcpy(out, first + offset * element, run * element);
        for (axis = outer - 1; axis >= 0 && ++position[axis] == view->shape[axis]; axis--) {
            offset -= (view->shape[axis] - 1) * view->strides[axis];
            position[axis] = 0;
        }
        if (axis >= 0)
            offset += view->strides[axis];
    } while (axis >= 0);
}

void st_reader_capture(st_reader *reader, st_tensor *tensor, const sc_layout *view, int64_t offset)
{
    if (reader->own) {
        if (reader->to > 0)
            pack(reader->own, st_tensor_at(tensor, offset), view);
        return;
    }
    assert(!reader->tensor && offset + reader->to <= tensor->buffer.size);
    reader->base = reader->from = offset;
    reader->to += offset;
    reader->tensor = tensor;
    tensor->references++;

    clear_preserved(tensor); /* the new reader has no copy of any block */
    pthread_rwlock_wrlock(&tensor->lock);
    LIST_INSERT_HEAD(&tensor->readers, reader, in_tensor);
    tensor->reader_count++;
    st_tensor_unlock(tensor);

    pthread_mutex_lock(&reader->readers->lock);
    LIST_INSERT_HEAD(&reader->readers->sharing, reader, in_store);
    pthread_mutex_unlock(&reader->readers->lock);
}

st_reader *st_reader_share(st_readers *readers, st_tensor *tensor, wire_fault *fault)
{
    st_reader *reader = allocate(readers, tensor->buffer.size, 0, fault);
    if (reader)
        st_reader_capture(reader, tensor, &tensor->layout, 0);
    return reader;
}

/* Reading */

static uint64_t blocks_in(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK;
}

static st_block *saved(const st_reader *reader, uint64_t block)
{
    st_block **table = reader->table.data;
    return table ? table[block] : NULL;
}

static void forget(st_reader *reader, uint64_t first, uint64_t end)
{
    st_block **table = reader->table.data;
    for (uint64_t block = first; block < end && reader->saved_count > 0; block++) {
        if (table[block]) {
            release_block(reader->readers->memory, table[block]);
            table[block] = NULL;
            reader->saved_count--;
        }
    }
}

static void narrow(st_reader *reader, uint64_t from, uint64_t to)
{
    forget(reader, reader->from / BLOCK, from / BLOCK);
    forget(reader, blocks_in(to), blocks_in(reader->to));
    reader->from = from;
    reader->to = to;
}

/* Turns a reader's offset into the tensor's, if the piece lies in what is still wanted. */
static bool locate(const st_reader *reader, uint64_t offset, uint64_t size, uint64_t *from)
{
    *from = sc_saturating_add(reader->base, offset);
    return !reader->detached && *from >= reader->from &&
           sc_saturating_add(*from, size) <= reader->to;
}

static void copy_out(const st_reader *reader, uint64_t from, unsigned char *out, size_t size)
{
    if (reader->saved_count == 0) {
        memcpy(out, reader->own ? reader->own + from : st_tensor_at(reader->tensor, (int64_t)from),
               size);
        return;
    }
    for (uint64_t end = from + size; from < end;) {
        const st_block *block = saved(reader, from / BLOCK);
        size_t piece = sc_min(BLOCK - (int64_t)(from % BLOCK), (int64_t)(end - from));
        const void *source =
            block ? block->bytes + from % BLOCK : st_tensor_at(reader->tensor, (int64_t)from);
        out = mempcpy(out, source, piece);
        from += piece;
    }
}

static void share_lock(st_reader *reader)
{
    if (reader->tensor)
        pthread_rwlock_rdlock(&reader->tensor->lock);
}

static void share_unlock(st_reader *reader)
{
    if (reader->tensor)
        pthread_rwlock_unlock(&reader->tensor->lock);
}

bool st_reader_read(st_reader *reader, uint64_t offset, void *out, size_t size)
{
    uint64_t from;
    share_lock(reader);
    bool readable = locate(reader, offset, size, &from);
    if (readable && size > 0) {
        copy_out(reader, from, out, size);
        narrow(reader, from + size, reader->to);
    }
    share_unlock(reader);
    return readable;
}

void st_reader_narrow(st_reader *reader, uint64_t offset, uint64_t size)
{
    uint64_t from;
    share_lock(reader);
    if (locate(reader, offset, size, &from))
        narrow(reader, from, from + size);
    share_unlock(reader);
}

const void *st_reader_bytes(const st_reader *reader)
{
    return reader->own;
}

/* Closing and evicting */

/* With the tensor's lock held exclusively. False if it was detached already. */
static bool detach(st_reader *reader)
{
    if (reader->detached)
        return false;
    reader->detached = true;
    forget(reader, reader->from / BLOCK, blocks_in(reader->to));
    st_buffer_release(reader->readers->memory, &reader->table);
    LIST_REMOVE(reader, in_tensor);
    assert(reader->saved_count == 0);
    if (--reader->tensor->reader_count == 0)
        clear_preserved(reader->tensor);
    return true;
}

static void evict(st_reader *reader)
{
    if (detach(reader))
        reader->readers->evicted++;
}

void st_reader_close(st_reader *reader)
{
    if (!reader)
        return;
    st_readers *readers = reader->readers;
    if (reader->tensor) {
        pthread_mutex_lock(&readers->lock);
        LIST_REMOVE(reader, in_store);
        pthread_mutex_unlock(&readers->lock);

        pthread_rwlock_wrlock(&reader->tensor->lock);
        detach(reader);
        st_tensor_unlock(reader->tensor);
        st_tensor_unreference(reader->tensor);
    }
    st_buffer_release(readers->memory, &reader->large);
    st_memory_free(readers->memory, reader);
}

/* What evicting it would free: its copied blocks, and its share of a deleted tensor. */
static uint64_t memory_kept_by(st_reader *reader)
{
    st_tensor *tensor = reader->tensor;
    pthread_rwlock_wrlock(&tensor->lock);
    uint64_t kept = reader->saved_count * (sizeof(st_block) + BLOCK) + reader->table.capacity;
    if (!reader->detached && tensor->abandoned)
        kept += tensor->buffer.capacity / tensor->reader_count + 1;
    st_tensor_unlock(tensor);
    return kept;
}

bool st_readers_evict(void *context, uint64_t shortfall)
{
    st_readers *readers = context;
    st_reader *heaviest = NULL;
    uint64_t most = 0;
    uint64_t total = 0;

    pthread_mutex_lock(&readers->lock);
    for (st_reader *each = LIST_FIRST(&readers->sharing); each; each = LIST_NEXT(each, in_store)) {
        uint64_t kept = memory_kept_by(each);
        total += kept;
        if (kept > most) {
            most = kept;
            heaviest = each;
        }
    }
    bool helps = heaviest && total >= shortfall;
    if (helps) {
        pthread_rwlock_wrlock(&heaviest->tensor->lock);
        evict(heaviest);
        st_tensor_unlock(heaviest->tensor);
    }
    pthread_mutex_unlock(&readers->lock);
    return helps;
}

/* Copy-on-write */

static st_block *copy_block(st_tensor *tensor, uint64_t block)
{
    int64_t from = (int64_t)block * BLOCK;
    size_t size = sc_min(BLOCK, (int64_t)tensor->buffer.size - from);
    st_block *copy = new_block(tensor->memory, size, ST_NEED_READER, false);
    if (copy)
        memcpy(copy->bytes, st_tensor_at(tensor, from), size);
    return copy;
}

static bool needs(const st_reader *reader, uint64_t block)
{
    return block >= reader->from / BLOCK && block < blocks_in(reader->to) && !saved(reader, block);
}

static bool give(st_reader *reader, uint64_t block, st_block *copy)
{
    if (!reader->table.data &&
        !st_buffer_acquire(reader->readers->memory, &reader->table,
                           blocks_in(reader->to) * sizeof(st_block *), ST_NEED_READER, true))
        return false;
    copy->references++;
    ((st_block **)reader->table.data)[block] = copy;
    reader->saved_count++;
    return true;
}

static void preserve_block(st_tensor *tensor, uint64_t block)
{
    st_block *copy = NULL;
    for (st_reader *next, *reader = LIST_FIRST(&tensor->readers); reader; reader = next) {
        next = LIST_NEXT(reader, in_tensor);
        if (!needs(reader, block))
            continue;
        if (!copy)
            copy = copy_block(tensor, block);
        if (!copy || !give(reader, block, copy))
            evict(reader);
    }
    release_block(tensor->memory, copy);
}

bool st_cow_begin(st_cow *cow, st_tensor *tensor, int64_t base)
{
    *cow = (st_cow){.tensor = tensor, .base = base};
    if (tensor->reader_count == 0)
        return false;
    /* Taken out of the tensor, so that the last reader cannot free it during the write. */
    cow->preserved = atomic_exchange(&tensor->preserved, NULL);
    if (!cow->preserved)
        cow->preserved = new_block(tensor->memory, blocks_in(tensor->buffer.size) / 8 + 1,
                                   ST_NEED_OPTIONAL, true);
    return !cow->preserved || cow->preserved->set_bits < blocks_in(tensor->buffer.size);
}

static bool is_preserved(const st_cow *cow, uint64_t block)
{
    return cow->preserved && cow->preserved->bytes[block / 8] >> block % 8 & 1;
}

static void mark_preserved(st_cow *cow, uint64_t block)
{
    if (!cow->preserved)
        return;
    assert(!is_preserved(cow, block));
    cow->preserved->bytes[block / 8] |= 1 << block % 8;
    cow->preserved->set_bits++;
}

/* Kept out of line, so that st_cow_preserve saves no registers when there is nothing to copy. */
__attribute__((noinline)) static void preserve_blocks(st_cow *cow, uint64_t block, uint64_t end)
{
    st_tensor *tensor = cow->tensor;
    uint64_t blocks = blocks_in(tensor->buffer.size); /* a plug-in may announce too much */
    end = end < blocks ? end : blocks;
    while (block < end && tensor->reader_count > 0) {
        if (is_preserved(cow, block)) {
            block++;
            continue;
        }
        pthread_rwlock_wrlock(&tensor->lock);
        do {
            preserve_block(tensor, block);
            mark_preserved(cow, block);
        } while (++block < end && block % BLOCKS_PER_LOCK != 0 && !is_preserved(cow, block));
        st_tensor_unlock(tensor);
    }
}

void st_cow_preserve(st_cow *cow, uint64_t offset, uint64_t size)
{
    uint64_t from = cow->base + offset;
    uint64_t first = from / BLOCK;
    uint64_t end = blocks_in(from + size);
    if (size == 0 || from >= cow->tensor->buffer.size)
        return;
    if (end != first + 1 || !is_preserved(cow, first))
        preserve_blocks(cow, first, end);
}

void st_cow_end(st_cow *cow)
{
    st_tensor *tensor = cow->tensor;
    if (!cow->preserved)
        return;
    release_block(tensor->memory, atomic_exchange(&tensor->preserved, cow->preserved));
    if (tensor->reader_count == 0)
        clear_preserved(tensor);
}
