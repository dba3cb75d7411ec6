#include "server/common/outlet.h"

#include "server/common/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_QUEUED = 4 << 20 };

typedef struct outlet_line {
    STAILQ_ENTRY(outlet_line) link;
    size_t size;
    char text[];
} outlet_line;

/* The outlet's thread */

static bool write_fully(int file, const char *text, size_t size)
{
    while (size > 0) {
        ssize_t written = write(file, text, size);
        if (written > 0) {
            text += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) { /* whoever shares it has made it non-blocking */
            poll(&(struct pollfd){file, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* With the lock. One write for each line, so that a pipe never takes half of one. */
static void write_first(outlet *self)
{
    outlet_line *line = STAILQ_FIRST(&self->queue);
    pthread_mutex_unlock(&self->lock);
    bool written = write_fully(self->file, line->text, line->size);
    pthread_mutex_lock(&self->lock);

    self->dropped += !written;
    uint64_t lost = self->dropped - self->reported;
    if (written && lost > 0 && !STAILQ_NEXT(line, link) && self->report) {
        self->reported += lost;
        pthread_mutex_unlock(&self->lock);
        self->report(lost); /* while `line` is still queued, so that a flush waits for this too */
        pthread_mutex_lock(&self->lock);
    }
    STAILQ_REMOVE_HEAD(&self->queue, link);
    self->queued_bytes -= line->size;
    free(line);
}

static void *drain(void *argument)
{
    outlet *self = argument;
    pthread_mutex_lock(&self->lock);
    for (;;) {
        while (!STAILQ_EMPTY(&self->queue))
            write_first(self);
        pthread_cond_broadcast(&self->changed);
        pthread_cond_wait(&self->changed, &self->lock);
    }
    return NULL;
}

/* Its users' side */

/* A file on a disk has no reader to wait for. A terminal, or a pipe before Linux 6.4, takes none.
 */
static size_t write_without_waiting(int file, const char *text, size_t size)
{
    struct stat status;
    int flags = fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? 0 : RWF_NOWAIT;
    ssize_t written = pwritev2(file, &(struct iovec){(void *)text, size}, 1, -1, flags);
    return written > 0 ? (size_t)written : 0;
}

static bool enqueue(outlet *self, const char *text, size_t size)
{
    pthread_t thread;
    if (!self->has_thread)
        self->has_thread =
            pthread_create(&thread, NULL, drain, self) == 0 && pthread_detach(thread) == 0;
    bool has_room = self->has_thread && self->queued_bytes + size <= MOST_QUEUED;
    outlet_line *line = has_room ? malloc(sizeof *line + size) : NULL;
    if (!line)
        return false;
    line->size = size;
    memcpy(line->text, text, size);
    STAILQ_INSERT_TAIL(&self->queue, line, link);
    self->queued_bytes += size;
    pthread_cond_broadcast(&self->changed);
    return true;
}

void outlet_write(outlet *self, const char *line, size_t size)
{
    pthread_mutex_lock(&self->lock);
    bool is_clear = STAILQ_EMPTY(&self->queue) && self->reported == self->dropped;
    size_t written = is_clear ? write_without_waiting(self->file, line, size) : 0;
    if (written < size && !enqueue(self, line + written, size - written))
        self->dropped++;
    pthread_mutex_unlock(&self->lock);
}

void outlet_flush(outlet *self)
{
    uint64_t deadline = st_now() + ST_SECOND;
    pthread_mutex_lock(&self->lock);
    while (!STAILQ_EMPTY(&self->queue) && st_now() < deadline)
        st_wait_until(&self->changed, &self->lock, deadline);
    pthread_mutex_unlock(&self->lock);
}
