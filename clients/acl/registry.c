#include "registry.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    void *tree;
    size_t count;
    uintptr_t last_handle; /* in the kernel's half of the address space, so never an address */
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER, .last_handle = (uintptr_t)0xac1 << 52};

/* Overlapping ranges compare equal, so a search finds the one that holds an address. */
static int compare(const void *left, const void *right)
{
    const acl_object *a = left;
    const acl_object *b = right;
    if ((uintptr_t)a->handle + a->span < (uintptr_t)b->handle)
        return -1;
    return (uintptr_t)b->handle + b->span < (uintptr_t)a->handle;
}

static acl_object *look_up(const void *handle)
{
    acl_object **found = tfind(&(acl_object){.handle = (void *)handle}, &registry.tree, compare);
    return found ? *found : NULL;
}

void *acl_register(acl_object *object)
{
    atomic_init(&object->users, 1);
    pthread_mutex_lock(&registry.lock);
    if (!object->handle) /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never dereferenced */
        object->handle = (void *)(registry.last_handle += 16);
    void *handle = object->handle;
    acl_object **added = tsearch(object, &registry.tree, compare);
    bool registered = added && *added == object;
    registry.count += registered;
    pthread_mutex_unlock(&registry.lock);
    if (registered)
        return handle;
    acl_release(object);
    return ACL_FAIL(NULL, "out of host memory");
}

acl_object *acl_find(const acl_kind *kind, const void *handle)
{
    pthread_mutex_lock(&registry.lock);
    acl_object *object = look_up(handle);
    bool found = object && object->kind == kind;
    if (found)
        atomic_fetch_add(&object->users, 1);
    pthread_mutex_unlock(&registry.lock);
    return found ? object : NULL;
}

void acl_release(acl_object *object)
{
    if (!object || atomic_fetch_sub(&object->users, 1) > 1)
        return;
    if (object->kind->clear)
        object->kind->clear(object);
    free(object);
}

bool acl_unregister(acl_object *object)
{
    pthread_mutex_lock(&registry.lock);
    bool registered = look_up(object->handle) == object;
    if (registered) {
        tdelete(object, &registry.tree, compare);
        registry.count--;
        atomic_fetch_sub(&object->users, 1); /* the caller still holds a reference */
    }
    pthread_mutex_unlock(&registry.lock);
    return registered;
}

bool acl_discard(const acl_kind *kind, const void *handle)
{
    acl_object *object = acl_find(kind, handle);
    bool discarded = object && object->handle == handle && acl_unregister(object);
    acl_release(object);
    return discarded;
}

static void collect(const void *node, VISIT order, void *context)
{
    acl_object *object = *(acl_object *const *)node;
    acl_object ***next = context;
    if ((order == postorder || order == leaf) && object->kind->renew) {
        atomic_fetch_add(&object->users, 1);
        *(*next)++ = object;
    }
}

bool acl_each_remote(void (*visit)(acl_object *object, void *context), void *context)
{
    pthread_mutex_lock(&registry.lock);
    acl_object **objects = calloc(registry.count + 1, sizeof(acl_object *));
    acl_object **end = objects;
    if (objects)
        twalk_r(registry.tree, collect, &end);
    pthread_mutex_unlock(&registry.lock);
    if (!objects)
        return ACL_FAIL(false, "out of host memory");

    for (acl_object **at = objects; at != end; at++) {
        visit(*at, context);
        acl_release(*at);
    }
    free(objects);
    return true;
}
