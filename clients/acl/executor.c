#include "executor.h"

#include "keeper.h"
#include "streams.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* On an NPU a launch blocks while the queue is full. Here it does so for up to a minute. */
enum { FULL_QUEUE_TRIES = 600, FULL_QUEUE_PAUSE_US = 100000 };

typedef struct planned {
    acl_object object;
    /* Kept, because a program says that it is repeatable only after the daemon has planned it. */
    acl_call call;
    acl_operand inputs[ACL_MAX_INPUTS];
    acl_operand out;

    pthread_mutex_t lock; /* guards the rest; taken before a stream's lock */
    scd_executor *remote;
    bool repeatable;
    bool spent;
} planned;

static void renew_executor(acl_object *object, scd_client *client)
{
    planned *plan = (planned *)object;
    if (pthread_mutex_trylock(&plan->lock) != 0)
        return;
    scd_executor_stat(client, plan->remote);
    pthread_mutex_unlock(&plan->lock);
}

static void drop_remote(scd_executor *remote)
{
    scd_client *client = acl_client_take();
    scd_executor_destroy(client, remote);
    acl_client_return(client, SCD_OK);
}

static void clear_executor(acl_object *object)
{
    planned *plan = (planned *)object;
    drop_remote(plan->remote);
    pthread_mutex_destroy(&plan->lock);
}

static const acl_kind executors = {renew_executor, clear_executor};

/* As on an NPU, a NULL is reported before any other fault. */
static aclnnStatus check_call(const acl_call *call, const uint64_t *workspace_size,
                              aclOpExecutor **executor)
{
    if (!executor)
        return ACL_FAIL(ACLNN_ERR_PARAM_NULLPTR, "executor is NULL");
    *executor = NULL;
    for (size_t i = 0; i <= ACL_MAX_INPUTS; i++) {
        const acl_argument *argument = i < ACL_MAX_INPUTS ? &call->inputs[i] : &call->out;
        if (argument->name && !argument->handle)
            return ACL_FAIL(ACLNN_ERR_PARAM_NULLPTR, "%s is NULL", argument->name);
    }
    if (!workspace_size)
        return ACL_FAIL(ACLNN_ERR_PARAM_NULLPTR, "workspaceSize is NULL");
    if (call->basic_reduce < SC_REDUCE_NONE || call->basic_reduce > SC_REDUCE_MUL)
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID,
                        "reduce is %" PRId64
                        ", but must be 0, 1 or 2; aclnnScatterReduce takes more",
                        call->basic_reduce);
    return ACLNN_SUCCESS;
}

static aclnnStatus resolve_arguments(planned *plan)
{
    const acl_call *call = &plan->call;
    aclnnStatus code = ACLNN_SUCCESS;
    for (size_t i = 0; i < ACL_MAX_INPUTS && call->inputs[i].name && code == ACLNN_SUCCESS; i++)
        code = acl_resolve(&call->inputs[i], &plan->inputs[i]);
    return code == ACLNN_SUCCESS && call->out.name ? acl_resolve(&call->out, &plan->out) : code;
}

static aclnnStatus plan_remotely(const planned *plan, bool repeatable, scd_executor **remote)
{
    scd_input inputs[ACL_MAX_INPUTS];
    scd_op_call call = {
        .size = sizeof call,
        .op = plan->call.op,
        .inputs = inputs,
        .attrs = plan->call.attrs,
        .out = plan->call.out.name ? acl_operand_for_client(&plan->out) : scd_inplace(),
    };
    for (size_t i = 0; i < ACL_MAX_INPUTS && plan->call.inputs[i].name; i++)
        inputs[call.input_count++] =
            (scd_input){plan->call.inputs[i].field, acl_operand_for_client(&plan->inputs[i])};
    while (call.attr_count < ACL_MAX_ATTRS && call.attrs[call.attr_count].name)
        call.attr_count++;

    scd_call_options options = {.size = sizeof options, .repeatable = repeatable};
    scd_client *client = acl_client_take();
    return acl_client_return(client,
                             scd_call_get_workspace_size(client, &call, &options, NULL, remote));
}

aclnnStatus acl_plan(const acl_call *call, uint64_t *workspace_size, aclOpExecutor **executor)
{
    aclnnStatus code = check_call(call, workspace_size, executor);
    if (code != ACLNN_SUCCESS)
        return code;
    planned *plan = calloc(1, sizeof *plan);
    if (!plan)
        return ACL_FAIL(ACLNN_ERR_RUNTIME_ERROR, "out of host memory");
    plan->call = *call;

    code = resolve_arguments(plan);
    if (code == ACLNN_SUCCESS)
        code = acl_keeper_start(NULL);
    if (code == ACLNN_SUCCESS)
        code = plan_remotely(plan, false, &plan->remote);
    if (code != ACLNN_SUCCESS) {
        free(plan);
        return code;
    }
    *workspace_size = scd_executor_describe(plan->remote)->workspace_size;
    plan->object.kind = &executors;
    pthread_mutex_init(&plan->lock, NULL);
    *executor = acl_register(&plan->object);
    return *executor ? ACLNN_SUCCESS : ACLNN_ERR_RUNTIME_ERROR;
}

