#include "support/raw.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int dial(const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(fd >= 0);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, address, size) == 0)
        return fd;
    close(fd);
    return -1;
}

static const char *socket_path(const char *url)
{
    return strncmp(url, "unix:", 5) == 0 ? url + 5 : NULL;
}

int raw_dial(const char *url)
{
    const char *path = socket_path(url);
    if (path) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        REQUIRE(strlen(path) < sizeof address.sun_path);
        memcpy(address.sun_path, path, strlen(path));
        return dial((struct sockaddr *)&address, sizeof address);
    }
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(strrchr(url, ':') + 1, NULL, 10)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    return dial((struct sockaddr *)&address, sizeof address);
}

bool raw_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent <= 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

raw_conn *raw_open(const char *url)
{
    raw_conn *c = calloc(1, sizeof *c);
    REQUIRE(c);
    snprintf(c->url, sizeof c->url, "%s", url);
    c->fd = -1;
    return c;
}

static void forget_reply(raw_conn *c)
{
    free(c->body);
    json_decref(c->json);
    c->body = NULL;
    c->json = NULL;
    c->size = 0;
    c->status = 0;
}

void raw_hang_up(raw_conn *c)
{
    if (c->fd >= 0)
        close(c->fd);
    c->fd = -1;
}

void raw_close(raw_conn *c)
{
    raw_hang_up(c);
    forget_reply(c);
    free(c);
}

void raw_with(raw_conn *c, const char *format, ...)
{
    size_t used = strlen(c->next_headers);
    va_list arguments;
    va_start(arguments, format);
    used +=
        (size_t)vsnprintf(c->next_headers + used, sizeof c->next_headers - used, format, arguments);
    va_end(arguments);
    REQUIRE(used + sizeof "\r\n" <= sizeof c->next_headers);
    memcpy(c->next_headers + used, "\r\n", sizeof "\r\n");
}

bool raw_send(raw_conn *c, const void *data, size_t size)
{
    if (c->fd < 0)
        c->fd = raw_dial(c->url);
    return c->fd >= 0 && raw_write_all(c->fd, data, size);
}

bool raw_send_head(raw_conn *c, const char *line, int64_t size)
{
    if (!strstr(c->next_headers, "Host:"))
        raw_with(c, "Host: %s", socket_path(c->url) ? "localhost" : strrchr(c->url, '/') + 1);
    if (size >= 0)
        raw_with(c, "Content-Length: %" PRId64, size);
    char *head;
    REQUIRE(asprintf(&head, "%s HTTP/1.1\r\n%s\r\n", line, c->next_headers) > 0);
    c->next_headers[0] = '\0';
    bool sent = raw_send(c, head, strlen(head));
    free(head);
    return sent;
}

/* Takes bytes up to and with `end`, and no more. */
static bool read_until(int fd, const char *end, char *text, size_t capacity)
{
    for (size_t used = 0; used + 1 < capacity;) {
        ssize_t seen = recv(fd, text + used, capacity - 1 - used, MSG_PEEK);
        if (seen <= 0)
            return false;
        const char *found = memmem(text, used + (size_t)seen, end, strlen(end));
        size_t wanted = found ? (size_t)(found - text) + strlen(end) - used : (size_t)seen;
        REQUIRE(recv(fd, text + used, wanted, 0) == (ssize_t)wanted);
        used += wanted;
        text[used] = '\0';
        if (found)
            return true;
    }
    return false;
}

int raw_read_head(raw_conn *c)
{
    forget_reply(c);
    c->head[0] = '\0';
    if (read_until(c->fd, "\r\n\r\n", c->head, sizeof c->head))
        c->status = (int)strtol(c->head + strlen("HTTP/1.1 "), NULL, 10);
    else
        raw_hang_up(c);
    return c->status;
}

static bool read_piece(raw_conn *c, size_t size)
{
    size_t end = c->size + size;
    char *grown = realloc(c->body, end + 1);
    REQUIRE(grown);
    c->body = grown;
    while (c->size < end) {
        ssize_t got = recv(c->fd, c->body + c->size, end - c->size, 0);
        if (got <= 0)
            break;
        c->size += (size_t)got;
    }
    c->body[c->size] = '\0';
    return c->size == end;
}

static bool read_chunks(raw_conn *c)
{
    for (size_t size = 1; size > 0;) {
        char line[64];
        if (!read_until(c->fd, "\r\n", line, sizeof line))
            return false;
        size = strtoull(line, NULL, 16);
        if (!read_piece(c, size) || !read_until(c->fd, "\r\n", line, sizeof line))
            return false;
    }
    return true;
}

int raw_read_body(raw_conn *c)
{
    short_text encoding = raw_header(c, "Transfer-Encoding");
    short_text length = raw_header(c, "Content-Length");
    short_text connection = raw_header(c, "Connection");
    size_t size = c->status == 304 ? 0 : strtoull(length.text, NULL, 10);
    if (!(*encoding.text ? read_chunks(c) : read_piece(c, size)))
        c->status = 0;
    if (c->status == 0 || strcasecmp(connection.text, "close") == 0)
        raw_hang_up(c);
    if (c->body && c->body[0] == '{')
        c->json = json_loadb(c->body, c->size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    return c->status;
}

int raw_read(raw_conn *c)
{
    return raw_read_head(c) ? raw_read_body(c) : 0;
}

int raw_exchange(raw_conn *c, const char *line, const void *body, size_t size)
{
    /* A refusal may come although the body could not be sent in full. */
    if (raw_send_head(c, line, size ? (int64_t)size : -1) && size)
        raw_send(c, body, size);
    return strncmp(line, "HEAD ", 5) == 0 ? raw_read_head(c) : raw_read(c);
}

char *raw_quoted(const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = malloc(size);
    REQUIRE(text);
    vsnprintf(text, size, format, arguments);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return text;
}

int raw_ask(raw_conn *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = raw_quoted(format, arguments);
    va_end(arguments);

    char *body = strchr(strchr(line, ' ') + 1, ' ');
    if (body)
        *body++ = '\0';
    raw_exchange(c, line, body, body ? strlen(body) : 0);
    free(line);
    return c->status;
}

short_text raw_header(const raw_conn *c, const char *name)
{
    const char *found = strcasestr(c->head, FORMAT("\r\n%s:", name));
    if (!found)
        return (short_text){""};
    const char *value = strchr(found, ':') + 1;
    value += strspn(value, " ");
    return short_format("%.*s", (int)strcspn(value, "\r"), value);
}
