/*
 * Runs programs written for Huawei's aclnn interface against the scatterd at $SCATTERD_URL. This is
 * an independent implementation and no part of CANN.
 *
 * Errors   Zero is success. After anything else, aclGetRecentErrMsg says what went wrong.
 * Threads  Everything may be called from any thread, but nothing while aclFinalize runs.
 * Handles  One that was destroyed, freed or spent is refused with an error.
 */
#ifndef SCATTERD_ACL_ACL_H
#define SCATTERD_ACL_ACL_H

#include "acl/acl_base.h"
#include "acl/acl_rt.h"
#include "aclnn/acl_meta.h"

/* Programs written for CANN use printf and memcpy without including these. */
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Checks that the daemon answers. `configPath` is not read. */
ACL_API aclError aclInit(const char *configPath);

/* Waits for all streams, then releases them, the executors and device memory. */
ACL_API aclError aclFinalize(void);

/* The calling thread's last failure, or "". It lasts until that thread's next one. */
ACL_API const char *aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif

#endif
