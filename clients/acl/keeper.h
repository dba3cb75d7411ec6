/*
 * The keep-alive thread. A program's tensors, streams and executors all have a ttl, so that the
 * daemon frees them if it dies. The thread renews them for as long as it runs.
 */
#ifndef ACL_KEEPER_H
#define ACL_KEEPER_H

#include "remote.h"

/* Starts the thread unless it runs. Gives the ttl for device memory, unless `ttl` is NULL. */
aclnnStatus acl_keeper_start(double *ttl);

void acl_keeper_stop(void);

#endif
