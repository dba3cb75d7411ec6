/*
 * What the Open Inference Protocol, and Triton's extensions of it, tell about the server and its
 * models. Each operator is a model with the one version "1".
 */
#include "base/checked.h"
#include "base/dtype.h"
#include "server/api/call.h"
#include "server/api/common.h"
#include "server/api/routes.h"
#include "server/http/admission.h"

#include <inttypes.h>

enum { VERSION_SEGMENT = 4 }; /* in /v2/models/{op}/versions/{version} */

const sc_op *api_find_model(http_request *request)
{
    const sc_op *op = api_find_op(request, request->subject);
    const http_target *target = &request->target;
    if (!op || target->segment_count <= VERSION_SEGMENT)
        return op;
    const char *version = target->segments[VERSION_SEGMENT];
    if (strcmp(version, "1") == 0)
        return op;
    wire_fault_set(&request->fault, WIRE_NOT_FOUND, NULL, "%s has no version \"%s\", only \"1\"",
                   op->name, wire_shown(version).text);
    return NULL;
}

/* The server */

bool api_inference_about(http_request *request)
{
    wire_text_printf(&request->text,
                     "{\"name\":\"scatterd\",\"version\":\"%s\","
                     "\"extensions\":[\"binary_tensor_data\",\"parameters\","
                     "\"model_configuration\",\"statistics\"]}",
                     sc_version());
    return request_answer(request, 200);
}

bool api_inference_live(http_request *request)
{
    wire_text_add(&request->text, "{\"live\":true}");
    return request_answer(request, 200);
}

bool api_inference_ready(http_request *request)
{
    wire_text_add(&request->text, "{\"ready\":true}");
    return admission_check_ready(request) && request_answer(request, 200);
}

/* Every model is ready, so the body's one field, "ready", makes no difference. */
bool api_model_index(http_request *request)
{
    if (!api_check_ignored_fields(request, (const char *[]){"ready"}, 1))
        return false;
    const sc_runtime *runtime = st_state_runtime(request->service->state);
    wire_text_add(&request->text, "[");
    for (size_t i = 0; sc_op_at(runtime, i); i++)
        wire_text_printf(&request->text,
                         "%s{\"name\":\"%s\",\"version\":\"1\",\"state\":\"READY\"}", i ? "," : "",
                         sc_op_at(runtime, i)->name);
    wire_text_add(&request->text, "]");
    return request_answer(request, 200);
}

/* Metadata and configuration */

bool api_model_ready(http_request *request)
{
    const sc_op *op = api_find_model(request);
    if (!op)
        return false;
    wire_text_printf(&request->text, "{\"name\":\"%s\",\"ready\":true}", op->name);
    return request_answer(request, 200);
}

/* The protocol has room for only one datatype of a tensor. */
static sc_dtype usual_dtype(uint32_t dtypes)
{
    return dtypes & SC_DTYPE_BIT(SC_FLOAT32) ? SC_FLOAT32
           : dtypes & SC_DTYPE_BIT(SC_INT64) ? SC_INT64
                                             : (sc_dtype)__builtin_ctz(dtypes);
}

typedef void tensor_writer(wire_text *text, const sc_port *port);

static void write_metadata_tensor(wire_text *text, const sc_port *port)
{
    uint32_t dtypes = port->dtypes;
    wire_text_printf(text,
                     "{\"name\":\"%s\",\"datatype\":\"%s\",\"shape\":[-1],"
                     "\"parameters\":{\"datatypes\":\"",
                     port->name, sc_dtypes[usual_dtype(dtypes)].inference);
    for (uint32_t rest = dtypes; rest; rest &= rest - 1)
        wire_text_printf(text, "%s%s", rest == dtypes ? "" : ",",
                         sc_dtypes[__builtin_ctz(rest)].inference);
    wire_text_add(text, "\"}}");
}

/* Tools parse a configuration as Triton's protobuf message, which has no room for our datatypes. */
static void write_config_tensor(wire_text *text, const sc_port *port)
{
    uint32_t known = port->dtypes &
                     ~(SC_FLOAT8_DTYPES | SC_DTYPE_BIT(SC_COMPLEX64) | SC_DTYPE_BIT(SC_COMPLEX128));
    wire_text_printf(text, "{\"name\":\"%s\",\"data_type\":\"TYPE_%s\",\"dims\":[-1]%s}",
                     port->name, known ? sc_dtypes[usual_dtype(known)].inference : "INVALID",
                     port->flags & SC_PORT_OPTIONAL ? ",\"optional\":true" : "");
}

