/* A request and its reply, as handlers see them. exchange.h says how a handler is run. */
#ifndef SERVER_HTTP_REQUEST_H
#define SERVER_HTTP_REQUEST_H

#include "proto/json/error.h"
#include "server/commands/result.h"
#include "server/http/coding.h"
#include "server/http/headers.h"
#include "server/http/route.h"
#include "server/http/service.h"
#include "server/memory/arena.h"

/* A small request fits in these, so it is served even when the budget is spent. */
enum { ARENA_SIZE = 32 << 10 };

/* What the transport does for a request. It is the first member of the transport's own struct. */
typedef struct http_connection http_connection;
struct http_connection {
    /* Gives each line of the request's head to headers_add, and checks what only it can tell. */
    bool (*read_headers)(http_connection *self, http_headers *headers, wire_fault *fault);
    /* Only from its I/O thread. Until it is resumed it is not read, written, timed out or closed.
     */
    void (*pause)(http_connection *self);
    /* From any thread, which must then leave the connection and its request alone. */
    void (*resume)(http_connection *self);
    /* Whether the client has hung up, which nothing else notices while it is paused. */
    bool (*has_gone)(http_connection *self);
    char address[sizeof((st_caller *)0)->address]; /* the client's */
    bool surplus;                                  /* it is past --max-connections */
};

/* Takes the next piece of the body. */
typedef bool request_feed_fn(http_request *request, const void *bytes, size_t size);

/* Whether the request changed anything, which decides what a repeat under its key is given. */
typedef enum request_effect {
    EFFECT_ON_SUCCESS, /* a repeat gets this reply if it is a success, and otherwise runs again */
    EFFECT_NONE,       /* likewise, but it also runs again if the reply was too large to keep */
    EFFECT_ALWAYS      /* a repeat gets this reply even if it is a failure, other than 503 */
} request_effect;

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

/* For idempotency.h. */
typedef struct request_idempotency {
    bool has_key;
    st_key_id id;
    struct XXH3_state_s *fingerprint;
    st_key_waiter waiter;
} request_idempotency;

/* Output that a pool has made and the socket has not yet taken. */
typedef struct request_batch {
    st_buffer buffer;
    size_t size;
    size_t sent;
    uint64_t made; /* by all batches so far */
    bool last;
    bool failed;
} request_batch;

/* What trace.h reports, apart from what is in request->result. */
typedef struct request_trace {
    bool is_call;    /* of an operator, in either phase */
    bool runs;       /* it got as far as phase two */
    const sc_op *op; /* NULL for an executor's */
    uint64_t decode_ns;
    uint64_t queue_ns;
    uint64_t offloaded_ns; /* when a step was last handed to a pool */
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
    request_trace trace;
    wire_fault fault;

    request_effect effect;
    bool alone;     /* its I/O thread has lately served no other connection */
    wire_text text; /* where a handler writes its reply's body */
    http_reply reply;

    /* Private. */
    wire_text target_text;
    wire_text written; /* see st_caller */
    void (*release_work)(http_request *request);
    int state;    /* an exchange_state */
    st_pool pool; /* where `job` runs */
    request_step *next;
    sc_job job;
    request_idempotency idempotency;
    request_batch batch;
    st_waiter waiter;
    uint64_t store;        /* the id that it asked for, or 0 */
    uint64_t min_position; /* that it has yet to wait for */
    uint64_t waiting_since;
    bool is_dropped; /* its outcome is in doubt, so it gets no reply */
    bool admitted;
    bool is_sending; /* see http_service */
    bool paused;
    bool may_wait; /* for the log; until the body has ended, the transport cannot pause */

    /* From here on nothing is cleared between requests. */
    st_arena scratch; /* for decoding; released before the reply is sent */
    st_arena output;  /* for the reply, so that decoding cannot use up its room */
    _Alignas(max_align_t) char scratch_block[ARENA_SIZE], output_block[ARENA_SIZE];
    http_headers headers;
    st_caller caller; /* for commands */
    st_receipt receipt;
    char error[WIRE_ERROR_MAX];
};

/* NULL if it is absent. Valid until the request is finished. headers.c lists the headers. */
const char *request_header(const http_request *request, const char *name);
const char *request_parameter(const http_request *request, const char *name);

st_memory *request_memory(const http_request *request);

/*
 * Sets request->work to `size` zero bytes, and returns it; on failure NULL, with the fault set.
 * `release`, unless NULL, is called before the reply is sent, however the request ends.
 */
void *request_attach(http_request *request, size_t size, void (*release)(http_request *request));

/* Answers with the JSON in request->text, or with no body if that is empty. */
bool request_answer(http_request *request, unsigned status);

/* When memory is short: answers with the route's summary, or refuses if nothing changed. */
bool request_answer_summary(http_request *request);

#endif
