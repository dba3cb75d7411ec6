#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/store/sharing.h"

enum {
    BLOCK = 16 << 10,
    BLOCKS_PER_LOCK = 64, /* so that a large write lets readers in between */
};

/* A block's old contents, shared by the readers that were open when it was about to change. */
typedef struct saved_block {
    st_buffer self;
    atomic_uint readers;
    unsigned char bytes[];
} saved_block;

struct st_reader {
    st_state *state;
    uint64_t base; /* its offset 0, in the tensor */
    uint64_t from; /* the range that is still wanted, in the tensor */
    uint64_t to;

    /* Either it has its own bytes, */
    unsigned char *own;
    st_buffer large;

    /* or it shares a tensor's, whose lock then guards `from`, `to` and these. */
    st_tensor *tensor;
    LIST_ENTRY(st_reader) in_tensor;
    st_buffer table; /* empty, or a saved_block pointer for each block */
    uint64_t saved_count;
    bool cut;

    LIST_ENTRY(st_reader) in_state;
    _Alignas(max_align_t) unsigned char small[];
};

/* Opening */

static st_reader *allocate(st_state *state, uint64_t size, size_t extra, wire_fault *fault)
{
    st_reader *reader = sc_allocate(st_memory_allocator(state->memory), sizeof *reader + extra);
    if (reader)
        *reader = (st_reader){.state = state, .to = size};
    else
        st_memory_fail(state->memory, sizeof *reader + extra, fault);
    return reader;
}

st_reader *st_reader_of_own(st_state *state, uint64_t size, void **bytes, wire_fault *fault)
{
    bool small = size <= BLOCK;
    st_reader *reader = allocate(state, size, small ? size : 0, fault);
    if (!reader)
        return NULL;
    if (!small && !st_buffer_resize(state->memory, &reader->large, size, fault)) {
        st_reader_close(reader);
        return NULL;
    }
    *bytes = reader->own = small ? reader->small : reader->large.data;
    return reader;
}

st_reader *st_reader_reserve(st_state *state, const sc_layout *view, wire_fault *fault)
{
    uint64_t size = sc_layout_bytes(view);
    void *bytes;
    return size > BLOCK && sc_layout_is_dense(view) ? allocate(state, size, 0, fault)
                                                    : st_reader_of_own(state, size, &bytes, fault);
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
    reader->base = reader->from = offset;
    reader->to += offset;
    reader->tensor = tensor;
    tensor->references++;

    pthread_rwlock_wrlock(&tensor->lock);
    LIST_INSERT_HEAD(&tensor->readers, reader, in_tensor);
    tensor->reader_count++;
    st_tensor_unlock(tensor);

    pthread_mutex_lock(&reader->state->reader_lock);
    LIST_INSERT_HEAD(&reader->state->readers, reader, in_state);
    pthread_mutex_unlock(&reader->state->reader_lock);
}

st_reader *st_reader_open(st_tensor *tensor, wire_fault *fault)
{
    st_reader *reader = st_reader_reserve(tensor->state, &tensor->layout, fault);
    if (reader)
        st_reader_capture(reader, tensor, &tensor->layout, 0);
    return reader;
}

st_reader *st_reader_share(st_tensor *tensor, wire_fault *fault)
{
    st_reader *reader = allocate(tensor->state, tensor->buffer.size, 0, fault);
    if (reader)
        st_reader_capture(reader, tensor, &tensor->layout, 0);
    return reader;
}

/* Reading */

static uint64_t blocks_in(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK;
}

static saved_block *saved(const st_reader *reader, uint64_t block)
{
    saved_block **table = reader->table.data;
    return table ? table[block] : NULL;
}

static void let_go(st_memory *memory, saved_block *block)
{
    if (block && --block->readers == 0) {
        st_buffer self = block->self;
        st_buffer_release(memory, &self);
    }
}

