/* Each aclnn operator as a call of one of the daemon's. */
#include "executor.h"

#include "aclnnop/aclnn_gather.h"
#include "aclnnop/aclnn_gather_nd.h"
#include "aclnnop/aclnn_scatter.h"
#include "aclnnop/aclnn_scatter_add.h"
#include "aclnnop/aclnn_scatter_nd.h"
#include "aclnnop/aclnn_scatter_nd_update.h"
#include "aclnnop/aclnn_scatter_reduce.h"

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
        .basic_reduce = reduce,
    };
}

aclnnStatus aclnnScatterGetWorkspaceSize(const aclTensor *self, int64_t dim, const aclTensor *index,
                                         const aclTensor *src, int64_t reduce, aclTensor *out,
                                         uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", self), dim, index, TENSOR("src", src), reduce, TENSOR("out", out));
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnInplaceScatterGetWorkspaceSize(aclTensor *selfRef, int64_t dim,
                                                const aclTensor *index, const aclTensor *src,
                                                int64_t reduce, uint64_t *workspaceSize,
                                                aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", selfRef), dim, index, TENSOR("src", src), reduce, IN_PLACE);
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnScatterValueGetWorkspaceSize(const aclTensor *self, int64_t dim,
                                              const aclTensor *index, const aclScalar *value,
                                              int64_t reduce, aclTensor *out,
                                              uint64_t *workspaceSize, aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", self), dim, index, SCALAR("src", value), reduce, TENSOR("out", out));
    return acl_plan(&call, workspaceSize, executor);
}

aclnnStatus aclnnInplaceScatterValueGetWorkspaceSize(aclTensor *selfRef, int64_t dim,
                                                     const aclTensor *index, const aclScalar *value,
                                                     int64_t reduce, uint64_t *workspaceSize,
                                                     aclOpExecutor **executor)
{
    acl_call call =
        scatter(TENSOR("self", selfRef), dim, index, SCALAR("src", value), reduce, IN_PLACE);
    return acl_plan(&call, workspaceSize, executor);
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
    call.basic_reduce = 0; /* this one takes every reduction */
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
