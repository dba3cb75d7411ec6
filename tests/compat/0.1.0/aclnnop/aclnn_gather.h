/* Gather along one axis. `out` has the shape of `index`. */
#ifndef SCATTERD_ACLNN_GATHER_H
#define SCATTERD_ACLNN_GATHER_H

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACL_API aclnnStatus aclnnGatherGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                                const aclTensor *index, aclTensor *out,
                                                uint64_t *workspaceSize, aclOpExecutor **executor);
ACL_API aclnnStatus aclnnGather(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor,
                                aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
