/* Copies between host and device memory. What stays on the device never crosses the wire. */
#include "memory.h"
#include "streams.h"

/* The daemon holds a write in full before it applies it, so a large one goes in pieces. */
enum { PIECE = 32 << 20 };

typedef struct endpoint {
    char *host; /* NULL for device memory */
    acl_place device;
} endpoint;

typedef struct copy {
    endpoint to;
    endpoint from;
    size_t count;
} copy;

static bool resolve(const void *pointer, bool on_device, size_t count, const char *what,
                    endpoint *end)
{
    if (!pointer)
        return ACL_FAIL(false, "%s is NULL", what);
    if (on_device)
        return acl_locate(pointer, count, what, &end->device);
    if (acl_is_device_pointer(pointer))
        return ACL_FAIL(false, "%s is at %p, in device memory, but the copy's kind says host", what,
                        pointer);
    end->host = (char *)pointer;
    return true;
}

static bool fits(size_t count, size_t room, const char *room_name)
{
    return count <= room || ACL_FAIL(false, "count is %zu, but %s is %zu", count, room_name, room);
}

static bool describe(void *dst, size_t room, const void *src, size_t count, aclrtMemcpyKind kind,
                     copy *job)
{
    *job = (copy){.count = count};
    if ((unsigned)kind > ACL_MEMCPY_DEVICE_TO_DEVICE)
        return ACL_FAIL(false, "kind is %d, but must be 0 to 3", (int)kind);
    bool to_device = kind == ACL_MEMCPY_HOST_TO_DEVICE || kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    bool from_device = kind == ACL_MEMCPY_DEVICE_TO_HOST || kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    return count == 0 ||
           (fits(count, room, "destMax") && resolve(dst, to_device, count, "dst", &job->to) &&
            resolve(src, from_device, count, "src", &job->from));
}

static int64_t piece_of(size_t count, size_t done)
{
    return (int64_t)(count - done < PIECE ? count - done : PIECE);
}

/* An index tuple of no coordinates names the whole tensor, so this scatter is a plain copy. */
static scd_status overwrite(scd_client *client, const acl_place *to, size_t skip, scd_operand bytes)
{
    scd_operand target =
        scd_view(to->tensor, SC_UINT8, 1, bytes.shape, NULL, (int64_t)(to->offset + skip));
    scd_operand everything = scd_filled(SC_INT64, 1, (const int64_t[]){0}, NULL);
    return scd_scatter_nd(client, target, everything, bytes, SC_REDUCE_NONE, scd_inplace(), NULL);
}

static scd_status transfer(scd_client *client, const copy *job)
{
    const acl_place *to = &job->to.device;
    const acl_place *from = &job->from.device;
    if (job->to.host)
        return scd_read(client, from->tensor, from->offset, job->to.host, job->count, NULL);
    if (!job->from.host) {
        int64_t count = (int64_t)job->count;
        return overwrite(client, to, 0,
                         scd_view(from->tensor, SC_UINT8, 1, &count, NULL, (int64_t)from->offset));
    }
    scd_status status = SCD_OK;
    for (size_t done = 0; done < job->count && status == SCD_OK; done += PIECE)
        status = scd_write(client, to->tensor, to->offset + done, job->from.host + done,
                           (size_t)piece_of(job->count, done), NULL);
    return status;
}

static aclError perform(const copy *job)
{
    if (job->count == 0)
        return ACL_SUCCESS;
    if (job->to.host && job->from.host) {
        memmove(job->to.host, job->from.host, job->count);
        return ACL_SUCCESS;
    }
    scd_client *client = acl_client_take();
    return acl_client_return(client, transfer(client, job));
}

aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind)
{
    copy job;
    if (!describe(dst, destMax, src, count, kind, &job))
        return ACL_ERROR_INVALID_PARAM;
    acl_drain_default_stream();
    return perform(&job);
}

aclError aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream)
{
    copy job;
    if (!describe(dst, destMax, src, count, kind, &job))
        return ACL_ERROR_INVALID_PARAM;
    acl_stream *entered;
    aclError code = acl_stream_enter(stream, &entered);
    if (code != ACL_SUCCESS)
        return code;
    acl_stream_drain(entered);
    if (entered->failure == ACLNN_SUCCESS)
        code = perform(&job);
    acl_stream_leave(entered);
    return code;
}

aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count)
{
    if (count == 0)
        return ACL_SUCCESS;
    endpoint to = {0};
    if (!fits(count, maxCount, "maxCount") ||
        !resolve(devPtr, acl_is_device_pointer(devPtr), count, "devPtr", &to))
        return ACL_ERROR_INVALID_PARAM;
    acl_drain_default_stream();
    if (to.host) {
        memset(to.host, value, count);
        return ACL_SUCCESS;
    }

    scd_client *client = acl_client_take();
    scd_status status = SCD_OK;
    uint8_t byte = (uint8_t)value;
    for (size_t done = 0; done < count && status == SCD_OK; done += PIECE) {
        int64_t size = piece_of(count, done);
        status = overwrite(client, &to.device, done, scd_filled(SC_UINT8, 1, &size, &byte));
    }
    return acl_client_return(client, status);
}
