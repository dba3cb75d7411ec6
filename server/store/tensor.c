#include "server/store/tensor.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/store/table.h"

#include <assert.h>
#include <string.h>

enum { DESCRIPTION = 48 }; /* bytes in a checkpoint, for an id, a version and a layout */

st_tensor *st_tensor_create(st_memory *memory, const sc_layout *layout, st_buffer *buffer,
                            const char *metadata, double ttl, wire_fault *fault)
{
    st_tensor *tensor = st_memory_zeroed(memory, sizeof *tensor, fault);
    if (!tensor)
        return NULL;
    *tensor = (st_tensor){.memory = memory,
                          .layout = sc_layout_densified(layout),
                          .ttl = ttl,
                          .holders = 1,
                          .references = 1,
                          .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    if (!st_memory_copy_text(memory, metadata, &tensor->metadata, fault)) {
        st_tensor_drop(tensor);
        return NULL;
    }
    tensor->overhead = (metadata ? strlen(metadata) : 0) + DESCRIPTION;
    tensor->buffer = *buffer;
    *buffer = (st_buffer){0};
    assert(tensor->buffer.size == (uint64_t)sc_layout_bytes(layout));
    return tensor;
}

st_tensor *st_tensor_hold(st_tensor *tensor)
{
    if (tensor)
        tensor->holders++;
    return tensor;
}

bool st_tensor_try_hold(st_tensor *tensor)
{
    unsigned holders = tensor->holders;
    while (holders > 0 && !atomic_compare_exchange_weak(&tensor->holders, &holders, holders + 1))
        continue;
    return holders > 0;
}

void st_tensor_unlock(st_tensor *tensor)
{
    st_buffer unwanted = {0};
    if (tensor->abandoned && LIST_EMPTY(&tensor->readers)) {
        unwanted = tensor->buffer;
        tensor->buffer = (st_buffer){0};
    }
    pthread_rwlock_unlock(&tensor->lock);
    st_buffer_release(tensor->memory, &unwanted);
}

void st_tensor_unreference(st_tensor *tensor)
{
    if (--tensor->references > 0)
        return;
    pthread_rwlock_destroy(&tensor->lock);
    st_memory_free(tensor->memory, tensor->metadata);
    st_memory_free(tensor->memory, tensor);
}

/* Even a part may have a list of parts, which is empty, from when it was a table. */
static void abandon(st_tensor *tensor)
{
    st_memory_free(tensor->memory, tensor->parts);
    pthread_rwlock_wrlock(&tensor->lock);
    tensor->abandoned = true;
    st_tensor_unlock(tensor);
    st_tensor_unreference(tensor);
}

void st_tensor_drop(st_tensor *tensor)
{
    if (!tensor || --tensor->holders > 0)
        return;
    st_parts *parts = tensor->parts;
    for (wire_part part = WIRE_IDS; parts && part < WIRE_PARTS; part++) {
        if (!parts->of[part] || --parts->of[part]->holders > 0)
            continue;
        abandon(parts->of[part]);
    }
    if (parts)
        st_keyed_destroy(tensor->memory, parts->keyed);
    abandon(tensor);
}

void *st_tensor_at(const st_tensor *tensor, int64_t offset)
{
    return tensor->buffer.data ? (char *)tensor->buffer.data + offset : NULL;
}

/* Parts */

bool st_tensor_attach(st_tensor *table, wire_part part, st_tensor *tensor, wire_fault *fault)
{
    assert(!st_tensor_part(table, part));
    if (tensor && !table->parts)
        table->parts = st_memory_zeroed(table->memory, sizeof *table->parts, fault);
    if (tensor && table->parts)
        return (table->parts->of[part] = tensor) != NULL;
    st_tensor_drop(tensor);
    return false;
}

st_size st_tensor_size(st_tensor *tensor)
{
    st_size size = {0};
    for (wire_part part = WIRE_WHOLE; part < (tensor->parts ? WIRE_PARTS : WIRE_IDS); part++) {
        const st_tensor *each = st_tensor_part(tensor, part);
        uint64_t bytes = each ? (uint64_t)sc_layout_bytes(&each->layout) : 0;
        size.bytes += bytes;
        size.footprint += each ? bytes + each->overhead : 0;
    }
    return size;
}

/* Growing */

/* Rounds up to a step of a sixteenth, or for a large tensor to whole huge pages. */
static uint64_t roomy(uint64_t size)
{
    enum { HUGE_PAGE = 2 << 20 };
    int64_t share = sc_max(sc_min((int64_t)(size / 16), HUGE_PAGE), (int64_t)(size / 256));
    uint64_t step = UINT64_C(1) << (63 - __builtin_clzll((uint64_t)share | 1));
    return (size + step - 1) / step * step;
}

static bool set_room(st_tensor *tensor, uint64_t room)
{
    pthread_rwlock_wrlock(&tensor->lock);
    bool is_set = st_buffer_set_room(tensor->memory, &tensor->buffer, room, ST_NEED_OPTIONAL);
    st_tensor_unlock(tensor);
    return is_set;
}

bool st_tensor_grow(st_tensor *tensor, uint64_t size, wire_fault *fault)
{
    enum { LARGEST_COPIED = 256 << 10 };
    uint64_t capacity = tensor->buffer.capacity;
    if (size <= capacity)
        return true;
    uint64_t room = roomy(size); /* even if memory is short, so that a replay needs no more */
    /* Taking memory from readers needs their tensors' locks, so it comes first. */
    st_memory_make_room(tensor->memory, room - capacity + LARGEST_COPIED);
    return set_room(tensor, room) || st_memory_fail(tensor->memory, room - capacity, fault);
}

void st_tensor_trim(st_tensor *tensor, uint64_t capacity)
{
    uint64_t room = (uint64_t)sc_min((int64_t)capacity, (int64_t)roomy(tensor->buffer.size));
    if (room < tensor->buffer.capacity)
        set_room(tensor, room);
}
