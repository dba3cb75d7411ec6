#include "server/http/exchange.h"

#include "base/alloc.h"
#include "server/http/admission.h"
#include "server/http/body.h"
#include "server/http/clock.h"
#include "server/http/idempotency.h"
#include "server/http/trace.h"

enum { BATCH_SIZE = 256 << 10 };

static bool has_failed(const http_request *request)
{
    return request->fault.cause != WIRE_OK;
}

static void release_input(http_request *request)
{
    if (request->release_work)
        request->release_work(request);
    sc_release(&request->scratch.allocator, request->work);
    request->release_work = NULL;
    request->work = NULL;
    body_release(request);
}

static void write_refusal(http_request *request)
{
    http_reply *reply = &request->reply;
    wire_cause cause = request->fault.cause;
    reply_drop_body(reply);
    reply->status = wire_cause_http(cause);
    reply->media_type = MEDIA_JSON;
    reply->body = (wire_span){request->error, wire_error_write(&request->fault, request->error)};
    if (cause == WIRE_UNAVAILABLE)
        reply_header(reply, "Retry-After", "1");
    if (cause == WIRE_UNAUTHORIZED)
        reply_header(reply, "WWW-Authenticate", "Bearer");
    if (cause == WIRE_BUG)
        log_line(&request->service->log, LOG_ERROR, "%s %s: %s", request->method, request->uri,
                 request->fault.message);
}

/* Every reply passes through here, just before it is sent. */
static void conclude(http_request *request)
{
    if (!request->reply.status && !has_failed(request))
        wire_fault_set(&request->fault, WIRE_BUG, NULL, "the handler gave no reply");
    if (has_failed(request))
        write_refusal(request);
    idempotency_end(request);
    release_input(request);
    reply_header(&request->reply, "Scatterd-Instance", st_state_instance(request->service->state));
    trace_add_headers(request);
    /* After the reply was remembered, since a repeat may accept another coding. */
    if (request->reply.status == 200 && request->route->flags & ROUTE_CODED)
        coding_compress(&request->reply,
                        coding_negotiate(request_header(request, "Accept-Encoding")),
                        &request->output.allocator);
    request->concluded = true;
}

/* A repeat may fail where the first did not, as for memory, and is still due the first answer. */
static void refuse_unless_repeat(http_request *request)
{
    if (request->body.coding == CODING_IDENTITY && idempotency_may_repeat(request))
        release_input(request);
    else
        conclude(request);
}

static bool prepare(http_request *request)
{
    request->feed = body_collect;
    if (request->route->prepare && !request->route->prepare(request))
        return false;
    return request->feed != body_collect || body_reserve(request);
}

bool exchange_begin(http_request *request, http_service *service, http_connection *connection,
                    const char *method, const char *uri)
{
    memset(request, 0, offsetof(http_request, scratch));
    request->service = service;
    request->connection = connection;
    request->method = method;
    request->uri = uri;
    request->started_ns = st_now();
    const sc_allocator *budget = st_memory_allocator(request_memory(request));
    arena_init(&request->scratch, budget);
    arena_init(&request->output, budget);
    request->target_text.allocator = &request->scratch.allocator;
    request->text.allocator = &request->output.allocator;
    trace_begin(request);

    bool framed = admission_check_framing(request);
    if (!framed || !admission_check(request) || !idempotency_begin(request))
        conclude(request);
    else if (!prepare(request))
        refuse_unless_repeat(request);
    return framed;
}

void exchange_feed(http_request *request, const void *bytes, size_t size)
{
    request->body.received += size;
    if (request->concluded)
        return;
    if (!body_check_size(request, request->body.received)) {
        conclude(request);
        return;
    }
    if (request->body.coding == CODING_IDENTITY)
        idempotency_feed(request, bytes, size);
    if (!has_failed(request) && !request->feed(request, bytes, size))
        refuse_unless_repeat(request);
}

bool exchange_has_reply(const http_request *request)
{
    return request->concluded;
}

/* Steps */

static bool handle(http_request *request)
{
    return !has_failed(request) && request->route->handle(request);
}

/* A repeat is known by its inflated body, since gzip writes the time of day into each copy. */
static bool start_inflated(http_request *request)
{
    uint64_t start_ns = st_now();
    if (!body_inflate(request))
        return false;
    request->trace.decode_ns = st_now() - start_ns;
    idempotency_feed(request, body_bytes(request).at, body_bytes(request).size);
    return idempotency_guard(request, handle);
}

