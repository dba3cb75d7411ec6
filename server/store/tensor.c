#include "server/store/tensor.h"

#include "base/layout.h"

#include <string.h>

st_tensor *st_tensor_create(st_state *state, const sc_layout *layout, st_buffer *buffer,
                            const char *metadata, double ttl, wire_fault *fault)
{
    st_tensor *tensor = st_memory_zeroed(state->memory, sizeof *tensor, fault);
    if (!tensor)
        return NULL;
    *tensor = (st_tensor){.state = state,
                          .layout = sc_layout_densified(layout),
                          .ttl = ttl,
                          .holders = 1,
                          .references = 1,
                          .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    if (!st_memory_copy_text(state->memory, metadata, &tensor->metadata, fault)) {
        st_tensor_drop(tensor);
        return NULL;
    }
    tensor->buffer = *buffer;
    *buffer = (st_buffer){0};
    st_tensor_changed(tensor);
    return tensor;
}

st_tensor *st_tensor_hold(st_tensor *tensor)
{
    if (tensor)
        tensor->holders++;
    return tensor;
}

void st_tensor_unlock(st_tensor *tensor)
{
    st_buffer unwanted = {0};
    if (tensor->abandoned && LIST_EMPTY(&tensor->readers)) {
        unwanted = tensor->buffer;
        tensor->buffer = (st_buffer){0};
    }
    pthread_rwlock_unlock(&tensor->lock);
    st_buffer_release(tensor->state->memory, &unwanted);
}

void st_tensor_unreference(st_tensor *tensor)
{
    if (--tensor->references > 0)
        return;
    pthread_rwlock_destroy(&tensor->lock);
    st_memory_free(tensor->state->memory, tensor->metadata);
    st_memory_free(tensor->state->memory, tensor);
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

void st_tensor_changed(st_tensor *tensor)
{
    tensor->version = ++tensor->state->last_version;
    if (st_tensor_is_durable(tensor))
        tensor->state->durable_changes++;
}

/* The instance keeps a tag from before a restart from matching. */
static void write_etag(const st_tensor *tensor, char *out)
{
    uint64_t version = tensor->version;
    *out++ = '"';
    out = mempcpy(out, tensor->state->instance, ST_INSTANCE_DIGITS);
    *out++ = '-';
    for (int shift = (63 - __builtin_clzll(version)) / 4 * 4; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[version >> shift & 15];
    memcpy(out, "\"", 2);
}

void st_tensor_describe(const st_tensor *tensor, const char *name, st_tensor_info *info)
{
    memmove(info->name, name, strlen(name) + 1);
    write_etag(tensor, info->etag);
    info->layout = tensor->layout;
    info->ttl = tensor->ttl;
}
