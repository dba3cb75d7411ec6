#include "server/http/transport.h"

#include "base/checked.h"
#include "server/clock.h"
#include "server/file.h"
#include "server/http/exchange.h"
#include "server/http/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    /* Holds the headers. Uploads arrive in halves of it, and it is zeroed after each request. */
    CONNECTION_MEMORY = 64 << 10,
    SEND_BLOCK = 256 << 10,
    EVENT_BATCH = 128, /* the library's */

    /* The body of a refused request is read and dropped, since many clients look no sooner. */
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

struct http_link {
    http_transport *transport;
    struct MHD_Connection *connection;
    watch watch;
    bool surplus;
    bool begun;
    bool refusing; /* the watchdog has the reply */
    bool lingering;
    char method[16];
    char *uri; /* the library cuts its own copy into pieces */
    http_request request;
};

/* Links */

static const server_options *options_of(const http_link *link)
{
    return link->transport->service->options;
}

const char *link_header(const http_link *link, const char *name)
{
    return MHD_lookup_connection_value(link->connection, MHD_HEADER_KIND, name);
}

typedef struct header_count {
    const char *name;
    size_t count;
} header_count;

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind, (void)value;
    header_count *counter = context;
    counter->count += strcasecmp(name, counter->name) == 0;
    return MHD_YES;
}

size_t link_count_headers(const http_link *link, const char *name)
{
    header_count counter = {name, 0};
    MHD_get_connection_values(link->connection, MHD_HEADER_KIND, count_header, &counter);
    return counter.count;
}

bool link_is_surplus(http_link *link)
{
    if (link->surplus && link->transport->watchdog.count <= options_of(link)->max_connections)
        link->surplus = false;
    return link->surplus;
}

static void set_deadline(http_link *link, uint64_t deadline_ms)
{
    atomic_store_explicit(&link->watch.deadline_ms, deadline_ms, memory_order_relaxed);
}

static void allow_time(http_link *link, uint64_t milliseconds)
{
    set_deadline(link, clock_ms() + (link->surplus ? SURPLUS_TIMEOUT_MS : milliseconds));
}

/* What `size` bytes take at the least rate. */
static uint64_t transfer_ms(const http_link *link, uint64_t size)
{
    return sc_saturating_mul(size, 1000) / options_of(link)->min_rate;
}

/* Each byte that arrives buys time, but no more than the trickle time-out can be saved up. */
static void credit_upload(http_link *link, size_t size)
{
    uint64_t earned = link->watch.deadline_ms + transfer_ms(link, size);
    uint64_t most = clock_ms() + options_of(link)->trickle_timeout_ms;
    if (!link->lingering)
        set_deadline(link, earned < most ? earned : most);
}

static void allow_download(http_link *link, uint64_t size)
{
    allow_time(link, options_of(link)->trickle_timeout_ms + transfer_ms(link, size));
}

void link_pause(http_link *link)
{
    set_deadline(link, WATCH_NEVER);
    MHD_suspend_connection(link->connection);
}

void link_resume(http_link *link)
{
    http_transport *transport = link->transport;
    transport->resuming++;
    MHD_resume_connection(link->connection);
    transport->resuming--;
}

/* Replies */

static ssize_t on_pull(void *context, uint64_t position, char *out, size_t capacity)
{
    (void)position;
    http_link *link = context;
    /* The socket's buffer hides the progress of several blocks. */
    allow_download(link, 16 * SEND_BLOCK);
    int64_t size = exchange_pull(&link->request, out, capacity);
    return size > 0                  ? size
           : size == EXCHANGE_PAUSED ? 0
           : size == EXCHANGE_CUT    ? MHD_CONTENT_READER_END_WITH_ERROR
                                     : MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *create_response(http_link *link, const http_reply *reply)
{
    if (!reply->source.pull)
        return MHD_create_response_from_buffer(reply->body.size, (void *)reply->body.at,
                                               MHD_RESPMEM_PERSISTENT);
    uint64_t size = reply->source.size;
    return MHD_create_response_from_callback(size == WIRE_UNKNOWN_SIZE ? MHD_SIZE_UNKNOWN : size,
                                             size < SEND_BLOCK ? size + 1 : SEND_BLOCK, on_pull,
                                             link, NULL);
}

static bool is_last_reply(const http_link *link, const http_reply *reply)
{
    /* Version 0.9.75 sends the final chunk even for HEAD, and it would pass for the next reply. */
    bool stray_chunk = reply->source.size == WIRE_UNKNOWN_SIZE && strcmp(link->method, "HEAD") == 0;
    return stray_chunk || link->surplus || link->transport->service->phase == SERVICE_DRAINING;
}

/* The library refuses an empty value, but a space reads as one. */
static bool add_headers(http_link *link, const http_reply *reply, struct MHD_Response *response)
{
    const char *name;
    const char *value;
    for (size_t position = 0; reply_next_header(reply, &position, &name, &value);)
        if (!MHD_add_response_header(response, name, *value ? value : " "))
            return false;
    if (reply->media_type && !MHD_add_response_header(response, "Content-Type", reply->media_type))
        return false;
    return !is_last_reply(link, reply) || MHD_add_response_header(response, "Connection", "close");
}

static enum MHD_Result send_reply(http_link *link)
{
    if (link->refusing && !watchdog_withdraw(&link->transport->watchdog, &link->watch))
        return MHD_NO;
    const http_reply *reply = &link->request.reply;
    struct MHD_Response *response = create_response(link, reply);
    if (!response)
        return MHD_NO;
    allow_download(link, reply->body.size);
    bool queued = add_headers(link, reply, response) &&
                  MHD_queue_response(link->connection, reply->status, response);
    MHD_destroy_response(response);
    return queued ? MHD_YES : MHD_NO;
}

/* For a request that has been refused while its body is still coming. */
static void discard_body(http_link *link)
{
    const request_body *body = &link->request.body;
    uint64_t size = body->length == WIRE_UNKNOWN_SIZE ? body->received : body->length;
    bool endless = size > MOST_DISCARDED;
    if (link->lingering || (link->refusing && !endless))
        return;
    uint64_t now_ms = clock_ms();
    if (!options_of(link)->tls_cert)
        watchdog_refuse_at(&link->transport->watchdog, &link->watch, &link->request.reply,
                           endless ? now_ms : now_ms + REFUSAL_PATIENCE_MS);
    if (endless)
        set_deadline(link, now_ms + LINGER_MS);
    link->refusing = true;
    link->lingering = endless;
}

/* Requests */

static void *on_request_line(void *context, const char *uri, struct MHD_Connection *connection)
{
    (void)context;
    http_link *link =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!link)
        return NULL;
    free(link->uri);
    link->uri = strdup(uri ? uri : "");
    allow_time(link, options_of(link)->trickle_timeout_ms);
    return link->uri ? link : NULL;
}

