#include "server/net/watchdog.h"

#include "proto/json/error.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { HANGUPS_AT_ONCE = 256 };

bool watchdog_init(watchdog *dog)
{
    *dog = (watchdog){.hangups = epoll_create1(EPOLL_CLOEXEC)};
    pthread_mutex_init(&dog->lock, NULL);
    return dog->hangups >= 0;
}

void watchdog_destroy(watchdog *dog)
{
    if (dog->hangups >= 0)
        close(dog->hangups);
    pthread_mutex_destroy(&dog->lock);
}

size_t watchdog_add(watchdog *dog, watch *entry, int socket, uint64_t deadline_ms)
{
    struct epoll_event hangup = {EPOLLRDHUP, {.fd = socket}};
    epoll_ctl(dog->hangups, EPOLL_CTL_ADD, socket, &hangup); /* failing that, the deadline serves */
    pthread_mutex_lock(&dog->lock);
    *entry = (watch){.deadline_ms = deadline_ms, .socket = socket, .next = dog->first};
    if (dog->first)
        dog->first->previous = entry;
    dog->first = entry;
    size_t count = ++dog->count;
    pthread_mutex_unlock(&dog->lock);
    return count;
}

void watchdog_remove(watchdog *dog, watch *entry)
{
    pthread_mutex_lock(&dog->lock);
    *(entry->previous ? &entry->previous->next : &dog->first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    epoll_ctl(dog->hangups, EPOLL_CTL_DEL, entry->socket, NULL);
    dog->count--;
    pthread_mutex_unlock(&dog->lock);
}

void watchdog_refuse_at(watchdog *dog, watch *entry, const http_reply *refusal, uint64_t when_ms)
{
    pthread_mutex_lock(&dog->lock);
    entry->refusal = refusal;
    entry->refusal_ms = when_ms;
    pthread_mutex_unlock(&dog->lock);
}

bool watchdog_withdraw(watchdog *dog, watch *entry)
{
    pthread_mutex_lock(&dog->lock);
    entry->refusal = NULL;
    bool in_time = !entry->refused;
    pthread_mutex_unlock(&dog->lock);
    return in_time;
}

/* Reading goes on, so that a client that writes all before it reads sees no broken pipe. */
static void send_refusal(watch *entry)
{
    const http_reply *reply = entry->refusal;
    char text[256 + 2 * REPLY_HEADERS_MAX + WIRE_ERROR_MAX];
    char date[32];
    strftime(date, sizeof date, "%a, %d %b %Y %T GMT",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    int length = sprintf(text,
                         "HTTP/1.1 %u Refused\r\nDate: %s\r\nConnection: close\r\n"
                         "Content-Type: " MEDIA_JSON "\r\nContent-Length: %zu\r\n",
                         reply->status, date, reply->body.size);
    const char *name;
    const char *value;
    for (size_t position = 0; reply_next_header(reply, &position, &name, &value);)
        length += sprintf(text + length, "%s: %s\r\n", name, value);
    length += sprintf(text + length, "\r\n%.*s", (int)reply->body.size, reply->body.at);
    send(entry->socket, text, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(entry->socket, SHUT_WR);
    entry->refusal = NULL;
    entry->refused = true;
}

/*
 * libmicrohttpd 0.9.75 to 1.0.10 misses a hang-up that arrives together with data, and would hold
 * a broken upload's memory until the time-out. Shutting down the closed direction again loses no
 * data, and gives the library a new event.
 */
static void announce_hangups(const watchdog *dog)
{
    struct epoll_event events[HANGUPS_AT_ONCE];
    int count = epoll_wait(dog->hangups, events, HANGUPS_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        shutdown(events[i].data.fd, SHUT_RD);
}

void watchdog_sweep(watchdog *dog, uint64_t now_ms)
{
    pthread_mutex_lock(&dog->lock);
    announce_hangups(dog);
    for (watch *entry = dog->first; entry; entry = entry->next) {
        bool overdue = atomic_load_explicit(&entry->deadline_ms, memory_order_relaxed) <= now_ms;
        if (entry->refusal && (overdue || entry->refusal_ms <= now_ms))
            send_refusal(entry);
        if (overdue)
            shutdown(entry->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&dog->lock);
}
