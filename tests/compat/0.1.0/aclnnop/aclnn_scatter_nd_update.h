/* `updates` replace the slices of `varRef` that `indices` name. */
#ifndef SCATTERD_ACLNN_SCATTER_ND_UPDATE_H
#define SCATTERD_ACLNN_SCATTER_ND_UPDATE_H

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACL_API aclnnStatus aclnnScatterNdUpdateGetWorkspaceSize(aclTensor *varRef,
                                                         const aclTensor *indices,
                                                         const aclTensor *updates,
                                                         uint64_t *workspaceSize,
                                                         aclOpExecutor **executor);
ACL_API aclnnStatus aclnnScatterNdUpdate(void *workspace, uint64_t workspaceSize,
                                         aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
