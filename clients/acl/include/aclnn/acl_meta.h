/*
 * What operators take and give. Each operator has two phases:
 *
 *   aclnnXGetWorkspaceSize  checks the arguments, and gives a workspace size and an executor
 *   aclnnX                  queues the executor on a stream, with that much device memory
 *
 * Indices are checked when the call runs, so a bad one is reported by aclrtSynchronizeStream.
 */
#ifndef SCATTERD_ACLNN_META_H
#define SCATTERD_ACLNN_META_H

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;

#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001 /* a null tensor, result pointer, executor or workspace */
#define ACLNN_ERR_PARAM_INVALID 161002 /* a bad dtype, shape, index, handle or workspace size */
#define ACLNN_ERR_RUNTIME_ERROR 361001 /* no daemon, no access, or no memory */
#define ACLNN_ERR_INNER 561000

typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclOpExecutor aclOpExecutor;

/*
 * Describes device memory, and copies the arrays. `stride` (NULL: row-major) and `offset` count
 * elements. The view is checked in phase one, against the allocation. NULL on failure.
 */
ACL_API aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum,
                                   aclDataType dataType, const int64_t *stride, int64_t offset,
                                   aclFormat format, const int64_t *storageDims,
                                   uint64_t storageDimsNum, void *tensorData);

/* Copies one element from the host. NULL on failure. */
ACL_API aclScalar *aclCreateScalar(const void *value, aclDataType dataType);

/* Both accept NULL, and may be called as soon as phase one has returned. */
ACL_API aclnnStatus aclDestroyTensor(const aclTensor *tensor);
ACL_API aclnnStatus aclDestroyScalar(const aclScalar *scalar);

/* An executor is spent by phase two, unless it was made repeatable. Then it must be destroyed. */
ACL_API aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor);
ACL_API aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor);

#ifdef __cplusplus
}
#endif

#endif
