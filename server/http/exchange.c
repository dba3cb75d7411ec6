/*
 * The life of a request. `exchange_state` lists its states, and `step` makes every move between
 * them that is not a handler's choice of what comes next.
 *
 *   ADMITTING -> (MAKING_ROOM, in a pool) -> PREPARING
 *             -> RECEIVING -> RECEIVED -> CLAIMING -> RUNNING -> CONCLUDING -> FLUSHING
 *                 (HASHING)                 ^            |                     -> REPLYING
 *                                           +------------+-> OFFLOADING -> RUNNING, in a pool
 *                                                        +-> AWAITING -> COMPLETED, as RUNNING
 *                                                        +-> WAITING -> RUNNING
 *
 * A refusal in any state leads to CONCLUDING. These invariants hold:
 *
 * - One thread has the request at a time. That is the connection's I/O thread, unless the
 *   connection is paused: then it is whichever thread is going to resume it.
 * - The connection is paused while a pool, an operation or the table of keys refers to the
 *   request. The transport never finishes a paused request, even if its client has gone.
 * - Every reply is concluded exactly once, on the I/O thread, before any of it is sent. That is so
 *   even if the client has gone after its operation completed, since a repeat is due the reply.
 * - No reply is sent before the log is safe as far as the reply may show. That goes for reads,
 *   refusals and repeats too. If a standby stays away, the connection is closed in the end.
 */
#include "server/http/exchange.h"

#include "base/alloc.h"
#include "server/http/admission.h"
#include "server/http/body.h"
#include "server/http/clock.h"
#include "server/http/holding.h"
#include "server/http/idempotency.h"
#include "server/http/standing.h"
#include "server/http/trace.h"

#include <assert.h>

typedef enum exchange_state {
    ADMITTING,   /* the headers are in */
    MAKING_ROOM, /* for a large body, which may take long if readers keep the memory */
    PREPARING,   /* the route gets ready for the body */
    RECEIVING,   /* the body goes to request->feed */
    HASHING,     /* refused, but it may be a repeat: the body is only fingerprinted */
    RECEIVED,    /* the body is in */
    CLAIMING,    /* `next` runs, unless the idempotency key has been used */
    RUNNING,     /* `next` runs on this thread */
    OFFLOADING,  /* `next` runs in a pool */
    AWAITING,    /* an operation is under way on request->result */
    COMPLETED,   /* it is over, and `next` runs if it succeeded */
    WAITING,     /* `next` runs once request->waiter is due */
    CONCLUDING,  /* there is an answer or a fault */
    FLUSHING,    /* the reply is final, but shows changes that a crash could still take back */
    REPLYING,    /* the reply is final; what is left of the body is dropped */
} exchange_state;

enum { BATCH_SIZE = 256 << 10, URGENT_BATCH = 2 << 20, USUAL_INFLATION = 16 };

/* Until the token has been checked. No name has this prefix. */
static const st_rights no_rights = {.prefix = "/", .read_only = true, .owner = 1};

/* What a handler's step can ask for */

static bool continue_with(http_request *request, exchange_state state, request_step *next)
{
    request->state = state;
    request->next = next;
    return true;
}

bool request_offload(http_request *request, st_pool pool, request_step *next)
{
    request->pool = pool;
    return continue_with(request, OFFLOADING, next);
}

bool request_await(http_request *request, request_step *next)
{
    return continue_with(request, AWAITING, next);
}

bool request_wait(http_request *request, st_level level, uint64_t position, uint64_t deadline,
                  request_step *next)
{
    request->waiter = (st_waiter){level, position, .deadline = deadline};
    return continue_with(request, WAITING, next);
}

void request_leave(http_request *request)
{
    if (request->is_sending)
        request->service->sending--;
    if (request->admitted)
        request->service->admitted--;
    request->admitted = request->is_sending = false;
}

bool request_idempotent(http_request *request, const char *key, request_step *next)
{
    if (request->idempotency.has_key)
        return next(request);
    return idempotency_set_key(request, key) && continue_with(request, CLAIMING, next);
}

/* Passing the request between threads */

static void pause_connection(http_request *request)
{
    if (!request->paused)
        request->connection->pause(request->connection);
    request->paused = true;
}

/* The caller must not touch the request afterwards. */
static void resume_connection(void *context)
{
    http_request *request = context;
    assert(request->paused);
    request->paused = false;
    request->connection->resume(request->connection);
}

static http_request *request_of(sc_job *job)
{
    return (http_request *)((char *)job - offsetof(http_request, job));
}

/* The one place that gives a request to a pool. The caller must not touch it afterwards. */
static void submit(http_request *request, void (*run)(sc_job *job))
{
    pause_connection(request);
    request->job.run = run;
    st_state_submit(request->service->state, request->pool, &request->job);
}

/* The caller must not touch the request afterwards. */
static void await_log(http_request *request)
{
    pause_connection(request);
    request->waiter.wake = resume_connection;
    request->waiter.context = request;
    st_wal_await(request->service->redo->wal, &request->waiter);
}

/* The work of each state */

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

