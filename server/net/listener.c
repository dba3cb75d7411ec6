#include "server/net/listener.h"

#include "server/common/quantity.h"

#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const char *unix_path(const http_listener *listener)
{
    return ((const struct sockaddr_un *)&listener->address)->sun_path;
}

static bool resolve_unix(http_listener *listener, const char *path, wire_fault *fault)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address.sun_path)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "--listen: the socket's path has %zu bytes, but must have 1 to %zu",
                         length, sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, length + 1);
    memcpy(&listener->address, &address, sizeof address);
    listener->address_size = sizeof address;
    listener->reach = REACH_UNIX;
    return true;
}

static bool is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    const struct in6_addr *ip = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) || (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == 127);
}

static bool resolve_tcp(http_listener *listener, const char *address, wire_fault *fault)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || !quantity_parse_count(colon + 1, &port) || port > UINT16_MAX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "--listen is \"%s\", but must be HOST:PORT or unix:PATH", address);
    int bracket = address[0] == '[' && colon[-1] == ']';
    char host[256];
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    struct addrinfo *found;
    int failure = getaddrinfo(host[0] ? host : NULL, colon + 1, &hints, &found);
    if (failure)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "--listen: cannot resolve \"%s\": %s", host,
                         gai_strerror(failure));
    /* Clients that try one address of a name try IPv4. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
        if (chosen->ai_family != AF_INET && other->ai_family == AF_INET)
            chosen = other;
    memcpy(&listener->address, chosen->ai_addr, chosen->ai_addrlen);
    listener->address_size = chosen->ai_addrlen;
    listener->reach = is_loopback(&listener->address) ? REACH_LOOPBACK : REACH_NETWORK;
    freeaddrinfo(found);
    return true;
}

bool listener_resolve(http_listener *listener, const char *address, wire_fault *fault)
{
    *listener = (http_listener){.socket = -1};
    return strncmp(address, "unix:", 5) == 0 ? resolve_unix(listener, address + 5, fault)
                                             : resolve_tcp(listener, address, fault);
}

void listener_format_address(const struct sockaddr *address, char *out, size_t size)
{
    bool ipv6 = address->sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN + IF_NAMESIZE] = "";
    char port[sizeof "65535"] = "";
    getnameinfo(address, ipv6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(out, size, ipv6 ? "[%s]:%s" : "%s:%s", host, port);
}

static void write_url(http_listener *listener, bool tls)
{
    if (listener->reach == REACH_UNIX) {
        snprintf(listener->url, sizeof listener->url, "unix:%s", unix_path(listener));
        return;
    }
    char *rest = stpcpy(listener->url, tls ? "https://" : "http://");
    listener_format_address((const struct sockaddr *)&listener->address, rest,
                            sizeof listener->url - (size_t)(rest - listener->url));
}

static void remove_dead_socket(const http_listener *listener)
{
    struct stat file;
    if (lstat(unix_path(listener), &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)&listener->address, listener->address_size) != 0 &&
        errno == ECONNREFUSED)
        unlink(unix_path(listener));
    close(probe);
}

static bool bind_and_listen(http_listener *listener, int fd)
{
    struct sockaddr *address = (struct sockaddr *)&listener->address;
    if (listener->reach == REACH_UNIX) {
        remove_dead_socket(listener);
    } else {
        const int on = 1;
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
    return bind(fd, address, listener->address_size) == 0 && listen(fd, SOMAXCONN) == 0 &&
           getsockname(fd, address, &listener->address_size) == 0;
}

bool listener_open(http_listener *listener, bool tls, wire_fault *fault)
{
    int fd = socket(listener->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool listening = fd >= 0 && bind_and_listen(listener, fd);
    int cause = errno;
    write_url(listener, tls);
    if (listening) {
        listener->socket = fd;
        return true;
    }
    if (fd >= 0)
        close(fd);
    return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "cannot listen on %s: %s", listener->url,
                     strerror(cause));
}

void listener_close(http_listener *listener)
{
    if (listener->socket < 0)
        return;
    if (listener->reach == REACH_UNIX)
        unlink(unix_path(listener));
    close(listener->socket);
    listener->socket = -1;
}
