#include "support/proxy.h"

#include "support/raw.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct relay {
    test_proxy *proxy;
    pthread_t thread;
    int client;
    int daemon;
    bool in_request; /* the two ends take turns, so the client's turn starts a request */
    bool faulty;
    proxy_fault fault;
    struct relay *next;
} relay;

struct test_proxy {
    short_text url;
    int listener;
    int stop;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    short_text target;
    proxy_fault fault;
    int faults_left;
    proxy_seen seen;
};

static void begin_request(relay *link, const char *data, size_t size)
{
    test_proxy *proxy = link->proxy;
    pthread_mutex_lock(&proxy->lock);
    proxy->seen.requests++;
    snprintf(proxy->seen.last_request, sizeof proxy->seen.last_request, "%.*s", (int)size, data);
    link->in_request = true;
    link->fault = proxy->fault;
    link->faulty = proxy->faults_left > 0;
    proxy->faults_left -= link->faulty;
    pthread_mutex_unlock(&proxy->lock);
}

/* These two return false to end the connection. */
static bool pass_request(relay *link, const char *data, size_t size)
{
    if (!link->in_request)
        begin_request(link, data, size);
    if (link->faulty && link->fault == PROXY_CUT_BEFORE_REQUEST)
        return false;
    return raw_write_all(link->daemon, data, size);
}

static bool pass_reply(relay *link, const char *data, size_t size)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (size == strlen(go_on) && memcmp(data, go_on, size) == 0)
        return raw_write_all(link->client, data, size);

    link->in_request = false;
    if (!link->faulty)
        return raw_write_all(link->client, data, size);
    if (link->fault == PROXY_CUT_IN_REPLY) {
        const char *blank_line = memmem(data, size, "\r\n\r\n", 4);
        raw_write_all(link->client, data, blank_line ? (size_t)(blank_line + 4 - data) : size);
    }
    return link->fault == PROXY_HOLD_REPLY;
}

static void *run_relay(void *argument)
{
    relay *link = argument;
    struct pollfd ends[] = {
        {link->client, POLLIN, 0}, {link->daemon, POLLIN, 0}, {link->proxy->stop, POLLIN, 0}};
    char data[65536];
    for (bool open = link->daemon >= 0; open && poll(ends, 3, -1) > 0 && !ends[2].revents;) {
        bool from_daemon = ends[1].revents != 0;
        ssize_t size = recv(ends[from_daemon].fd, data, sizeof data, 0);
        open = size > 0 && (from_daemon ? pass_reply : pass_request)(link, data, (size_t)size);
    }
    close(link->client);
    if (link->daemon >= 0)
        close(link->daemon);
    return NULL;
}

static relay *start_relay(test_proxy *proxy, relay *others)
{
    relay *link = calloc(1, sizeof *link);
    REQUIRE(link);
    link->proxy = proxy;
    link->next = others;
    link->client = accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC);
    REQUIRE(link->client >= 0);
    setsockopt(link->client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    pthread_mutex_lock(&proxy->lock);
    proxy->seen.connections++;
    link->daemon = raw_dial(proxy->target.text);
    pthread_mutex_unlock(&proxy->lock);
    REQUIRE(pthread_create(&link->thread, NULL, run_relay, link) == 0);
    return link;
}

static void *run_listener(void *argument)
{
    test_proxy *proxy = argument;
    relay *links = NULL;
    struct pollfd events[] = {{proxy->listener, POLLIN, 0}, {proxy->stop, POLLIN, 0}};
    while (poll(events, 2, -1) > 0 && !events[1].revents)
        links = start_relay(proxy, links);
    while (links) {
        relay *link = links;
        links = link->next;
        pthread_join(link->thread, NULL);
        free(link);
    }
    return NULL;
}

test_proxy *proxy_start(const char *target)
{
    test_proxy *proxy = calloc(1, sizeof *proxy);
    REQUIRE(proxy);
    proxy->target = short_format("%s", target);
    proxy->stop = eventfd(0, EFD_CLOEXEC);
    proxy->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(proxy->stop >= 0 && proxy->listener >= 0);

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    REQUIRE(bind(proxy->listener, (struct sockaddr *)&address, size) == 0);
    REQUIRE(listen(proxy->listener, SOMAXCONN) == 0);
    REQUIRE(getsockname(proxy->listener, (struct sockaddr *)&address, &size) == 0);
    proxy->url = short_format("http://127.0.0.1:%d", ntohs(address.sin_port));

    pthread_mutex_init(&proxy->lock, NULL);
    REQUIRE(pthread_create(&proxy->thread, NULL, run_listener, proxy) == 0);
    return proxy;
}

void proxy_stop(test_proxy *proxy)
{
    REQUIRE(eventfd_write(proxy->stop, 1) == 0);
    pthread_join(proxy->thread, NULL);
    pthread_mutex_destroy(&proxy->lock);
    close(proxy->listener);
    close(proxy->stop);
    free(proxy);
}

const char *proxy_url(const test_proxy *proxy)
{
    return proxy->url.text;
}

void proxy_retarget(test_proxy *proxy, const char *target)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->target = short_format("%s", target);
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_break(test_proxy *proxy, proxy_fault fault, int count)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->fault = fault;
    proxy->faults_left = count;
    pthread_mutex_unlock(&proxy->lock);
}

proxy_seen proxy_report(test_proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    proxy_seen seen = proxy->seen;
    pthread_mutex_unlock(&proxy->lock);
    return seen;
}