static void forget(st_reader *reader, uint64_t first, uint64_t end)
{
    saved_block **table = reader->table.data;
    for (uint64_t block = first; block < end && reader->saved_count > 0; block++) {
        if (table[block]) {
            let_go(reader->state->memory, table[block]);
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
    return !reader->cut && *from >= reader->from && sc_saturating_add(*from, size) <= reader->to;
}

static void copy_out(const st_reader *reader, uint64_t from, unsigned char *out, size_t size)
{
    if (reader->saved_count == 0) {
        memcpy(out, reader->own ? reader->own + from : st_tensor_at(reader->tensor, (int64_t)from),
               size);
        return;
    }
    for (uint64_t end = from + size; from < end;) {
        const saved_block *block = saved(reader, from / BLOCK);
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

/* Closing and cutting */

/* With the tensor's lock held exclusively. False if it was detached already. */
static bool detach(st_reader *reader)
{
    if (reader->cut)
        return false;
    reader->cut = true;
    forget(reader, reader->from / BLOCK, blocks_in(reader->to));
    st_buffer_release(reader->state->memory, &reader->table);
    LIST_REMOVE(reader, in_tensor);
    reader->tensor->reader_count--;
    return true;
}

static void cut(st_reader *reader)
{
    if (detach(reader))
        reader->state->downloads_cut++;
}

void st_reader_close(st_reader *reader)
{
    if (!reader)
        return;
    st_state *state = reader->state;
    if (reader->tensor) {
        pthread_mutex_lock(&state->reader_lock);
        LIST_REMOVE(reader, in_state);
        pthread_mutex_unlock(&state->reader_lock);

        pthread_rwlock_wrlock(&reader->tensor->lock);
        detach(reader);
        st_tensor_unlock(reader->tensor);
        st_tensor_unreference(reader->tensor);
    }
    st_buffer_release(state->memory, &reader->large);
    st_memory_free(state->memory, reader);
}

/* What is kept for it: blocks, and its share of a tensor that was deleted or replaced. */
static uint64_t burden_of(st_reader *reader)
{
    st_tensor *tensor = reader->tensor;
    pthread_rwlock_wrlock(&tensor->lock);
    uint64_t burden = reader->saved_count * (sizeof(saved_block) + BLOCK) + reader->table.capacity;
    if (!reader->cut && tensor->abandoned)
        burden += tensor->buffer.capacity / tensor->reader_count + 1;
    st_tensor_unlock(tensor);
    return burden;
}

bool st_readers_relieve(void *context, uint64_t shortfall)
{
    st_state *state = context;
    st_reader *heaviest = NULL;
    uint64_t most = 0;
    uint64_t total = 0;

    pthread_mutex_lock(&state->reader_lock);
    for (st_reader *each = LIST_FIRST(&state->readers); each; each = LIST_NEXT(each, in_state)) {
        uint64_t burden = burden_of(each);
        total += burden;
        if (burden > most) {
            most = burden;
            heaviest = each;
        }
    }
    bool helps = heaviest && total >= shortfall;
    if (helps) {
        pthread_rwlock_wrlock(&heaviest->tensor->lock);
        cut(heaviest);
        st_tensor_unlock(heaviest->tensor);
    }
    pthread_mutex_unlock(&state->reader_lock);
    return helps;
}

/* Writing */

static saved_block *copy_block(st_tensor *tensor, uint64_t block)
{
    int64_t from = (int64_t)block * BLOCK;
    size_t size = sc_min(BLOCK, (int64_t)tensor->buffer.size - from);
    st_buffer self = {0};
    if (!st_buffer_acquire(tensor->state->memory, &self, sizeof(saved_block) + size, ST_NEED_READER,
                           false))
        return NULL;
    saved_block *copy = self.data;
    *copy = (saved_block){.self = self, .readers = 1};
    memcpy(copy->bytes, st_tensor_at(tensor, from), size);
    return copy;
}

static bool needs(const st_reader *reader, uint64_t block)
{
    return block >= reader->from / BLOCK && block < blocks_in(reader->to) && !saved(reader, block);
}

static bool give(st_reader *reader, uint64_t block, saved_block *copy)
{
    if (!reader->table.data &&
        !st_buffer_acquire(reader->state->memory, &reader->table,
                           blocks_in(reader->to) * sizeof(saved_block *), ST_NEED_READER, true))
        return false;
    copy->readers++;
    ((saved_block **)reader->table.data)[block] = copy;
    reader->saved_count++;
    return true;
}

static void set_aside(st_tensor *tensor, uint64_t block)
{
    saved_block *copy = NULL;
    for (st_reader *next, *reader = LIST_FIRST(&tensor->readers); reader; reader = next) {
        next = LIST_NEXT(reader, in_tensor);
        if (!needs(reader, block))
            continue;
        if (!copy)
            copy = copy_block(tensor, block);
        if (!copy || !give(reader, block, copy))
            cut(reader);
    }
    let_go(tensor->state->memory, copy);
}

bool st_write_begin(st_write *write, st_tensor *tensor, int64_t base)
{
    *write = (st_write){.tensor = tensor, .base = base};
    if (tensor->reader_count == 0)
        return false;
    st_buffer_acquire(tensor->state->memory, &write->announced,
                      blocks_in(tensor->buffer.size) / 8 + 1, ST_NEED_OPTIONAL, true);
    return true;
}

/* Spares the lock to a call that writes to the same block millions of times. */
static bool is_first_mention(st_write *write, uint64_t block)
{
    unsigned char *bits = write->announced.data;
    if (!bits)
        return true;
    bool seen = bits[block / 8] >> block % 8 & 1;
    bits[block / 8] |= 1 << block % 8;
    return !seen;
}

void st_write_announce(void *context, uint64_t offset, uint64_t size)
{
    st_write *write = context;
    st_tensor *tensor = write->tensor;
    uint64_t from = write->base + offset;
    uint64_t to = from + size < tensor->buffer.size ? from + size : tensor->buffer.size;
    uint64_t end = size > 0 ? blocks_in(to) : 0;

    for (uint64_t block = from / BLOCK; block < end && tensor->reader_count > 0;) {
        if (!is_first_mention(write, block)) {
            block++;
            continue;
        }
        pthread_rwlock_wrlock(&tensor->lock);
        do
            set_aside(tensor, block++);
        while (block < end && block % BLOCKS_PER_LOCK != 0 && is_first_mention(write, block));
        st_tensor_unlock(tensor);
    }
}

void st_write_end(st_write *write, bool changed)
{
    st_buffer_release(write->tensor->state->memory, &write->announced);
    if (changed)
        st_tensor_changed(write->tensor);
}