/* Decoding is left to target_parse, whose refusals are JSON. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

/* A reply that is queued from here closes the connection. The next chance is after the body. */
static enum MHD_Result on_headers(http_link *link, const char *method)
{
    http_transport *transport = link->transport;
    transport->requests++;
    if (transport->stopping) {
        transport->requests--;
        return MHD_NO;
    }
    link->begun = true;
    strncpy(link->method, method, sizeof link->method - 1);
    if (!exchange_begin(&link->request, transport->service, link, link->method, link->uri))
        return send_reply(link);
    uint64_t length = link->request.body.length;
    if (length == 0)
        return MHD_YES;
    allow_time(link, options_of(link)->trickle_timeout_ms);
    if (!exchange_has_reply(&link->request))
        return MHD_YES;

    bool too_long = length > MOST_DISCARDED && length != WIRE_UNKNOWN_SIZE;
    if (link_header(link, "Expect") || (too_long && options_of(link)->tls_cert))
        return send_reply(link);
    discard_body(link);
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **request_context)
{
    (void)context, (void)connection, (void)path, (void)version;
    http_link *link = *request_context;
    if (!link)
        return MHD_NO;
    if (!link->begun)
        return on_headers(link, method);
    if (*body_size == 0)
        return exchange_advance(&link->request) ? send_reply(link) : MHD_YES;

    credit_upload(link, *body_size);
    exchange_feed(&link->request, body, *body_size);
    *body_size = 0;
    if (exchange_has_reply(&link->request))
        discard_body(link);
    return MHD_YES;
}

static void on_finished(void *context, struct MHD_Connection *connection, void **request_context,
                        enum MHD_RequestTerminationCode reason)
{
    (void)connection;
    http_transport *transport = context;
    http_link *link = *request_context;
    if (!link || !link->begun)
        return;
    if (link->refusing)
        watchdog_withdraw(&transport->watchdog, &link->watch);
    exchange_finish(&link->request, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    link->begun = link->refusing = link->lingering = false;
    allow_time(link, options_of(link)->idle_timeout_ms);
    transport->requests--;
}

static http_link *create_link(http_transport *transport, struct MHD_Connection *connection)
{
    http_link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    memset(link, 0, offsetof(http_link, request));
    link->transport = transport;
    link->connection = connection;
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    size_t open = watchdog_add(&transport->watchdog, &link->watch, socket, WATCH_NEVER);
    link->surplus = open > options_of(link)->max_connections;
    allow_time(link, options_of(link)->idle_timeout_ms);
    return link;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode event)
{
    http_transport *transport = context;
    http_link *link = *socket_context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = create_link(transport, connection);
    } else if (link) {
        watchdog_remove(&transport->watchdog, &link->watch);
        free(link->uri);
        free(link);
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

/* The library aborts if it is stopped while a connection is paused. */
static void stop_daemon(http_transport *transport)
{
    transport->stopping = true;
    while (transport->requests > 0 || transport->resuming > 0) {
        watchdog_sweep(&transport->watchdog, WATCH_NEVER);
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
     * A thread of version 0.9.75 that gets a full batch of events waits for more before it serves
     * any, and so for ever if all its clients are waiting too. A dead socket is one more.
     */
    int threads = (int)transport->service->options->io_threads;
    for (int i = 0; i < threads && transport->watchdog.count + 1 >= EVENT_BATCH; i++)
        wake_thread(transport, i, threads);
    watchdog_sweep(&transport->watchdog, clock_ms());
}