static void leave(planned *plan)
{
    if (plan->spent)
        acl_unregister(&plan->object);
    pthread_mutex_unlock(&plan->lock);
    acl_release(&plan->object);
}

static aclnnStatus enter(aclOpExecutor *executor, planned **plan)
{
    if (!executor)
        return ACL_FAIL(ACLNN_ERR_PARAM_NULLPTR, "executor is NULL");
    *plan = (planned *)acl_find(&executors, executor);
    if (*plan) {
        pthread_mutex_lock(&(*plan)->lock);
        if (!(*plan)->spent)
            return ACLNN_SUCCESS;
        leave(*plan);
    }
    return ACL_FAIL(
        ACLNN_ERR_PARAM_INVALID,
        "executor is %p, which is spent or destroyed; it runs once, unless it was given "
        "to aclSetAclOpExecutorRepeatable",
        (void *)executor);
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor)
{
    planned *plan;
    aclnnStatus code = enter(executor, &plan);
    if (code != ACLNN_SUCCESS)
        return code;
    scd_executor *remote;
    if (!plan->repeatable && (code = plan_remotely(plan, true, &remote)) == ACLNN_SUCCESS) {
        drop_remote(plan->remote);
        plan->remote = remote;
        plan->repeatable = true;
    }
    leave(plan);
    return code;
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor)
{
    planned *plan;
    aclnnStatus code = enter(executor, &plan);
    if (code != ACLNN_SUCCESS)
        return code;
    plan->spent = true;
    leave(plan);
    return ACLNN_SUCCESS;
}

/* Only the bytes that phase one asked for are handed over. */
static aclnnStatus find_workspace(void *workspace, uint64_t given, uint64_t needed,
                                  acl_place *place)
{
    if (given < needed)
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID,
                        "workspaceSize is %" PRIu64 ", but phase one asked for %" PRIu64, given,
                        needed);
    if (needed == 0)
        return ACLNN_SUCCESS;
    if (!workspace)
        return ACL_FAIL(ACLNN_ERR_PARAM_NULLPTR,
                        "workspace is NULL, but phase one asked for %" PRIu64 " bytes", needed);
    return acl_locate(workspace, needed, "workspace", place) ? ACLNN_SUCCESS
                                                             : ACLNN_ERR_PARAM_INVALID;
}

static aclnnStatus enqueue(planned *plan, scd_operand workspace, acl_stream *stream)
{
    for (int tries = 1; stream->failure == ACLNN_SUCCESS; tries++) {
        scd_client *client = acl_client_take();
        scd_status status = scd_execute(client, workspace, 0, plan->remote, stream->remote, NULL);
        int http = scd_last_reply(client)->http;
        bool again = http == 503 && tries < FULL_QUEUE_TRIES;
        aclnnStatus code = acl_client_return(client, again ? SCD_OK : status);
        if (!again) {
            stream->busy |= http < 400;
            return code;
        }
        if (!stream->busy)
            usleep(FULL_QUEUE_PAUSE_US);
        acl_stream_drain(stream);
    }
    return ACLNN_SUCCESS; /* skipped, like all that follows a failure */
}

static aclnnStatus launch(planned *plan, void *workspace, uint64_t size, aclrtStream handle)
{
    int64_t needed = (int64_t)scd_executor_describe(plan->remote)->workspace_size;
    acl_place place = {0};
    acl_stream *stream;
    aclnnStatus code = find_workspace(workspace, size, (uint64_t)needed, &place);
    if (code == ACLNN_SUCCESS)
        code = acl_stream_enter(handle, &stream);
    if (code != ACLNN_SUCCESS)
        return code;
    scd_operand view = scd_view(place.tensor, SC_UINT8, 1, &needed, NULL, (int64_t)place.offset);
    code = enqueue(plan, needed ? view : scd_none(), stream);
    acl_stream_leave(stream);
    return code;
}

aclnnStatus acl_launch(void *workspace, uint64_t workspace_size, aclOpExecutor *executor,
                       aclrtStream stream)
{
    planned *plan;
    aclnnStatus code = enter(executor, &plan);
    if (code != ACLNN_SUCCESS)
        return code;
    code = launch(plan, workspace, workspace_size, stream);
    plan->spent = code == ACLNN_SUCCESS && !plan->repeatable;
    leave(plan);
    return code;
}
