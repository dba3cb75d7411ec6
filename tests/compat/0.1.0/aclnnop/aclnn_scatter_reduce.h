/* Scatter along one axis. `reduce` is 0 (replace), 1 (add), 2 (mul), 3 (max), 4 (min) or 5 (mean).
 */
#ifndef SCATTERD_ACLNN_SCATTER_REDUCE_H
#define SCATTERD_ACLNN_SCATTER_REDUCE_H

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACL_API aclnnStatus aclnnScatterReduceGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                                       const aclTensor *index, const aclTensor *src,
                                                       int64_t reduce, bool includeSelf,
                                                       aclTensor *out, uint64_t *workspaceSize,
                                                       aclOpExecutor **executor);
ACL_API aclnnStatus aclnnScatterReduce(void *workspace, uint64_t workspaceSize,
                                       aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
