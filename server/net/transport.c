/*
 * Connects libmicrohttpd's callbacks to exchange.h, and gives each connection its deadline. The
 * library's I/O threads make every callback, and each connection stays with one of them.
 *
 * Each work-around for a fault of the library names the versions in which that fault was seen.
 * Versions 0.9.75, 0.9.77, 1.0.1 and 1.0.10 were tried.
 */
#include "server/net/transport.h"

#include "base/checked.h"
#include "server/common/file.h"
#include "server/http/clock.h"
#include "server/http/exchange.h"
#include "server/net/listener.h"
#include "server/net/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Holds the headers. Uploads arrive in halves of it, and it is zeroed after each request. */
    CONNECTION_MEMORY = 64 << 10,
    SEND_BLOCK = 256 << 10,
    URGENT_BLOCK = 2 << 20,
    EVENT_BATCH = 128, /* the most events that the library takes from epoll at a time */

    /* The body of a refused request is read and dropped: many clients send it all before they read.
     */
    MOST_DISCARDED = 64 << 20,
    REFUSAL_PATIENCE_MS = 700, /* after which the refusal is sent without waiting for the end */
    LINGER_MS = 1000,          /* for a client to read it, if the body is too long to drop */
    SURPLUS_TIMEOUT_MS = 1000,
};

struct http_transport {
    http_service *service;
    struct MHD_Daemon *daemon;
    watchdog watchdog;
    wire_text certificate, key;
    atomic_size_t requests; /* begun and not finished */
    atomic_size_t resuming; /* threads inside MHD_resume_connection */
    atomic_bool stopping;
};

typedef struct net_connection {
    http_connection base;
    http_transport *transport;
    struct MHD_Connection *handle;
    watch watch;
    bool begun;
    bool framed;   /* its body has a clear end */
    bool admitted; /* or refused: either way, the body comes next */
    bool needs_host;
    bool refusing;  /* the watchdog will send the refusal if the body takes too long */
    bool lingering; /* the refused body is too long to drop, so the connection is about to close */
    char method[16];
    char *uri; /* the library cuts its own copy into pieces */
    http_request request;
} net_connection;

/* Connections */

static const server_options *options_of(const net_connection *self)
{
    return self->transport->service->options;
}

typedef struct header_reader {
    http_headers *headers;
    wire_fault *fault;
} header_reader;

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_size, const char *value, size_t value_size)
{
    (void)kind;
    const header_reader *reader = context;
    /* Before 0.9.77 a folded line is added to a copy of the name, and is lost to the value. */
    if (MHD_VERSION < 0x00097700 && (uintptr_t)name > (uintptr_t)value)
        wire_fault_set(reader->fault, WIRE_INVALID, NULL, "a header may not be folded over lines");
    else if (headers_add(reader->headers, (wire_span){name, name_size},
                         (wire_span){value, value_size}, reader->fault))
        return MHD_YES;
    return MHD_NO;
}

static bool read_headers(http_connection *base, http_headers *headers, wire_fault *fault)
{
    const net_connection *self = (net_connection *)base;
    MHD_get_connection_values_n(self->handle, MHD_HEADER_KIND, read_header,
                                &(header_reader){headers, fault});
    return fault->cause == WIRE_OK &&
           (!self->needs_host || headers_find(headers, "Host") ||
            WIRE_FAIL(fault, WIRE_INVALID, "Host", "an HTTP/1.1 request must have a Host header"));
}

static void set_deadline(net_connection *self, uint64_t deadline_ms)
{
    atomic_store_explicit(&self->watch.deadline_ms, deadline_ms, memory_order_relaxed);
}

static void allow_time(net_connection *self, uint64_t milliseconds)
{
    set_deadline(self, clock_ms() + (self->base.surplus ? SURPLUS_TIMEOUT_MS : milliseconds));
}

/* What `size` bytes take at the least rate. */
static uint64_t transfer_ms(const net_connection *self, uint64_t size)
{
    return sc_saturating_mul(size, 1000) / options_of(self)->min_rate;
}

/* Each byte extends the deadline, but never to more than the trickle time-out from now. */
static void credit_upload(net_connection *self, size_t size)
{
    uint64_t earned = self->watch.deadline_ms + transfer_ms(self, size);
    uint64_t most = clock_ms() + options_of(self)->trickle_timeout_ms;
    if (!self->lingering)
        set_deadline(self, earned < most ? earned : most);
}

static void allow_download(net_connection *self, uint64_t size)
{
    allow_time(self, options_of(self)->trickle_timeout_ms + transfer_ms(self, size));
}

static void pause_connection(http_connection *base)
{
    net_connection *self = (net_connection *)base;
    set_deadline(self, WATCH_NEVER);
    MHD_suspend_connection(self->handle);
}

