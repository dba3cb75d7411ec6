/* Phase two, and the executors that wait for it. */
#include "server/api/call.h"
#include "server/api/common.h"
#include "server/api/routes.h"
#include "server/commands/executor.h"
#include "server/http/body.h"

static bool execute(http_request *request)
{
    api_call *call = request->work;
    return fields_read(&call->fields, PHASE_TWO, &request->fault) &&
           call_execute(request, call_answer);
}

bool api_executor_run(http_request *request)
{
    if (!call_attach(request, NULL))
        return false;
    return body_is_blank(request) ? call_execute(request, call_answer)
                                  : call_parse(request, WIRE_DOCUMENT_CALL, execute);
}

bool api_executor_get(http_request *request)
{
    st_executor_info info;
    return st_executor_describe(request->service->state, &request->caller, request->subject, &info,
                                &request->fault) &&
           api_answer_executor(request, 200, &info);
}

bool api_executor_delete(http_request *request)
{
    return st_executor_delete(request->service->state, &request->caller, request->subject,
                              &request->fault) &&
           api_answer_nothing(request);
}
