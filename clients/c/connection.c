#include "connection.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/un.h>
#include <time.h>

enum {
    TRANSFER_BUFFER = 512 << 10,
    /* Less than a daemon's idle time-out, so that it does not close under a request just sent. */
    REUSE_SECONDS = 20,
};

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

bool scd_has_scheme(const char *text)
{
    return has_prefix(text, "http://") || has_prefix(text, "https://") || has_prefix(text, "unix:");
}

static bool is_this_machine(const char *host)
{
    bool numeric = host[strspn(host, "0123456789.")] == '\0';
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           strcmp(host, "[::]") == 0 || strcmp(host, "0.0.0.0") == 0 ||
           (numeric && has_prefix(host, "127."));
}

static bool use_socket(scd_connection *connection, const char *path, wire_fault *fault)
{
    const size_t longest = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    if (!*path || strlen(path) > longest)
        return WIRE_FAIL(fault, WIRE_INVALID, "url",
                         "the socket's path has %zu bytes, but must have 1 to %zu", strlen(path),
                         longest);
    connection->is_unix = true;
    wire_text_add(&connection->base, "http://localhost");
    if (curl_easy_setopt(connection->curl, CURLOPT_UNIX_SOCKET_PATH, path) != CURLE_OK ||
        curl_easy_setopt(connection->curl, CURLOPT_PROXY, "") != CURLE_OK)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, "url", "libcurl cannot use the socket %s", path);
    return true;
}

static bool use_host(scd_connection *connection, const char *url, wire_fault *fault)
{
    connection->tls = has_prefix(url, "https://");
    CURLU *parsed = curl_url();
    char *host = NULL;
    bool valid = scd_has_scheme(url) && !strpbrk(url, "?# ") && parsed &&
                 curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    /* A proxy from the environment would reach its own loopback, and would see the token. */
    if (valid && is_this_machine(host))
        valid = curl_easy_setopt(connection->curl, CURLOPT_PROXY, "") == CURLE_OK;
    curl_free(host);
    curl_url_cleanup(parsed);
    if (!valid)
        return WIRE_FAIL(fault, WIRE_INVALID, "url",
                         "the address is \"%s\", but must be http://HOST:PORT, https://HOST:PORT "
                         "or unix:PATH",
                         wire_excerpt_of(url, strlen(url)).text);

    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    wire_text_append(&connection->base, url, length);
    return true;
}

static int close_on_exec(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context, (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

/*
 * libcurl 8.14 rewinds the body after a broken connection, and a handle that cannot do so
 * fails every later transfer. Nothing has to move, since a body is never sent a second time.
 */
static int pretend_to_rewind(void *context, curl_off_t offset, int origin)
{
    (void)context, (void)offset, (void)origin;
    return CURL_SEEKFUNC_OK;
}

static bool to_milliseconds(double seconds, const char *field, long *result, wire_fault *fault)
{
    if (!(seconds >= 0))
        return WIRE_FAIL(fault, WIRE_INVALID, field, "%s is %g, but must not be negative", field,
                         seconds);
    *result = seconds == 0 ? 0 : seconds < 2e6 ? (long)(seconds * 1000) + 1 : 2000000000;
    return true;
}

static bool configure(CURL *curl, const scd_client_options *options, wire_fault *fault)
{
    long connect_timeout = 0;
    long timeout = 0;
    if (!to_milliseconds(options->connect_timeout, "connect_timeout", &connect_timeout, fault) ||
        !to_milliseconds(options->timeout, "timeout", &timeout, fault))
        return false;
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, connect_timeout);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)REUSE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, pretend_to_rewind);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "scatterd-client/" SCATTERD_VERSION);
    if (!options->ca_file)
        return true;
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL); /* the file replaces the system's authorities */
    return curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file) == CURLE_OK ||
           WIRE_FAIL(fault, WIRE_NO_SPACE, "ca_file", "libcurl cannot use %s", options->ca_file);
}

bool scd_connection_open(scd_connection *connection, wire_span url,
                         const scd_client_options *options, wire_fault *fault)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_libcurl);

    connection->progress = options->progress;
    connection->progress_context = options->progress_context;
    wire_text_printf(&connection->url, "%.*s", (int)url.size, url.at);
    if (connection->url.failed)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");
    connection->curl = curl_easy_init();
    if (!connection->curl)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "libcurl did not start");

    const char *text = connection->url.at;
    bool is_set = has_prefix(text, "unix:") ? use_socket(connection, text + strlen("unix:"), fault)
                                            : use_host(connection, text, fault);
    if (is_set && connection->base.failed)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");
    return is_set && configure(connection->curl, options, fault);
}

double scd_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static sigset_t only_sigpipe(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

sigset_t scd_hold_sigpipe(void)
{
    sigset_t broken_pipe = only_sigpipe(), before;
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    return before;
}

void scd_release_sigpipe(const sigset_t *before)
{
    sigset_t broken_pipe = only_sigpipe();
    if (!sigismember(before, SIGPIPE))
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

static CURLcode without_sigpipe(scd_connection *connection, CURLcode (*action)(CURL *curl))
{
    if (!connection->tls)
        return action(connection->curl);
    sigset_t before = scd_hold_sigpipe();
    CURLcode code = action(connection->curl);
    scd_release_sigpipe(&before);
    return code;
}

CURLcode scd_connection_perform(scd_connection *connection)
{
    return without_sigpipe(connection, curl_easy_perform);
}

static CURLcode clean_up(CURL *curl)
{
    curl_easy_cleanup(curl);
    return CURLE_OK;
}

/*
 * libcurl 8.23 reuses a recent connection without looking at it, so a call to a daemon that has
 * gone would seem to have been sent. A copy of the handle has the same options, but no connection.
 */
void scd_connection_drop_if_closed(scd_connection *connection)
{
    struct pollfd idle = {.fd = -1, .events = POLLRDHUP};
    curl_easy_getinfo(connection->curl, CURLINFO_ACTIVESOCKET, &idle.fd);
    CURL *fresh = poll(&idle, 1, 0) > 0 ? curl_easy_duphandle(connection->curl) : NULL;
    if (!fresh)
        return;
    without_sigpipe(connection, clean_up);
    connection->curl = fresh;
}

void scd_connection_close(scd_connection *connection)
{
    without_sigpipe(connection, clean_up);
    wire_text_release(&connection->url);
    wire_text_release(&connection->base);
}
