/*
 * A request, as handlers see it.
 *
 * A handler is a chain of steps. A step ends in one of three ways:
 *
 *   return request_answer(request, 200);             the reply is made
 *   return WIRE_FAIL(&request->fault, ...);          the request is refused
 *   return request_await(request, next);             or request_offload, or request_idempotent
 *
 * Steps run on the connection's I/O thread unless offloaded, and must not block or take long there.
 * Only one thread has a request at any time.
 */
#ifndef SERVER_HTTP_REQUEST_H
#define SERVER_HTTP_REQUEST_H

#include "proto/json/error.h"
#include "server/commands/result.h"
#include "server/http/arena.h"
#include "server/http/coding.h"
#include "server/http/route.h"
#include "server/http/service.h"

/* What the transport does for a request. It is the first member of the transport's own struct. */
typedef struct http_connection http_connection;
struct http_connection {
    /* The value of the header's line number `line`, from 0, or NULL if it has no such line. */
    const char *(*header)(http_connection *self, const char *name, size_t line);
    /* Only from its I/O thread. Until it is resumed it is not read, written, timed out or closed.
     */
    void (*pause)(http_connection *self);
    /* From any thread, which must then leave the connection and its request alone. */
    void (*resume)(http_connection *self);
    bool surplus; /* it is past --max-connections */
};

/* Takes the next piece of the body. */
typedef bool request_feed_fn(http_request *request, const void *bytes, size_t size);

/* Whether a repeat under the same idempotency key is given this answer. */
typedef enum request_effect {
    EFFECT_ON_SUCCESS,
    EFFECT_NONE,  /* it changed nothing, so it is run again if the answer was too large to keep */
    EFFECT_ALWAYS /* even as a failure, other than 503, it changed something */
} request_effect;

typedef enum request_wait { WAIT_NOTHING, WAIT_WORKER, WAIT_RESULT, WAIT_KEY } request_wait;

/* The body, if it was collected. */
typedef struct request_body {
    uint64_t length; /* as declared, or WIRE_UNKNOWN_SIZE */
    uint64_t limit;
    uint64_t received;
    http_coding coding; /* as sent; handlers see it inflated */
    char *bytes;
    size_t size;
    size_t capacity;
    st_buffer buffer; /* holds the bytes, unless they fit the arena */
} request_body;

/* The state of request_idempotent. */
typedef struct request_key {
    bool given;
    bool claimed;
    replay_id id;
    struct XXH3_state_s *fingerprint;
    request_step *guarded;
    replay_waiter waiter;
} request_key;

/* Output that a worker has made and the socket has not yet taken. */
typedef struct request_batch {
    st_buffer buffer;
    size_t size;
    size_t sent;
    bool last;
    bool failed;
} request_batch;

/* For trace.h, beyond what request->result tells. */
typedef struct request_trace {
    bool is_call;    /* of an operator, in either phase */
    bool runs;       /* it got as far as phase two */
    const sc_op *op; /* NULL for an executor's */
    uint64_t decode_ns;
    uint64_t queue_ns;
    uint64_t offloaded_ns; /* when a step was last handed to the workers */
} request_trace;

struct http_request {
    http_service *service;
    http_connection *connection;
    const char *method;
    const char *uri; /* as sent */
    uint64_t started_ns;
    http_target target;
    const http_route *route; /* NULL if none matched */
    const char *subject;     /* the path's {name} or {id} */

    request_feed_fn *feed; /* body_collect, unless the route's `prepare` sets another */
    request_body body;

    void *work; /* the handler's own: see request_attach */
    st_result result;
    wire_fault fault;
    request_trace trace;

    request_effect effect;
    wire_text text; /* where a handler writes its reply's body */
    http_reply reply;

    /* Private. */
    wire_text target_text;
    void (*release_work)(http_request *request);
    request_step *next;
    request_wait wait;
    sc_job job;
    request_key key;
    request_batch batch;
    bool admitted;
    bool body_done;
    bool concluded;

    /* From here on nothing is cleared between requests. */
    http_arena scratch; /* for decoding; released before the reply is sent */
    http_arena output;  /* for the reply, which thus has room whatever decoding took */
    char id[129];
    char error[WIRE_ERROR_MAX];
    char summary[REPLY_SUMMARY_MAX];
};

/* NULL if it is absent. Valid until the request is finished. */
const char *request_header(const http_request *request, const char *name);
const char *request_parameter(const http_request *request, const char *name);

st_memory *request_memory(const http_request *request);

/*
 * Sets request->work to `size` zero bytes, and returns it; on failure NULL, with the fault set.
 * `release`, unless NULL, is called before the reply is sent, however the request ends.
 */
void *request_attach(http_request *request, size_t size, void (*release)(http_request *request));

/* Runs `step` on a worker. */
bool request_offload(http_request *request, request_step *step);

/*
 * For the operation just started on request->result: runs `step` if it succeeds, and otherwise
 * refuses the request with its fault. `step` runs even if the client has gone, and may not wait.
 */
bool request_await(http_request *request, request_step *step);

/*
 * Runs `step` unless `key` has been seen, in which case the first answer is given. A key in the
 * Idempotency-Key header needs no such call, and goes before this one. Needs ROUTE_BODY_KEY.
 */
bool request_idempotent(http_request *request, const char *key, request_step *step);

/* Answers with the JSON in request->text, or with no body if that is empty. */
bool request_answer(http_request *request, unsigned status);

/* Answers with the summary reply, or where nothing changed refuses, for lack of memory. */
bool request_answer_summary(http_request *request, unsigned status);

/* Makes a copy of request->text the summary reply, and empties it. */
void request_keep_summary(http_request *request);

#endif
