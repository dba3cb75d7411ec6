#include "memory.h"

#include "keeper.h"
#include "registry.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct allocation {
    acl_object object; /* its span is its size */
    char tensor[sizeof((acl_place){0}.tensor)];
    atomic_bool freed;
} allocation;

/* Freed addresses stay reserved for a while, so that a stale pointer is detected. */
enum { QUARANTINE_COUNT = 1024 };
#define QUARANTINE_BYTES ((size_t)64 << 30)

static struct {
    pthread_mutex_t lock;
    struct {
        void *pointer;
        size_t size;
    } freed[QUARANTINE_COUNT];
    size_t first, count, bytes;
    void *nothing;
} device = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void renew_allocation(acl_object *object, scd_client *client)
{
    allocation *block = (allocation *)object;
    if (!block->freed)
        scd_stat(client, block->tensor, NULL);
}

static aclnnStatus delete_tensor(const allocation *block)
{
    scd_client *client = acl_client_take();
    return acl_client_return(client, scd_delete(client, block->tensor, NULL));
}

static void clear_allocation(acl_object *object)
{
    allocation *block = (allocation *)object;
    if (!block->freed)
        delete_tensor(block);
    munmap(object->handle, object->span + 1);
}

static void clear_host_block(acl_object *object)
{
    free(object->handle);
}

static const acl_kind allocations = {renew_allocation, clear_allocation};
static const acl_kind host_blocks = {NULL, clear_host_block};

static aclError create_tensor(allocation *block)
{
    scd_tensor_options options = {.size = sizeof options};
    aclnnStatus code = acl_keeper_start(&options.ttl);
    if (code != ACLNN_SUCCESS)
        return code;
    scd_client *client = acl_client_take();
    int64_t size = (int64_t)block->object.span;
    scd_status status = scd_put(client, NULL, scd_filled(SC_UINT8, 1, &size, NULL), &options);
    const scd_reply *reply = scd_last_reply(client);
    if (status == SCD_OK)
        snprintf(block->tensor, sizeof block->tensor, "%s", reply->tensor->name);
    bool is_full = reply->http == 507 || reply->http == 413;
    code = acl_client_return(client, status);
    return is_full ? ACL_ERROR_BAD_ALLOC : code;
}

aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy policy)
{
    (void)policy;
    if (!devPtr)
        return ACL_FAIL(ACL_ERROR_INVALID_PARAM, "devPtr is NULL");
    *devPtr = NULL;

    /* One byte more, so that the pointer past the end is in no other allocation. */
    void *range = size < INT64_MAX ? mmap(NULL, size + 1, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                                   : MAP_FAILED;
    if (range == MAP_FAILED)
        return ACL_FAIL(ACL_ERROR_BAD_ALLOC, "there are no addresses for %zu bytes", size);
    allocation *block = malloc(sizeof *block);
    if (!block) {
        munmap(range, size + 1);
        return ACL_FAIL(ACL_ERROR_BAD_ALLOC, "out of host memory");
    }
    *block = (allocation){.object = {.kind = &allocations, .handle = range, .span = size}};
    aclError code = create_tensor(block);
    if (code != ACL_SUCCESS) {
        free(block);
        munmap(range, size + 1);
        return code;
    }
    *devPtr = acl_register(&block->object);
    return *devPtr ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

static void quarantine(void *pointer, size_t size)
{
    pthread_mutex_lock(&device.lock);
    while (device.count == QUARANTINE_COUNT || device.bytes > QUARANTINE_BYTES) {
        acl_discard(&allocations, device.freed[device.first].pointer);
        device.bytes -= device.freed[device.first].size;
        device.first = (device.first + 1) % QUARANTINE_COUNT;
        device.count--;
    }
    size_t last = (device.first + device.count++) % QUARANTINE_COUNT;
    device.freed[last].pointer = pointer;
    device.freed[last].size = size;
    device.bytes += size;
    pthread_mutex_unlock(&device.lock);
}

aclError aclrtFree(void *devPtr)
{
    if (!devPtr)
        return ACL_SUCCESS;
    allocation *block = (allocation *)acl_find(&allocations, devPtr);
    aclError code;
    if (!block || block->object.handle != devPtr) {
        code = ACL_FAIL(ACL_ERROR_INVALID_PARAM, "devPtr is %p, which aclrtMalloc did not give",
                        devPtr);
    } else if (atomic_exchange(&block->freed, true)) {
        code = ACL_FAIL(ACL_ERROR_INVALID_PARAM, "devPtr is %p, which was freed before", devPtr);
    } else {
        code = delete_tensor(block);
        quarantine(devPtr, block->object.span);
    }
    acl_release((acl_object *)block);
    return code;
}

bool acl_is_device_pointer(const void *pointer)
{
    acl_object *object = acl_find(&allocations, pointer);
    bool found = object != NULL;
    acl_release(object);
    return found;
}

static bool place_in(const allocation *block, const void *pointer, size_t size, const char *what,
                     acl_place *place)
{
    if (!block)
        return ACL_FAIL(false, "%s is at %p, which is not device memory", what, pointer);
    if (block->freed)
        return ACL_FAIL(false, "%s is at %p, in device memory that was freed", what, pointer);
    place->offset = (uintptr_t)pointer - (uintptr_t)block->object.handle;
    if (size > block->object.span - place->offset)
        return ACL_FAIL(false, "%s needs %zu bytes from offset %zu, but its allocation has %zu",
                        what, size, place->offset, block->object.span);
    memcpy(place->tensor, block->tensor, sizeof place->tensor);
    return true;
}

bool acl_locate(const void *pointer, size_t size, const char *what, acl_place *place)
{
    acl_object *object = acl_find(&allocations, pointer);
    bool placed = place_in((allocation *)object, pointer, size, what, place);
    acl_release(object);
    return placed;
}

aclnnStatus acl_locate_nothing(acl_place *place)
{
    pthread_mutex_lock(&device.lock);
    bool found =
        (device.nothing || aclrtMalloc(&device.nothing, 0, ACL_MEM_MALLOC_NORMAL_ONLY) == 0) &&
        acl_locate(device.nothing, 0, "an empty tensor", place);
    pthread_mutex_unlock(&device.lock);
    return found ? ACLNN_SUCCESS : ACLNN_ERR_RUNTIME_ERROR;
}

void acl_memory_forget(void)
{
    pthread_mutex_lock(&device.lock);
    device.count = device.bytes = 0;
    device.nothing = NULL;
    pthread_mutex_unlock(&device.lock);
}

aclError aclrtMallocHost(void **hostPtr, size_t size)
{
    if (!hostPtr)
        return ACL_FAIL(ACL_ERROR_INVALID_PARAM, "hostPtr is NULL");
    *hostPtr = NULL;
    acl_object *object = calloc(1, sizeof *object);
    if (!object || posix_memalign(&object->handle, 64, size ? size : 1) != 0) {
        free(object);
        return ACL_FAIL(ACL_ERROR_BAD_ALLOC, "there is no host memory for %zu bytes", size);
    }
    object->kind = &host_blocks;
    *hostPtr = acl_register(object);
    return *hostPtr ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

aclError aclrtFreeHost(void *hostPtr)
{
    if (!hostPtr || acl_discard(&host_blocks, hostPtr))
        return ACL_SUCCESS;
    return ACL_FAIL(ACL_ERROR_INVALID_PARAM,
                    "hostPtr is %p, which aclrtMallocHost did not give, or was freed before",
                    hostPtr);
}
