/*
 * All that a program has on the daemon expires, so that nothing is left if it dies. A thread keeps
 * renewing it for as long as the program lives.
 */
#ifndef ACL_KEEPER_H
#define ACL_KEEPER_H

#include "remote.h"

/* Starts the thread unless it runs. Gives the ttl for device memory, unless `ttl` is NULL. */
aclnnStatus acl_keeper_start(double *ttl);

void acl_keeper_stop(void);

#endif