static void resume_connection(http_connection *base)
{
    net_connection *self = (net_connection *)base;
    http_transport *transport = self->transport;
    transport->resuming++;
    MHD_resume_connection(self->handle);
    transport->resuming--;
}

static bool has_gone(http_connection *base)
{
    struct pollfd socket = {((net_connection *)base)->watch.socket, .events = POLLRDHUP};
    return poll(&socket, 1, 0) > 0;
}

/* Replies */

static ssize_t on_pull(void *context, uint64_t position, char *out, size_t capacity)
{
    (void)position;
    net_connection *self = context;
    /* The socket's buffer hides the progress of several blocks. */
    allow_download(self, 16 * SEND_BLOCK);
    int64_t size = exchange_pull(&self->request, out, capacity);
    return size > 0                  ? size
           : size == EXCHANGE_PAUSED ? 0
           : size == EXCHANGE_CUT    ? MHD_CONTENT_READER_END_WITH_ERROR
                                     : MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *create_response(net_connection *self, const http_reply *reply)
{
    if (!reply->source.pull)
        return MHD_create_response_from_buffer(reply->body.size, (void *)reply->body.at,
                                               MHD_RESPMEM_PERSISTENT);
    uint64_t size = reply->source.size, block = reply->source.is_urgent ? URGENT_BLOCK : SEND_BLOCK;
    return MHD_create_response_from_callback(size == WIRE_UNKNOWN_SIZE ? MHD_SIZE_UNKNOWN : size,
                                             size < block ? size + 1 : block, on_pull, self, NULL);
}

static bool is_last_reply(const net_connection *self, const http_reply *reply)
{
    /* Before 0.9.77 a reply to HEAD gets a final chunk, which would pass for the next reply. */
    bool stray_chunk = MHD_VERSION < 0x00097700 && reply->source.size == WIRE_UNKNOWN_SIZE &&
                       strcmp(self->method, "HEAD") == 0;
    return stray_chunk || self->base.surplus || self->transport->service->phase == SERVICE_DRAINING;
}

/* Versions 0.9.75 to 1.0.10 refuse an empty value. A client reads a space as empty. */
static bool add_headers(net_connection *self, const http_reply *reply,
                        struct MHD_Response *response)
{
    const char *name;
    const char *value;
    for (size_t position = 0; reply_next_header(reply, &position, &name, &value);)
        if (!MHD_add_response_header(response, name, *value ? value : " "))
            return false;
    if (reply->media_type && !MHD_add_response_header(response, "Content-Type", reply->media_type))
        return false;
    return !is_last_reply(self, reply) || MHD_add_response_header(response, "Connection", "close");
}

static enum MHD_Result send_reply(net_connection *self)
{
    if (self->refusing && !watchdog_withdraw(&self->transport->watchdog, &self->watch))
        return MHD_NO;
    if (self->request.is_dropped)
        return MHD_NO;
    const http_reply *reply = &self->request.reply;
    struct MHD_Response *response = create_response(self, reply);
    if (!response)
        return MHD_NO;
    /*
     * Versions 0.9.75 to 1.0.10 announce a body's length even in a 304, so the reply has the size
     * that a 200 would. If that is unknown, only closing the connection avoids announcing chunks.
     */
    if (reply->status == 304 && reply->source.size == WIRE_UNKNOWN_SIZE)
        MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    allow_download(self, reply->body.size);
    bool queued = add_headers(self, reply, response) &&
                  MHD_queue_response(self->handle, reply->status, response);
    MHD_destroy_response(response);
    return queued ? MHD_YES : MHD_NO;
}

/* For a request that has been refused while its body is still coming. */
static void discard_body(net_connection *self)
{
    const request_body *body = &self->request.body;
    uint64_t size = body->length == WIRE_UNKNOWN_SIZE ? body->received : body->length;
    bool endless = size > MOST_DISCARDED;
    if (self->lingering || (self->refusing && !endless))
        return;
    uint64_t now_ms = clock_ms();
    if (!options_of(self)->tls_cert)
        watchdog_refuse_at(&self->transport->watchdog, &self->watch, &self->request.reply,
                           endless ? now_ms : now_ms + REFUSAL_PATIENCE_MS);
    if (endless)
        set_deadline(self, now_ms + LINGER_MS);
    self->refusing = true;
    self->lingering = endless;
}

/* Requests */

static void *on_request_line(void *context, const char *uri, struct MHD_Connection *handle)
{
    (void)context;
    net_connection *self =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!self)
        return NULL;
    free(self->uri);
    self->uri = strdup(uri ? uri : "");
    /*
     * The library goes on to split the query, for which we have no use. Version 0.9.75 never
     * replies if the pieces fill its memory, so it is left none.
     */
    char *query = uri ? strchr(uri, '?') : NULL;
    if (query)
        query[1] = '\0';
    allow_time(self, options_of(self)->trickle_timeout_ms);
    return self->uri ? self : NULL;
}

