#include "server/http/trace.h"

#include "base/checked.h"
#include "server/http/clock.h"

#include <inttypes.h>

enum { INSTANCE_DIGITS = 8, NUMBER_MAX = 24, PATH_SHOWN = 1024 };

/* These run for every request, where printf would show. Each returns the end of its text. */

static char *put_decimal(char *out, uint64_t number, int least_digits)
{
    char digits[NUMBER_MAX];
    int count = 0;
    for (; number > 0 || count < least_digits; number /= 10)
        digits[count++] = (char)('0' + number % 10);
    while (count > 0)
        *out++ = digits[--count];
    *out = '\0';
    return out;
}

static char *put_milliseconds(char *out, uint64_t nanoseconds)
{
    uint64_t microseconds = (nanoseconds + 500) / 1000;
    out = put_decimal(out, microseconds / 1000, 1);
    *out++ = '.';
    return put_decimal(out, microseconds % 1000, 3);
}

static void choose_id(http_request *request)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "-_.:/+=@";
    char *id = request->caller.request_id;
    const char *given = request_header(request, "X-Request-Id");
    size_t length = given ? strspn(given, plain) : 0;
    if (length > 0 && length < sizeof request->caller.request_id && given[length] == '\0') {
        memcpy(id, given, length + 1);
        return;
    }
    http_service *service = request->service;
    memcpy(id, st_state_instance(service->state), INSTANCE_DIGITS);
    id[INSTANCE_DIGITS] = '-';
    put_decimal(id + INSTANCE_DIGITS + 1,
                atomic_fetch_add_explicit(&service->ids_made, 1, memory_order_relaxed) + 1, 1);
}

static bool logs_requests(const http_service *service)
{
    return service->options->log_requests || service->log.level >= LOG_DEBUG;
}

void trace_begin(http_request *request)
{
    const http_service *service = request->service;
    st_caller *caller = &request->caller;
    choose_id(request);
    memcpy(caller->address, request->connection->address, sizeof caller->address);
    caller->log = service->log.level >= LOG_INFO ? &service->log : NULL;
    caller->written = logs_requests(service) ? &request->written : NULL;
    request->written.allocator = st_memory_allocator(request_memory(request));
}

/* What the server spent on the request, with what the state spent on its operation. */
static st_timing timing_of(const http_request *request)
{
    st_timing timing = request->result.timing;
    timing.decode += request->trace.decode_ns;
    timing.queue += request->trace.queue_ns;
    return timing;
}

void trace_add_headers(http_request *request)
{
    reply_header(&request->reply, "X-Request-Id", request->caller.request_id);
    if (!request->trace.is_call)
        return;
    st_timing timing = timing_of(request);
    char value[3 * (sizeof ", kernel;dur=" + NUMBER_MAX)];
    char *at = put_milliseconds(stpcpy(value, "decode;dur="), timing.decode);
    at = put_milliseconds(stpcpy(at, ", queue;dur="), timing.queue);
    put_milliseconds(stpcpy(at, ", kernel;dur="), timing.kernel);
    reply_header(&request->reply, "Server-Timing", value);
}

/* A line for each item of a batch. `wrote` is NULL, or their lists one after another. */
static void log_items(const http_request *request, const char *wrote)
{
    for (size_t i = 0; i < request->result.item_count; i++) {
        const st_result *item = &request->result.items[i];
        const sc_op *op = item->executor.op;
        char position[NUMBER_MAX], kernel[NUMBER_MAX];
        put_decimal(position, i, 1);
        put_milliseconds(kernel, item->timing.kernel);
        const log_field fields[] = {
            {"id", .text = request->caller.request_id},
            {"call", .literal = position},
            {"op", .text = op ? op->name : NULL},
            {"kernel_ms", .literal = op ? kernel : NULL},
            {"wrote", .literal = wrote},
        };
        log_record(&request->service->log, LOG_INFO, "item", fields, SC_COUNT_OF(fields));
        wrote = wrote ? wrote + strlen(wrote) + 1 : NULL;
    }
}

static void log_request(const http_request *request, const metrics_sample *sample, bool delivered)
{
    char status[NUMBER_MAX], received[NUMBER_MAX], total[NUMBER_MAX];
    char decode[NUMBER_MAX], queue[NUMBER_MAX], kernel[NUMBER_MAX];
    put_decimal(status, sample->status, 1);
    put_decimal(received, sample->received, 1);
    put_milliseconds(total, sample->duration_ns);
    put_milliseconds(decode, sample->decode_ns);
    put_milliseconds(queue, sample->queue_ns);
    put_milliseconds(kernel, sample->kernel_ns);

    /* One who is not let in may have put a token in the query. */
    char path[PATH_SHOWN];
    bool hides_query = sample->status == 401;
    if (hides_query)
        snprintf(path, sizeof path, "%.*s", (int)strcspn(request->uri, "?"), request->uri);

    bool has_written = !request->written.failed && request->result.fault.cause == WIRE_OK;
    const char *wrote = has_written ? request->written.at : NULL;
    bool is_call = request->trace.is_call;
    const st_caller *caller = &request->caller;
    const log_field fields[] = {
        {"id", .text = caller->request_id},
        {"method", .text = request->method},
        {"path", .text = hides_query ? path : request->uri},
        {"status", .literal = status},
        {"received", .literal = received},
        {"ms", .literal = total},
        {"op", .text = sample->op ? sample->op->name : NULL},
        {"decode_ms", .literal = is_call ? decode : NULL},
        {"queue_ms", .literal = is_call ? queue : NULL},
        {"kernel_ms", .literal = is_call ? kernel : NULL},
        {"token", .text = caller->rights.name[0] ? caller->rights.name : NULL},
        {"client", .text = caller->address},
        {"wrote", .literal = request->result.items ? NULL : wrote},
        {"delivered", .literal = delivered ? NULL : "false"},
        {"error", .text = request->fault.cause != WIRE_OK ? request->fault.message : NULL},
    };
    log_record(&request->service->log, LOG_INFO, "request", fields, SC_COUNT_OF(fields));
    log_items(request, wrote);
}

/* Each took as long as the request, but has its own time in the kernel and a share of decoding. */
static void count_items(const http_request *request, metrics_sample sample)
{
    const st_result *batch = &request->result;
    sample.decode_ns /= batch->item_count;
    for (const st_result *item = batch->items; item < batch->items + batch->item_count; item++) {
        sample.op = item->executor.op;
        sample.kernel_ns = item->timing.kernel;
        metrics_count_call(request->service->metrics, &sample);
    }
}

void trace_end(const http_request *request, bool delivered)
{
    const http_service *service = request->service;
    const request_trace *trace = &request->trace;
    st_timing timing = timing_of(request);
    metrics_sample sample = {
        .route = request->route,
        .op = !trace->runs ? NULL
              : trace->op  ? trace->op
                           : request->result.executor.op,
        .status = request->reply.status,
        .duration_ns = st_now() - request->started_ns,
        .decode_ns = timing.decode,
        .queue_ns = timing.queue,
        .kernel_ns = timing.kernel,
        .received = request->body.received,
    };
    metrics_count(service->metrics, &sample);
    if (request->result.item_count > 0)
        count_items(request, sample);
    if (logs_requests(service))
        log_request(request, &sample, delivered);
}