static bool start(http_request *request)
{
    return request->body.coding == CODING_IDENTITY ? idempotency_guard(request, handle)
                                                   : request_offload(request, start_inflated);
}

static void run_step(http_request *request)
{
    request_step *step = request->next;
    bool awaited = request->wait == WAIT_RESULT;
    request->next = NULL;
    request->wait = WAIT_NOTHING;
    if (awaited && request->result.fault.cause != WIRE_OK)
        request->fault = request->result.fault;
    else if (step(request) && request->reply.status)
        request->fault.cause = WIRE_OK;
}

static void resume(void *context)
{
    http_request *request = context;
    request->connection->resume(request->connection);
}

static http_request *request_of(sc_job *job)
{
    return (http_request *)((char *)job - offsetof(http_request, job));
}

static void submit(http_request *request, void (*run)(sc_job *job))
{
    request->job.run = run;
    sc_runtime_submit(st_state_runtime(request->service->state), &request->job);
}

/*
 * The link stays paused while an operation is under way: only then can the request not be finished
 * under it by a client that hangs up.
 */
static void run_on_worker(sc_job *job)
{
    http_request *request = request_of(job);
    request->trace.queue_ns += st_now() - request->trace.offloaded_ns;
    do
        run_step(request);
    while (request->wait == WAIT_WORKER);
    if (request->wait == WAIT_RESULT)
        st_result_await(&request->result, resume, request);
    else
        resume(request);
}

/* Pauses the link if the next step cannot run here and now. The request is then another's. */
static bool hand_over(http_request *request)
{
    request_wait wait = request->wait;
    if (wait == WAIT_NOTHING || (wait == WAIT_RESULT && st_result_ready(&request->result)))
        return false;
    request->connection->pause(request->connection);
    if (wait == WAIT_WORKER) {
        request->trace.offloaded_ns = st_now();
        submit(request, run_on_worker);
    } else if (wait == WAIT_RESULT) {
        st_result_await(&request->result, resume, request);
    } else {
        request->wait = WAIT_NOTHING;
        request->key.waiter = (replay_waiter){.wake = resume, .context = request};
        replay_cache_await(request->service->replays, request->key.id, &request->key.waiter);
    }
    return true;
}

bool exchange_advance(http_request *request)
{
    if (request->concluded)
        return true;
    if (!request->body_done)
        request->next = start;
    request->body_done = true;
    while (request->next) {
        if (hand_over(request))
            return false;
        run_step(request);
    }
    conclude(request);
    return true;
}

/* The reply's body */

static void fill_batch(sc_job *job)
{
    http_request *request = request_of(job);
    const reply_source *source = &request->reply.source;
    request_batch *batch = &request->batch;
    int64_t size = source->pull(source->context, batch->buffer.data, batch->buffer.size);
    batch->failed = size < 0;
    batch->last = size < (int64_t)batch->buffer.size;
    batch->size = batch->failed ? 0 : (size_t)size;
    batch->sent = 0;
    resume(request);
}

int64_t exchange_pull(http_request *request, void *out, size_t capacity)
{
    const reply_source *source = &request->reply.source;
    if (!source->slow)
        return source->pull(source->context, out, capacity);

    request_batch *batch = &request->batch;
    if (batch->sent < batch->size) {
        size_t size = batch->size - batch->sent < capacity ? batch->size - batch->sent : capacity;
        memcpy(out, (char *)batch->buffer.data + batch->sent, size);
        batch->sent += size;
        return (int64_t)size;
    }
    if (batch->last)
        return batch->failed ? EXCHANGE_CUT : 0;
    wire_fault ignored;
    if (!batch->buffer.data &&
        !st_buffer_resize(request_memory(request), &batch->buffer, BATCH_SIZE, &ignored))
        return source->pull(source->context, out, capacity); /* better late than cut */
    request->connection->pause(request->connection);
    submit(request, fill_batch);
    return EXCHANGE_PAUSED;
}

void exchange_finish(http_request *request, bool delivered)
{
    /* The client left while its operation ran. A repeat will want the answer. */
    if (request->wait == WAIT_RESULT) {
        run_step(request);
        conclude(request);
    }
    trace_end(request, delivered);
    idempotency_end(request);
    release_input(request);
    reply_drop_body(&request->reply);
    wire_text_release(&request->text);
    wire_text_release(&request->target_text);
    st_buffer_release(request_memory(request), &request->batch.buffer);
    st_result_release(&request->result);
    if (request->admitted)
        request->service->admitted--;
}
