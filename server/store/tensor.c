#include "server/store/tensor.h"

#include "base/layout.h"

#include <assert.h>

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

void st_tensor_drop(st_tensor *tensor)
{
    if (!tensor || --tensor->holders > 0)
        return;
    pthread_rwlock_wrlock(&tensor->lock);
    tensor->abandoned = true;
    st_tensor_unlock(tensor);
    st_tensor_unreference(tensor);
}

void *st_tensor_at(const st_tensor *tensor, int64_t offset)
{
    return tensor->buffer.data ? (char *)tensor->buffer.data + offset : NULL;
}