static void conclude(http_request *request)
{
    assert(!request->paused);
    if (!request->reply.status && !has_failed(request))
        wire_fault_set(&request->fault, WIRE_BUG, NULL, "the handler gave no reply");
    if (has_failed(request))
        write_refusal(request);
    idempotency_end(request);
    release_input(request);
    reply_header(&request->reply, "Scatterd-Instance", st_state_instance(request->service->state));
    trace_add_headers(request);
    /* The key has the uncompressed reply, since a repeat may accept another coding. */
    if (request->reply.status == 200 && request->route->flags & ROUTE_CODED) {
        reply_header(&request->reply, "Vary", "Accept-Encoding");
        coding_compress(&request->reply,
                        coding_negotiate(request_header(request, "Accept-Encoding")),
                        &request->output.allocator);
    }
}

static bool flush(http_request *request)
{
    if (holding_keeps_reply(request)) {
        if (request->may_wait)
            await_log(request);
        return false;
    }
    standing_add_headers(request);
    request->is_sending = request->admitted && request->caller.asks_follower;
    if (request->is_sending)
        request->service->sending++;
    request->state = REPLYING;
    return true;
}

static bool catch_up(http_request *request)
{
    if (holding_keeps_request(request))
        return continue_with(request, WAITING, catch_up);
    return !has_failed(request) && continue_with(request, RECEIVED, NULL);
}

/*
 * A repeat can fail where the first request did not, for lack of memory say, and must still get the
 * first reply. Only its whole body shows whether it is one.
 */
static exchange_state refuse_body(http_request *request)
{
    if (request->body.coding != CODING_IDENTITY || !idempotency_may_repeat(request))
        return CONCLUDING;
    release_input(request);
    return HASHING;
}

static exchange_state admit(http_request *request)
{
    if (has_failed(request) || !admission_check(request) || !idempotency_begin(request))
        return CONCLUDING;
    st_readers *readers = st_store_readers(st_state_store(request->service->state));
    uint64_t length = request->body.length;
    return length != WIRE_UNKNOWN_SIZE && st_readers_may_delay(readers, length) ? MAKING_ROOM
                                                                                : PREPARING;
}

static void make_room(sc_job *job)
{
    http_request *request = request_of(job);
    st_memory_make_room(request_memory(request), request->body.length);
    resume_connection(request);
}

static exchange_state prepare(http_request *request)
{
    request->feed = body_collect;
    bool ready = (!request->route->prepare || request->route->prepare(request)) &&
                 (request->feed != body_collect || body_reserve(request));
    return ready ? RECEIVING : refuse_body(request);
}

static exchange_state receive(http_request *request, const void *bytes, size_t size)
{
    if (!body_check_size(request, request->body.received))
        return CONCLUDING;
    if (request->body.coding == CODING_IDENTITY)
        idempotency_feed(request, bytes, size);
    if (request->state == HASHING)
        return HASHING;
    return request->feed(request, bytes, size) ? RECEIVING : refuse_body(request);
}

/* The fingerprint is of the inflated body, since gzip writes the time of day into each copy. */
static bool inflate_body(http_request *request)
{
    uint64_t start_ns = st_now();
    if (!body_inflate(request))
        return false;
    request->trace.decode_ns = st_now() - start_ns;
    idempotency_feed(request, body_bytes(request).at, body_bytes(request).size);
    return continue_with(request, CLAIMING, request->route->handle);
}

/* False while another request runs under the same key. This one is then resumed to claim again. */
static bool claim_key(http_request *request)
{
    switch (idempotency_claim(request)) {
    case ST_KEY_CLAIMED:
        request->state = has_failed(request) ? CONCLUDING : RUNNING;
        return true;
    case ST_KEY_RUNNING:
        pause_connection(request);
        idempotency_await(request, resume_connection);
        return false;
    case ST_KEY_KNOWN:
        request->fault.cause = WIRE_OK;
        break;
    case ST_KEY_REFUSED:
        break;
    }
    request->state = CONCLUDING;
    return true;
}

static void run_next(http_request *request)
{
    request->state = CONCLUDING; /* unless the step asks for more */
    if (request->next(request) && request->reply.status)
        request->fault.cause = WIRE_OK; /* it answered in spite of a failure */
}

/* The state machine */

static bool step(http_request *request);

static void run_in_pool(sc_job *job)
{
    http_request *request = request_of(job);
    request->trace.queue_ns += st_now() - request->trace.offloaded_ns;
    while (step(request))
        continue;
}

/*
 * Makes one move. False if this thread can make no more: the request waits for the transport, or
 * now belongs to another thread. A paused request that is stepped is in a pool.
 */
