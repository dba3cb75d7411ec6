#include "server/store/reader.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/text/text.h"
#include "server/common/clock.h"
#include "server/memory/spill.h"

#include <assert.h>

enum {
    BLOCK = ST_SPILL_SLOT,
    BLOCKS_PER_LOCK = 64, /* so that a large write lets readers in between */
};

/* Reference-counted bytes: the old contents of a block, or a tensor's `preserved` bitmap. */
typedef struct st_block {
    st_buffer self;
    atomic_uint references;
    uint64_t bits, set_bits; /* of a bitmap */
    unsigned char bytes[];
} st_block;

/* The old contents of a block, in memory or in the spill file. All zero is none. */
typedef union st_copy {
    st_block *block; /* if `spilled.size` is 0 */
    st_spilled spilled;
} st_copy;

_Static_assert(offsetof(st_spilled, size) >= sizeof(st_block *), "the two can be told apart");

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
    st_buffer table; /* empty, or an st_copy for each block up to `to` */
    uint64_t copies;
    uint64_t copies_in_memory;
    uint64_t last_spilled; /* the block where the search for a copy to spill goes on */
    uint64_t read_at;
    bool detached; /* closed or cut off */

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

/* Copies. Changing a reader's needs the tensor's lock, exclusively but on the reader's thread. */

static uint64_t blocks_in(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK;
}

static bool is_spilled(st_copy copy)
{
    return copy.spilled.size > 0;
}

static bool is_in_memory(st_copy copy)
{
    return !is_spilled(copy) && copy.block;
}

static bool exists(st_copy copy)
{
    return is_spilled(copy) || copy.block;
}

static void release_copy(st_memory *memory, st_copy copy)
{
    if (is_spilled(copy))
        st_spill_release(st_memory_spill(memory), copy.spilled);
    else
        release_block(memory, copy.block);
}

static st_copy copy_of(const st_reader *reader, uint64_t block)
{
    const st_copy *table = reader->table.data;
    return table && block < blocks_in(reader->to) ? table[block] : (st_copy){.spilled = {0}};
}

/* Gives the reader a reference of its own to `copy`, in place of the one that it had. */
static void set_copy(st_reader *reader, uint64_t block, st_copy copy)
{
    st_memory *memory = reader->readers->memory;
    st_copy *entry = (st_copy *)reader->table.data + block;
    if (is_spilled(copy))
        st_spill_reference(st_memory_spill(memory), copy.spilled);
    else if (copy.block)
        copy.block->references++;
    reader->copies += exists(copy) - exists(*entry);
    reader->copies_in_memory += is_in_memory(copy) - is_in_memory(*entry);
    release_copy(memory, *entry);
    *entry = copy;
}