/* Decoding is left to target_parse, whose refusals are JSON. */
static size_t keep_escapes(void *context, struct MHD_Connection *handle, char *text)
{
    (void)context, (void)handle;
    return strlen(text);
}

static bool begin_request(net_connection *self, const char *method, const char *version)
{
    http_transport *transport = self->transport;
    transport->requests++;
    if (transport->stopping) {
        transport->requests--;
        return false;
    }
    self->begun = true;
    self->needs_host = strcmp(version, MHD_HTTP_VERSION_1_0) != 0;
    if (self->base.surplus && transport->watchdog.count <= options_of(self)->max_connections)
        self->base.surplus = false;
    strncpy(self->method, method, sizeof self->method - 1);
    self->framed =
        exchange_begin(&self->request, transport->service, &self->base, self->method, self->uri);
    return true;
}

/* A reply that is queued here closes the connection, so most refusals wait for the body's end. */
static enum MHD_Result on_headers(net_connection *self)
{
    self->admitted = exchange_admit(&self->request);
    if (!self->admitted)
        return MHD_YES;
    if (!self->framed)
        return send_reply(self);
    uint64_t length = self->request.body.length;
    if (length == 0)
        return MHD_YES;
    allow_time(self, options_of(self)->trickle_timeout_ms);
    if (!exchange_has_reply(&self->request))
        return MHD_YES;

    bool too_long = length > MOST_DISCARDED && length != WIRE_UNKNOWN_SIZE;
    if (request_header(&self->request, "Expect") || (too_long && options_of(self)->tls_cert))
        return send_reply(self);
    discard_body(self);
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **request_context)
{
    (void)context, (void)handle, (void)path;
    net_connection *self = *request_context;
    if (!self || !(self->begun || begin_request(self, method, version)))
        return MHD_NO;
    if (!self->admitted)
        return on_headers(self);
    if (*body_size == 0)
        return exchange_advance(&self->request) ? send_reply(self) : MHD_YES;

    credit_upload(self, *body_size);
    exchange_feed(&self->request, body, *body_size);
    *body_size = 0;
    if (exchange_has_reply(&self->request))
        discard_body(self);
    return MHD_YES;
}

static void on_finished(void *context, struct MHD_Connection *handle, void **request_context,
                        enum MHD_RequestTerminationCode reason)
{
    (void)handle;
    http_transport *transport = context;
    net_connection *self = *request_context;
    if (!self || !self->begun)
        return;
    if (self->refusing)
        watchdog_withdraw(&transport->watchdog, &self->watch);
    exchange_finish(&self->request, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    self->begun = self->admitted = self->refusing = self->lingering = false;
    allow_time(self, options_of(self)->idle_timeout_ms);
    transport->requests--;
}

/* "HOST:PORT", or for a Unix socket the process that has connected. */
static void describe_client(struct MHD_Connection *handle, int socket, char *out, size_t size)
{
    const struct sockaddr *peer =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    struct ucred process;
    if (peer->sa_family != AF_UNIX)
        listener_format_address(peer, out, size);
    else if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process}))
        snprintf(out, size, "unix:uid=%u,pid=%d", process.uid, process.pid);
}

static net_connection *create_connection(http_transport *transport, struct MHD_Connection *handle)
{
    net_connection *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    memset(self, 0, offsetof(net_connection, request));
    self->transport = transport;
    self->handle = handle;
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    size_t open = watchdog_add(&transport->watchdog, &self->watch, socket, WATCH_NEVER);
    self->base = (http_connection){read_headers, pause_connection, resume_connection, has_gone,
                                   .surplus = open > options_of(self)->max_connections};
    describe_client(handle, socket, self->base.address, sizeof self->base.address);
    allow_time(self, options_of(self)->idle_timeout_ms);
    return self;
}

static void on_connection(void *context, struct MHD_Connection *handle, void **socket_context,
                          enum MHD_ConnectionNotificationCode event)
{
    http_transport *transport = context;
    net_connection *self = *socket_context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = create_connection(transport, handle);
    } else if (self) {
        watchdog_remove(&transport->watchdog, &self->watch);
        free(self->uri);
        free(self);
    }
}

/* The daemon */

/* Once it runs, nearly all that the library reports is some client's doing. */
__attribute__((format(printf, 2, 0))) static void on_log(void *context, const char *format,
                                                         va_list arguments)
{
    const http_transport *transport = context;
    log_vline(&transport->service->log, LOG_DEBUG, format, arguments);
}

