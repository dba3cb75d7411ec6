/* Scatter along one axis. `reduce` is 0 (replace), 1 (add) or 2 (multiply). */
#ifndef SCATTERD_ACLNN_SCATTER_H
#define SCATTERD_ACLNN_SCATTER_H

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACL_API aclnnStatus aclnnScatterGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                                 const aclTensor *index, const aclTensor *src,
                                                 int64_t reduce, aclTensor *out,
                                                 uint64_t *workspaceSize, aclOpExecutor **executor);
ACL_API aclnnStatus aclnnScatter(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor,
                                 aclrtStream stream);

ACL_API aclnnStatus aclnnInplaceScatterGetWorkspaceSize(aclTensor *selfRef, int64_t dim,
                                                        const aclTensor *index,
                                                        const aclTensor *src, int64_t reduce,
                                                        uint64_t *workspaceSize,
                                                        aclOpExecutor **executor);
ACL_API aclnnStatus aclnnInplaceScatter(void *workspace, uint64_t workspaceSize,
                                        aclOpExecutor *executor, aclrtStream stream);

/* Every position takes `value`, which the dtype of `self` must be able to hold. */
ACL_API aclnnStatus aclnnScatterValueGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                                      const aclTensor *index,
                                                      const aclScalar *value, int64_t reduce,
                                                      aclTensor *out, uint64_t *workspaceSize,
                                                      aclOpExecutor **executor);
ACL_API aclnnStatus aclnnScatterValue(void *workspace, uint64_t workspaceSize,
                                      aclOpExecutor *executor, aclrtStream stream);

ACL_API aclnnStatus aclnnInplaceScatterValueGetWorkspaceSize(aclTensor *selfRef, int64_t dim,
                                                             const aclTensor *index,
                                                             const aclScalar *value, int64_t reduce,
                                                             uint64_t *workspaceSize,
                                                             aclOpExecutor **executor);
ACL_API aclnnStatus aclnnInplaceScatterValue(void *workspace, uint64_t workspaceSize,
                                             aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