static void forget(st_reader *reader, uint64_t first, uint64_t end)
{
    for (uint64_t block = first; block < end && reader->copies > 0; block++)
        if (exists(copy_of(reader, block)))
            set_copy(reader, block, (st_copy){.spilled = {0}});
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
    reader->read_at = st_now();
    tensor->references++;

    clear_preserved(tensor); /* the new reader has no copy of any block */
    pthread_rwlock_wrlock(&tensor->lock);
    LIST_INSERT_HEAD(&tensor->readers, reader, in_tensor);
    tensor->reader_count++;
    st_tensor_unlock(tensor);

    pthread_mutex_lock(&reader->readers->lock);
    LIST_INSERT_HEAD(&reader->readers->sharing, reader, in_store);
    reader->readers->count++;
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

/* A range within one block. */
static bool copy_part(const st_reader *reader, uint64_t from, unsigned char *out, size_t size)
{
    st_spill *spill = st_memory_spill(reader->readers->memory);
    st_copy copy = copy_of(reader, from / BLOCK);
    unsigned char whole[BLOCK];
    if (!exists(copy))
        memcpy(out, st_tensor_at(reader->tensor, (int64_t)from), size);
    else if (is_in_memory(copy))
        memcpy(out, copy.block->bytes + from % BLOCK, size);
    else if (st_spill_read(spill, copy.spilled, whole))
        memcpy(out, whole + from % BLOCK, size);
    else
        return false;
    return true;
}

static bool copy_out(const st_reader *reader, uint64_t from, unsigned char *out, size_t size)
{
    if (reader->copies == 0) {
        memcpy(out, reader->own ? reader->own + from : st_tensor_at(reader->tensor, (int64_t)from),
               size);
        return true;
    }
    for (size_t part, done = 0; done < size; done += part) {
        part = sc_min(BLOCK - (int64_t)((from + done) % BLOCK), (int64_t)(size - done));
        if (!copy_part(reader, from + done, out + done, part))
            return false;
    }
    return true;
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

static bool read_piece(st_reader *reader, uint64_t offset, void *out, size_t size, bool gives_up)
{
    uint64_t from;
    share_lock(reader);
    bool readable = locate(reader, offset, size, &from);
    if (readable && size > 0) {
        readable = copy_out(reader, from, out, size);
        reader->read_at = reader->tensor ? st_now() : 0;
        if (gives_up)
            narrow(reader, from + size, reader->to);
    }
    share_unlock(reader);
    return readable;
}

bool st_reader_read(st_reader *reader, uint64_t offset, void *out, size_t size)
{
    return read_piece(reader, offset, out, size, true);
}

bool st_reader_peek(st_reader *reader, uint64_t offset, void *out, size_t size)
{
    return read_piece(reader, offset, out, size, false);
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

/* Closing */

/* With the tensor's lock held exclusively. False if it was detached already. */
static bool detach(st_reader *reader)
{
    if (reader->detached)
        return false;
    reader->detached = true;
    forget(reader, reader->from / BLOCK, blocks_in(reader->to));
    st_buffer_release(reader->readers->memory, &reader->table);
    LIST_REMOVE(reader, in_tensor);
    assert(reader->copies == 0);
    if (--reader->tensor->reader_count == 0)
        clear_preserved(reader->tensor);
    return true;
}

static void cut_off(st_reader *reader)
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
        if (readers->next_to_spill == reader)
            readers->next_to_spill = LIST_NEXT(reader, in_store);
        LIST_REMOVE(reader, in_store);
        readers->count--;
        pthread_mutex_unlock(&readers->lock);

        pthread_rwlock_wrlock(&reader->tensor->lock);
        detach(reader);
        st_tensor_unlock(reader->tensor);
        st_tensor_unreference(reader->tensor);
    }
    st_buffer_release(readers->memory, &reader->large);
    st_memory_free(readers->memory, reader);
}

/* Copy-on-write. Up to st_cow_begin, the tensor's lock is held exclusively. */

static bool copy_to_memory(const st_tensor *tensor, wire_span bytes, st_need need, st_copy *copy)
{
    copy->block = new_block(tensor->memory, bytes.size, need, false);
    return copy->block && memcpy(copy->block->bytes, bytes.at, bytes.size);
}

static bool copy_to_disk(const st_tensor *tensor, wire_span bytes, st_copy *copy)
{
    return st_spill_write(st_memory_spill(tensor->memory), bytes.at, bytes.size, &copy->spilled);
}

static wire_span bytes_of(const st_tensor *tensor, uint64_t block)
{
    int64_t from = (int64_t)block * BLOCK;
    return (wire_span){st_tensor_at(tensor, from),
                       sc_min(BLOCK, (int64_t)tensor->buffer.size - from)};
}

typedef bool copy_fn(const st_tensor *tensor, wire_span bytes, st_copy *copy);

static bool copy_anywhere(const st_tensor *tensor, wire_span bytes, st_copy *copy)
{
    return (!st_memory_is_short(tensor->memory, bytes.size) &&
            copy_to_memory(tensor, bytes, ST_NEED_OPTIONAL, copy)) ||
           copy_to_disk(tensor, bytes, copy) || copy_to_memory(tensor, bytes, ST_NEED_READER, copy);
}

static bool needs(const st_reader *reader, uint64_t block)
{
    return block >= reader->from / BLOCK && block < blocks_in(reader->to) &&
           !exists(copy_of(reader, block));
}

static bool has_table(st_reader *reader)
{
    return reader->table.data ||
           st_buffer_acquire(reader->readers->memory, &reader->table,
                             blocks_in(reader->to) * sizeof(st_copy), ST_NEED_READER, true);
}

/* Gives one copy to the readers that need the block. Returns one that found no room, or NULL. */
static st_reader *hand_out(st_tensor *tensor, uint64_t block, copy_fn *make)
{
    st_copy copy = {.spilled = {0}};
    st_reader *reader = LIST_FIRST(&tensor->readers);
    for (; reader; reader = LIST_NEXT(reader, in_tensor)) {
        if (!needs(reader, block))
            continue;
        if (!has_table(reader) || !(exists(copy) || make(tensor, bytes_of(tensor, block), &copy)))
            break;
        set_copy(reader, block, copy);
    }
    release_copy(tensor->memory, copy);
    return reader;
}

static void preserve_block(st_tensor *tensor, uint64_t block)
{
    for (st_reader *stalest; (stalest = hand_out(tensor, block, copy_anywhere));) {
        for (st_reader *each = LIST_FIRST(&tensor->readers); each;
             each = LIST_NEXT(each, in_tensor))
            if ((each->copies > 0 || needs(each, block)) && each->read_at < stalest->read_at)
                stalest = each;
        cut_off(stalest);
    }
}

bool st_cow_begin(st_cow *cow, st_tensor *tensor, int64_t base)
{
    *cow = (st_cow){.tensor = tensor, .base = base};
    if (tensor->reader_count == 0)
        return false;
    /* Taken out of the tensor, so that the last reader cannot free it during the write. */
    cow->preserved = atomic_exchange(&tensor->preserved, NULL);
    uint64_t blocks = blocks_in(tensor->buffer.size);
    if (!cow->preserved || cow->preserved->bits != blocks) {
        release_block(tensor->memory, cow->preserved);
        cow->preserved = new_block(tensor->memory, blocks / 8 + 1, ST_NEED_OPTIONAL, true);
    }
    if (cow->preserved)
        cow->preserved->bits = blocks;
    return !cow->preserved || cow->preserved->set_bits < blocks;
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

void st_cow_resize(st_tensor *tensor, uint64_t size)
{
    assert(size <= tensor->buffer.capacity);
    st_cow cow = {0};
    if (size < tensor->buffer.size && st_cow_begin(&cow, tensor, 0))
        st_cow_preserve(&cow, size, tensor->buffer.size - size);
    st_cow_end(&cow);
    pthread_rwlock_wrlock(&tensor->lock);
    tensor->buffer.size = size;
    st_tensor_unlock(tensor);
}

/*
 * Giving memory back to requests. Up to spill_tensor, the tensor's lock is held exclusively. The
 * spill functions add to `*freed`, and return false if the disk has no room.
 */

/* The next copy in memory, going round from the reader's end, which it will need last. */
static uint64_t find_copy_in_memory(st_reader *reader)
{
    uint64_t block = reader->last_spilled, end = blocks_in(reader->to);
    do
        block = (block > reader->from / BLOCK && block <= end ? block : end) - 1;
    while (!is_in_memory(copy_of(reader, block)));
    return reader->last_spilled = block;
}

/* Moves one of the reader's copies to the disk, for all who share it. */
static bool spill_copy(st_reader *reader, uint64_t *freed)
{
    st_tensor *tensor = reader->tensor;
    uint64_t block = find_copy_in_memory(reader);
    st_block *old = copy_of(reader, block).block;
    wire_span bytes = {(const char *)old->bytes, old->self.size - sizeof *old};
    st_copy moved;
    if (!copy_to_disk(tensor, bytes, &moved))
        return false;
    *freed += old->self.capacity;
    for (st_reader *each = LIST_FIRST(&tensor->readers); each; each = LIST_NEXT(each, in_tensor))
        if (is_in_memory(copy_of(each, block)) && copy_of(each, block).block == old)
            set_copy(each, block, moved);
    release_copy(tensor->memory, moved);
    return true;
}

/* Moves the end of a tensor that only readers keep to the disk. */
static bool spill_end(st_tensor *tensor, uint64_t *freed)
{
    uint64_t end = blocks_in(tensor->buffer.size);
    uint64_t first = end >= 2 * (uint64_t)BLOCKS_PER_LOCK ? end - BLOCKS_PER_LOCK : 0;
    for (uint64_t block = first; block < end; block++)
        if (hand_out(tensor, block, copy_to_disk) != NULL)
            return false;
    *freed += tensor->buffer.capacity - first * BLOCK;
    st_buffer_shorten(tensor->memory, &tensor->buffer, first * BLOCK);
    return true;
}

/* Frees a little, if there is anything to free. */
static bool spill_step(st_tensor *tensor, uint64_t *freed)
{
    st_reader *reader = LIST_FIRST(&tensor->readers);
    while (reader && reader->copies_in_memory == 0)
        reader = LIST_NEXT(reader, in_tensor);
    if (!reader)
        return !tensor->abandoned || spill_end(tensor, freed);
    for (int i = 0; i < BLOCKS_PER_LOCK && reader->copies_in_memory > 0; i++)
        if (!spill_copy(reader, freed))
            return false;
    return true;
}

static bool spill_tensor(st_tensor *tensor, uint64_t wanted, uint64_t *freed)
{
    bool has_room;
    uint64_t before;
    do {
        before = *freed;
        pthread_rwlock_wrlock(&tensor->lock);
        has_room = spill_step(tensor, freed);
        st_tensor_unlock(tensor);
    } while (has_room && before < *freed && *freed < wanted);
    return has_room;
}

/*
 * Takes the readers in turn, and leaves their list unlocked while the disk is written. False if the
 * disk had room for nothing.
 */
static bool spill(st_readers *readers, uint64_t wanted)
{
    uint64_t freed = 0;
    bool has_room = true;
    pthread_mutex_lock(&readers->lock);
    for (size_t visits = 0; visits < readers->count && has_room && freed < wanted; visits++) {
        st_reader *reader =
            readers->next_to_spill ? readers->next_to_spill : LIST_FIRST(&readers->sharing);
        st_tensor *tensor = reader->tensor;
        readers->next_to_spill = LIST_NEXT(reader, in_store);
        tensor->references++;
        pthread_mutex_unlock(&readers->lock);
        has_room = spill_tensor(tensor, wanted, &freed);
        st_tensor_unreference(tensor);
        pthread_mutex_lock(&readers->lock);
    }
    pthread_mutex_unlock(&readers->lock);
    return has_room || freed > 0;
}

/* At most what spilling would free: its copies, and its share of a deleted tensor. */
static uint64_t memory_kept_by(const st_reader *reader)
{
    const st_tensor *tensor = reader->tensor;
    uint64_t kept = reader->copies_in_memory * (sizeof(st_block) + BLOCK);
    if (!reader->detached && tensor->abandoned)
        kept += (tensor->buffer.capacity + tensor->reader_count - 1) / tensor->reader_count;
    return kept;
}

/* With the list's lock. The reader that has idled longest; NULL if all keep less than `least`. */
static st_reader *find_stalest(st_readers *readers, uint64_t least)
{
    st_reader *stalest = NULL;
    uint64_t total = 0, oldest = UINT64_MAX;
    for (st_reader *each = LIST_FIRST(&readers->sharing); each; each = LIST_NEXT(each, in_store)) {
        pthread_rwlock_wrlock(&each->tensor->lock);
        uint64_t kept = memory_kept_by(each);
        total += kept;
        if (kept > 0 && each->read_at < oldest) {
            oldest = each->read_at;
            stalest = each;
        }
        st_tensor_unlock(each->tensor);
    }
    return total >= least ? stalest : NULL;
}

static bool cut_off_stalest(st_readers *readers, uint64_t shortfall)
{
    pthread_mutex_lock(&readers->lock);
    st_reader *stalest = find_stalest(readers, shortfall);
    if (stalest) {
        pthread_rwlock_wrlock(&stalest->tensor->lock);
        cut_off(stalest);
        st_tensor_unlock(stalest->tensor);
    }
    pthread_mutex_unlock(&readers->lock);
    return stalest != NULL;
}

bool st_readers_evict(void *context, uint64_t shortfall)
{
    st_readers *readers = context;
    pthread_mutex_lock(&readers->lock);
    bool helps = find_stalest(readers, shortfall) != NULL;
    pthread_mutex_unlock(&readers->lock);
    /* A little more is freed than is asked for: enough for the tables of a reader of everything. */
    uint64_t spare = st_memory_usage_of(readers->memory).limit / BLOCK * 2 * sizeof(st_copy);
    return helps && (spill(readers, shortfall + spare) || cut_off_stalest(readers, shortfall));
}

bool st_readers_may_delay(st_readers *readers, uint64_t size)
{
    return size > (uint64_t)BLOCKS_PER_LOCK * BLOCK && readers->count > 0 &&
           st_memory_is_short(readers->memory, size);
}
