/* Each aclnn operator as a call of one of the daemon's. */
#include "executor.h"

#include "aclnnop/aclnn_gather.h"
#include "aclnnop/aclnn_gather_nd.h"
#include "aclnnop/aclnn_scatter.h"
#include "aclnnop/aclnn_scatter_add.h"
#include "aclnnop/aclnn_scatter_nd.h"
#include "aclnnop/aclnn_scatter_nd_update.h"
#include "aclnnop/aclnn_scatter_reduce.h"

#include <inttypes.h>

#define TENSOR(field, argument) ((acl_argument){field, #argument, argument, false})
#define SCALAR(field, argument) ((acl_argument){field, #argument, argument, true})
#define IN_PLACE ((acl_argument){0})

static acl_call scatter(acl_argument self, int64_t dim, const aclTensor *index, acl_argument src,
                        int64_t reduce, acl_argument out)
{
    return (acl_call){
        .op = "Scatter",
        .inputs = {self, TENSOR("index", index), src},
        .attrs = {{"dim", SC_INT(dim)}, {"reduce", SC_INT(reduce)}},
        .out = out,
    };
}

/* aclnnScatter and its variants know only three of the daemon's reductions. */
static aclnnStatus plan_basic_scatter(const acl_call *call, int64_t reduce,
                                      uint64_t *workspace_size, aclOpExecutor **executor)
{
    aclnnStatus code = acl_check_pointers(call, workspace_size, executor);
    if (code != ACLNN_SUCCESS)
        return code;
    if (reduce < SC_REDUCE_NONE || reduce > SC_REDUCE_MUL)
        return ACL_FAIL(
            ACLNN_ERR_PARAM_INVALID,
            "reduce is %" PRId64 ", but must be 0, 1 or 2; aclnnScatterReduce takes more", reduce);
    return acl_plan(call, workspace_size, executor);
}

aclnnStatus aclnnScatterGetWorkspaceSize(const aclTensor *self, int64_t dim, const aclTensor *index,
                                         const aclTensor *src, int64_t reduce, aclTensor *out,
                                         uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", self), dim, index, TENSOR("src", src), reduce, TENSOR("out", out));
    return plan_basic_scatter(&call, reduce, workspaceSize, executor);
}

aclnnStatus aclnnInplaceScatterGetWorkspaceSize(aclTensor *selfRef, int64_t dim,
                                                const aclTensor *index, const aclTensor *src,
                                                int64_t reduce, uint64_t *workspaceSize,
                                                aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", selfRef), dim, index, TENSOR("src", src), reduce, IN_PLACE);
    return plan_basic_scatter(&call, reduce, workspaceSize, executor);
}

aclnnStatus aclnnScatterValueGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                              const aclTensor *index, const aclScalar *value,
                                              int64_t reduce, aclTensor *out,
                                              uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", self), dim, index, SCALAR("src", value), reduce, TENSOR("out", out));
    return plan_basic_scatter(&call, reduce, workspaceSize, executor);
}

aclnnStatus aclnnInplaceScatterValueGetWorkspaceSize(aclTensor *selfRef, int64_t dim,
                                                     const aclTensor *index, const aclScalar *value,
                                                     int64_t reduce, uint64_t *workspaceSize,
                                                     aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", selfRef), dim, index, SCALAR("src", value), reduce, IN_PLACE);
    return plan_basic_scatter(&call, reduce, workspaceSize, executor);
}

aclnnStatus aclnnScatterAddGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                            const aclTensor *index, const aclTensor *src,
                                            aclTensor *out, uint64_t *workspaceSize,
                                            aclOpExecutor **executor)
{
    return aclnnScatterGetWorkspaceSize(self, dim, index, src, SC_REDUCE_ADD, out, workspaceSize,
                                        executor);
}

aclnnStatus aclnnScatterReduceGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                               const aclTensor *index, const aclTensor *src,
                                               int64_t reduce, bool includeSelf, aclTensor *out,
                                               uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", self), dim, index, TENSOR("src", src), reduce, TENSOR("out", out));
    call.attrs[2] = (scd_attr){"include_self", SC_BOOLEAN(includeSelf)};
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnScatterNdGetWorkspaceSize(const aclTensor *data, const aclTensor *indices,
                                           const aclTensor *updates, aclTensor *out,
                                           uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call = {
        .op = "ScatterNd",
        .inputs = {TENSOR("input", data), TENSOR("indices", indices), TENSOR("updates", updates)},
        .out = TENSOR("out", out),
    };
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnScatterNdUpdateGetWorkspaceSize(aclTensor *varRef, const aclTensor *indices,
                                                 const aclTensor *updates, uint64_t *workspaceSize,
                                                 aclOpExecutor **executor)
{
    acl_call call = {
        .op = "ScatterNd",
        .inputs = {TENSOR("input", varRef), TENSOR("indices", indices), TENSOR("updates", updates)},
        .out = IN_PLACE,
    };
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnGatherGetWorkspaceSize(const aclTensor *self, int64_t dim, const aclTensor *index,
                                        aclTensor *out, uint64_t *workspaceSize,
                                        aclOpExecutor **executor)
{
    acl_call call = {
        .op = "Gather",
        .inputs = {TENSOR("self", self), TENSOR("index", index)},
        .attrs = {{"dim", SC_INT(dim)}},
        .out = TENSOR("out", out),
    };
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnGatherNdGetWorkspaceSize(const aclTensor *self, const aclTensor *indices,
                                          bool negativeIndexSupport, aclTensor *out,
                                          uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call = {
        .op = "GatherNd",
        .inputs = {TENSOR("input", self), TENSOR("indices", indices)},
        .attrs = {{"bounds", SC_INT(negativeIndexSupport ? SC_BOUNDS_WRAP : SC_BOUNDS_STRICT)}},
        .out = TENSOR("out", out),
    };
    return acl_plan(&call, workspaceSize, executor);
}

/* The executor knows its operator, so phase two is the same under every name. */
#define PHASE_TWO(name)                                                                            \
    aclnnStatus name(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor,             \
                     aclrtStream stream)                                                           \
    {                                                                                              \
        return acl_launch(workspace, workspaceSize, executor, stream);                             \
    }

PHASE_TWO(aclnnScatter)
PHASE_TWO(aclnnInplaceScatter)
PHASE_TWO(aclnnScatterValue)
PHASE_TWO(aclnnInplaceScatterValue)
PHASE_TWO(aclnnScatterAdd)
PHASE_TWO(aclnnScatterReduce)
PHASE_TWO(aclnnScatterNd)
PHASE_TWO(aclnnScatterNdUpdate)
PHASE_TWO(aclnnGather)
PHASE_TWO(aclnnGatherNd)
