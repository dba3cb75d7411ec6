/*
 * Device memory. An allocation is a tensor of bytes on the daemon, and here a range of addresses
 * that is reserved but cannot be read or written.
 */
#ifndef ACL_MEMORY_H
#define ACL_MEMORY_H

#include "remote.h"

/* Where a device pointer leads. */
typedef struct acl_place {
    char tensor[129];
    size_t offset;
} acl_place;

/* True also for an allocation that was freed not long ago. */
bool acl_is_device_pointer(const void *pointer);

/* False, with a message about `what`, unless `size` bytes from `pointer` on are allocated. */
bool acl_locate(const void *pointer, size_t size, const char *what, acl_place *place);

/* An allocation of no bytes, for tensors without elements, which need no pointer. */
aclnnStatus acl_locate_nothing(acl_place *place);

/* For aclFinalize, which unregisters the allocations themselves. */
void acl_memory_forget(void);

#endif