static bool read_credentials(http_transport *transport, wire_fault *fault)
{
    const server_options *options = transport->service->options;
    if (!options->tls_cert != !options->tls_key)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "--tls-cert and --tls-key go together");
    if (options->tls_cert && !MHD_is_feature_supported(MHD_FEATURE_TLS))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "this libmicrohttpd was built without TLS");
    return !options->tls_cert || (file_read(options->tls_cert, &transport->certificate, fault) &&
                                  file_read(options->tls_key, &transport->key, fault));
}

static bool start_daemon(http_transport *transport, wire_fault *fault)
{
    const server_options *options = transport->service->options;
    unsigned threads = (unsigned)options->io_threads;
    struct MHD_OptionItem items[8] = {
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, (intptr_t)(options->idle_timeout_ms + 999) / 1000, NULL},
        /* The library divides this among its threads, and any one of them may get them all. */
        {MHD_OPTION_CONNECTION_LIMIT,
         (intptr_t)(options->max_connections + TRANSPORT_SURPLUS) * threads, NULL},
    };
    struct MHD_OptionItem *item = items + 3;
    if (threads > 1)
        *item++ = (struct MHD_OptionItem){MHD_OPTION_THREAD_POOL_SIZE, threads, NULL};
    if (options->tls_cert) {
        *item++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, transport->certificate.at};
        *item++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, transport->key.at};
        *item = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0,
                                        "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    }
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ERROR_LOG |
                     MHD_ALLOW_SUSPEND_RESUME | (options->tls_cert ? MHD_USE_TLS : 0);
    transport->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, transport,             //
                                         MHD_OPTION_EXTERNAL_LOGGER, on_log, transport,           //
                                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, transport,  //
                                         MHD_OPTION_URI_LOG_CALLBACK, on_request_line, transport, //
                                         MHD_OPTION_NOTIFY_COMPLETED, on_finished, transport,     //
                                         MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,        //
                                         MHD_OPTION_ARRAY, items, MHD_OPTION_END);
    if (transport->daemon)
        return true;
    if (options->tls_cert)
        return WIRE_FAIL(
            fault, WIRE_INVALID, NULL,
            "cannot serve TLS: %s and %s must be a PEM certificate and its unencrypted "
            "key",
            options->tls_cert, options->tls_key);
    return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "cannot start %u I/O threads", threads);
}

http_transport *transport_create(http_service *service, wire_fault *fault)
{
    http_transport *transport = calloc(1, sizeof *transport);
    if (!transport) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
        return NULL;
    }
    transport->service = service;
    bool watching =
        watchdog_init(&transport->watchdog) ||
        WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "cannot watch sockets: %s", strerror(errno));
    if (watching && read_credentials(transport, fault) && start_daemon(transport, fault))
        return transport;
    transport_destroy(transport);
    return NULL;
}

void transport_cut(http_transport *transport)
{
    watchdog_sweep(&transport->watchdog, WATCH_NEVER);
}

/* The library aborts if it is stopped while a connection is paused. */
static void stop_daemon(http_transport *transport)
{
    transport->stopping = true;
    while (transport->requests > 0 || transport->resuming > 0) {
        transport_cut(transport);
        st_nap();
    }
    MHD_stop_daemon(transport->daemon);
}

void transport_destroy(http_transport *transport)
{
    if (!transport)
        return;
    if (transport->daemon)
        stop_daemon(transport);
    watchdog_destroy(&transport->watchdog);
    wire_text_release(&transport->certificate);
    wire_text_release(&transport->key);
    free(transport);
}

void transport_adopt(http_transport *transport, int socket, const struct sockaddr *peer,
                     socklen_t peer_size)
{
    uint64_t most = transport->service->options->max_connections + TRANSPORT_SURPLUS;
    if (transport->watchdog.count < most)
        MHD_add_connection(transport->daemon, socket, peer, peer_size);
    else
        close(socket);
}

/* The library gives a socket to the thread that its number names, modulo their count. */
static void wake_thread(http_transport *transport, int thread, int threads)
{
    int dead = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (dead >= 0 && dead % threads != thread) {
        int next =
            fcntl(dead, F_DUPFD_CLOEXEC, dead + (thread - dead % threads + threads) % threads);
        close(dead);
        dead = next;
    }
    const struct sockaddr nobody = {.sa_family = AF_UNIX};
    if (dead >= 0)
        MHD_add_connection(transport->daemon, dead, &nobody, sizeof nobody);
}

void transport_tick(http_transport *transport)
{
    /*
     * In versions 0.9.75 to 1.0.10, a thread that gets a full batch of events waits for more before
     * it serves any, and so for ever if all its clients wait for replies. A new connection on an
     * unconnected socket gives it one more event, and is closed at once.
     */
    int threads = (int)transport->service->options->io_threads;
    for (int i = 0; i < threads && transport->watchdog.count + 1 >= EVENT_BATCH; i++)
        wake_thread(transport, i, threads);
    watchdog_sweep(&transport->watchdog, clock_ms());
}
