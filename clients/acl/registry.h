/*
 * The handles and pointers that the program was given, with reference counts. Each one that it
 * passes back is looked up here before use, so a stale one is an error and not a crash.
 * Thread-safe.
 */
#ifndef ACL_REGISTRY_H
#define ACL_REGISTRY_H

#include "remote.h"

#include <stdatomic.h>

typedef struct acl_object acl_object;

typedef struct acl_kind {
    /* For what lives on the daemon, else NULL: keeps it from expiring. */
    void (*renew)(acl_object *object, scd_client *client);
    /* NULL, or frees what the object holds, once no one uses it. */
    void (*clear)(acl_object *object);
} acl_kind;

/* The first member of a struct from malloc. */
struct acl_object {
    const acl_kind *kind;
    void *handle; /* NULL until registered, unless it is an address */
    size_t span;  /* addresses up to handle + span, inclusive, also belong to it */
    atomic_size_t users;
};

/*
 * Takes the object over, also on failure, and returns its handle or NULL. An object without an
 * address gets a handle that is never used again.
 */
void *acl_register(acl_object *object);

/* NULL if there is none of that kind. What is found must be released. */
acl_object *acl_find(const acl_kind *kind, const void *handle);

/* Accepts NULL. */
void acl_release(acl_object *object);

/* Takes an object from acl_find. If several threads race, exactly one gets true. */
bool acl_unregister(acl_object *object);

/* Finds, unregisters and releases the object with exactly this handle. False if there is none. */
bool acl_discard(const acl_kind *kind, const void *handle);

/* Visits all that live on the daemon. `visit` may use the registry. False if memory ran out. */
bool acl_each_remote(void (*visit)(acl_object *object, void *context), void *context);

#endif
