/* Devices, streams and memory. See acl/acl.h. */
#ifndef SCATTERD_ACL_RT_H
#define SCATTERD_ACL_RT_H

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* All are alike here. */
typedef enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST = 0,
    ACL_MEM_MALLOC_HUGE_ONLY = 1,
    ACL_MEM_MALLOC_NORMAL_ONLY = 2
} aclrtMemMallocPolicy;

typedef enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST = 0,
    ACL_MEMCPY_HOST_TO_DEVICE = 1,
    ACL_MEMCPY_DEVICE_TO_HOST = 2,
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3
} aclrtMemcpyKind;

typedef enum aclSysParamOpt { ACL_OPT_DETERMINISTIC = 0 } aclSysParamOpt;

/* Every device number stands for the one daemon. A reset waits for all streams. */
ACL_API aclError aclrtSetDevice(int32_t deviceId);
ACL_API aclError aclrtResetDevice(int32_t deviceId);

/* Accepted and not needed: results are always deterministic. */
ACL_API aclError aclrtCtxSetSysParamOpt(aclSysParamOpt opt, int64_t value);

/* Wherever a stream is used, NULL is the process's default stream. */
ACL_API aclError aclrtCreateStream(aclrtStream *stream);
ACL_API aclError aclrtDestroyStream(aclrtStream stream);

/* Reports, once, the first call that failed. What was queued after that call has been skipped. */
ACL_API aclError aclrtSynchronizeStream(aclrtStream stream);
ACL_API aclError aclrtSynchronizeDevice(void);

/* The bytes are on the daemon. The pointer allows arithmetic; reading through it faults. */
ACL_API aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy policy);
ACL_API aclError aclrtFree(void *devPtr);

ACL_API aclError aclrtMallocHost(void **hostPtr, size_t size);
ACL_API aclError aclrtFreeHost(void *hostPtr);

/* These two wait for the default stream, and for no other. */
ACL_API aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count,
                             aclrtMemcpyKind kind);
ACL_API aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count);

/* Waits for `stream`, then copies before it returns. */
ACL_API aclError aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count,
                                  aclrtMemcpyKind kind, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