static bool step(http_request *request)
{
    switch ((exchange_state)request->state) {
    case MAKING_ROOM:
        request->state = PREPARING;
        request->pool = ST_POOL_CODEC;
        submit(request, make_room);
        return false;
    case PREPARING:
        request->state = prepare(request);
        return true;
    case RECEIVED:
        if (request->min_position > 0 && !has_failed(request))
            return continue_with(request, RUNNING, catch_up);
        if (request->body.coding == CODING_IDENTITY)
            return continue_with(request, CLAIMING, request->route->handle);
        return request_offload(request, st_pool_for_bytes(request->body.size * USUAL_INFLATION),
                               inflate_body);
    case CLAIMING:
        return claim_key(request);
    case RUNNING:
        run_next(request);
        return true;
    case OFFLOADING:
        request->state = RUNNING;
        request->trace.offloaded_ns = st_now();
        submit(request, run_in_pool);
        return false;
    case AWAITING:
        request->state = COMPLETED;
        if (!request->paused && st_result_ready(&request->result))
            return true;
        pause_connection(request);
        st_result_await(&request->result, resume_connection, request);
        return false;
    case COMPLETED:
        request->state = CONCLUDING;
        if (request->result.fault.cause == WIRE_OK)
            run_next(request);
        else
            request->fault = request->result.fault;
        assert(request->state == CONCLUDING);
        return true;
    case WAITING:
        if (holding_is_due(request))
            return continue_with(request, RUNNING, request->next);
        await_log(request);
        return false;
    case CONCLUDING:
        if (request->paused) {
            resume_connection(request);
            return false;
        }
        conclude(request);
        request->waiter = (st_waiter){0};
        request->state = FLUSHING;
        return true;
    case FLUSHING:
        return flush(request);
    case ADMITTING:
    case RECEIVING:
    case HASHING:
    case REPLYING:
        break;
    }
    return false;
}

/* What the transport calls */

/* Notes that the I/O thread serves this request, and whether it has lately served any other. */
static void note_traffic(http_request *request, uint64_t now_ns)
{
    static _Thread_local uintptr_t last_connection;
    static _Thread_local uint64_t last_ns, other_ns;
    if (last_connection != (uintptr_t)request->connection)
        other_ns = last_ns;
    last_connection = (uintptr_t)request->connection;
    last_ns = now_ns;
    request->alone = now_ns - other_ns > ST_SECOND / 10;
}

/* Steps on the I/O thread. False if the request waits, in which case it may be another thread's. */
static bool run_until_reply(http_request *request)
{
    assert(!request->paused);
    while (request->state != REPLYING)
        if (!step(request))
            return false;
    return true;
}

static bool is_receiving(const http_request *request)
{
    return request->state == RECEIVING || request->state == HASHING;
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
    note_traffic(request, request->started_ns);
    const sc_allocator *budget = st_memory_allocator(request_memory(request));
    st_arena_init(&request->scratch, request->scratch_block, ARENA_SIZE, budget);
    st_arena_init(&request->output, request->output_block, ARENA_SIZE, budget);
    request->target_text.allocator = &request->scratch.allocator;
    request->text.allocator = &request->output.allocator;
    request->headers.allocator = &request->scratch.allocator;
    request->headers.count = 0;
    request->caller.rights = no_rights;
    request->caller.asks_follower = false;
    request->caller.receipt = NULL;
    bool framed = connection->read_headers(connection, &request->headers, &request->fault) &&
                  admission_check_framing(request);
    trace_begin(request);
    return framed;
}

bool exchange_admit(http_request *request)
{
    if (request->state == ADMITTING)
        request->state = admit(request);
    bool pauses = request->state == MAKING_ROOM;
    run_until_reply(request);
    return !pauses;
}

void exchange_feed(http_request *request, const void *bytes, size_t size)
{
    note_traffic(request, st_now());
    request->body.received += size;
    if (is_receiving(request))
        request->state = receive(request, bytes, size);
    run_until_reply(request);
}

bool exchange_has_reply(const http_request *request)
{
    return request->state == REPLYING;
}

bool exchange_advance(http_request *request)
{
    if (is_receiving(request))
        request->state = RECEIVED;
    request->may_wait = true;
    return run_until_reply(request);
}

/* Makes the next piece of a slow reply, in a pool. */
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
    batch->made += batch->size;
    resume_connection(request);
}

int64_t exchange_pull(http_request *request, void *out, size_t capacity)
{
    const reply_source *source = &request->reply.source;
    note_traffic(request, st_now());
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
        !st_buffer_resize(request_memory(request), &batch->buffer,
                          source->is_urgent ? URGENT_BATCH : BATCH_SIZE, &ignored))
        return source->pull(source->context, out, capacity); /* slowly, but in full */
    request->pool = st_pool_for_bytes(batch->made);
    submit(request, fill_batch);
    return EXCHANGE_PAUSED;
}

void exchange_finish(http_request *request, bool delivered)
{
    assert(!request->paused);
    request->may_wait = false;
    if (request->state == COMPLETED)
        run_until_reply(request);
    trace_end(request, delivered);
    idempotency_end(request);
    release_input(request);
    reply_drop_body(&request->reply);
    wire_text_release(&request->text);
    wire_text_release(&request->target_text);
    wire_text_release(&request->written);
    headers_release(&request->headers);
    st_buffer_release(request_memory(request), &request->batch.buffer);
    st_result_release(&request->result);
    request_leave(request);
}