/* An attribute that is a list counts as an input, since a parameter cannot be a list. */
static void write_inputs(wire_text *text, const sc_op *op, tensor_writer *write_tensor)
{
    for (size_t i = 0; i < op->input_count; i++) {
        wire_text_add(text, i ? "," : "");
        write_tensor(text, &op->inputs[i]);
    }
    for (size_t i = 0; i < op->attr_count; i++) {
        if (op->attrs[i].kind == SC_VALUE_INTS) {
            wire_text_add(text, ",");
            write_tensor(text, &(sc_port){op->attrs[i].name, SC_INDEX_DTYPES, 0});
        }
    }
}

bool api_model_get(http_request *request)
{
    const sc_op *op = api_find_model(request);
    if (!op)
        return false;
    wire_text *text = &request->text;
    wire_text_printf(text,
                     "{\"name\":\"%s\",\"versions\":[\"1\"],\"platform\":\"scatterd\",\"inputs\":[",
                     op->name);
    write_inputs(text, op, write_metadata_tensor);
    wire_text_add(text, "],\"outputs\":[");
    write_metadata_tensor(text, &(sc_port){"out", op->output.dtypes, 0});
    wire_text_add(text, "]}");
    return request_answer(request, 200);
}

bool api_model_config(http_request *request)
{
    const sc_op *op = api_find_model(request);
    if (!op)
        return false;
    wire_text *text = &request->text;
    wire_text_printf(text,
                     "{\"name\":\"%s\",\"platform\":\"scatterd\",\"backend\":\"scatterd\","
                     "\"version_policy\":{\"latest\":{\"num_versions\":1}},\"max_batch_size\":0,"
                     "\"input\":[",
                     op->name);
    write_inputs(text, op, write_config_tensor);
    wire_text_add(text, "],\"output\":[");
    write_config_tensor(text, &(sc_port){"out", op->output.dtypes, 0});
    wire_text_add(text, "]}");
    return request_answer(request, 200);
}

/* Statistics */

static void write_stats(wire_text *text, const sc_op *op, metrics_op_totals totals)
{
    uint64_t count = totals.succeeded;
    const struct {
        const char *name;
        uint64_t count, ns;
    } durations[] = {
        {"success", count, totals.succeeded_ns},
        {"fail", totals.failed, totals.failed_ns},
        {"queue", count, totals.queue_ns},
        {"compute_input", count, totals.decode_ns},
        {"compute_infer", count, totals.kernel_ns},
        {"compute_output", count, 0}, /* a reply is encoded as it is sent, and is not timed apart */
        {"cache_hit", 0, 0},
        {"cache_miss", 0, 0},
    };
    wire_text_printf(text,
                     "{\"name\":\"%s\",\"version\":\"1\",\"last_inference\":%" PRIu64
                     ",\"inference_count\":%" PRIu64 ",\"execution_count\":%" PRIu64
                     ",\"inference_stats\":",
                     op->name, totals.last_unix_ms, count, count);
    for (size_t i = 0; i < SC_COUNT_OF(durations); i++)
        wire_text_printf(text, "%s\"%s\":{\"count\":%" PRIu64 ",\"ns\":%" PRIu64 "}", i ? "," : "{",
                         durations[i].name, durations[i].count, durations[i].ns);
    wire_text_add(text, "},\"batch_stats\":[],\"memory_usage\":[]}");
}

/* Of the model that the path names, or of all. */
bool api_model_stats(http_request *request)
{
    const sc_op *only = request->subject ? api_find_model(request) : NULL;
    if (request->subject && !only)
        return false;
    const http_service *service = request->service;
    const sc_op *op;
    wire_text_add(&request->text, "{\"model_stats\":[");
    for (size_t i = 0; (op = sc_op_at(st_state_runtime(service->state), i)); i++) {
        wire_text_add(&request->text, i > 0 && !only ? "," : "");
        if (!only || op == only)
            write_stats(&request->text, op, metrics_op_totals_at(service->metrics, i));
    }
    wire_text_add(&request->text, "]}");
    return request_answer(request, 200);
}
