#include "server/follow/leader.h"

#include "base/checked.h"
#include "server/common/clock.h"
#include "server/follow/protocol.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define HEARTBEAT (ST_SECOND * 3 / 4) /* longer than the leader lets a request wait */

enum {
    KEPT_BUFFER = 4 << 20,
    PIECE = 512 << 10, /* of a file; libcurl's are so small that writing each would cost double */
    WRITE_BACK = 8 << 20,
};

typedef struct report {
    char path[256];
} report;

struct leader {
    uint64_t follower_id;
    const char *name;
    st_memory *memory;
    fetcher *log, *files, *reports;
    st_buffer partial; /* a record that comes in pieces */
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t flushing; /* guards `wal`; before `lock` */
    st_wal *wal;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    report last; /* "" while silent */
    uint64_t due;
    bool stopping;
};

/* The reporter */

/* Takes the last report, once it is true. "" if there is none. */
static report flush_for_report(leader *self)
{
    pthread_mutex_lock(&self->flushing);
    pthread_mutex_lock(&self->lock);
    report last = self->last;
    self->due = st_now() + HEARTBEAT;
    pthread_mutex_unlock(&self->lock);
    wire_fault ignored;
    if (self->name && self->wal && !st_wal_flush(self->wal, &ignored))
        last = (report){""};
    pthread_mutex_unlock(&self->flushing);
    return last;
}

static void *run_reporter(void *argument)
{
    leader *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (st_now() < self->due) {
            st_wait_until(&self->wake, &self->lock, self->due);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        report last = flush_for_report(self);
        wire_fault ignored;
        if (last.path[0])
            fetch(self->reports, "POST", last.path, &(fetch_sink){0}, &ignored);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void repeat(leader *self, report last)
{
    pthread_mutex_lock(&self->lock);
    bool confirms = self->name && strcmp(last.path, self->last.path) != 0;
    self->last = last;
    if (confirms) {
        self->due = 0;
        pthread_cond_signal(&self->wake);
    } else if (!self->name) {
        self->due = st_now() + HEARTBEAT;
    }
    pthread_mutex_unlock(&self->lock);
}

void leader_set_log(leader *self, st_wal *wal)
{
    if (wal == self->wal) /* which only this thread changes */
        return;
    pthread_mutex_lock(&self->flushing);
    self->wal = wal;
    if (!wal)
        leader_fall_silent(self);
    pthread_mutex_unlock(&self->flushing);
}

void leader_fall_silent(leader *self)
{
    repeat(self, (report){""});
}

leader *leader_open(const server_options *options, uint64_t follower_id, st_memory *memory,
                    const atomic_bool *interrupted, wire_fault *fault)
{
    leader *self = malloc(sizeof *self);
    if (!self) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
        return NULL;
    }
    *self = (leader){follower_id,
                     options->follow_as,
                     memory,
                     .flushing = PTHREAD_MUTEX_INITIALIZER,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .wake = PTHREAD_COND_INITIALIZER};
    self->has_thread =
        (self->log = fetcher_create(options, interrupted, fault)) &&
        (self->files = fetcher_create(options, interrupted, fault)) &&
        (self->reports = fetcher_create(options, interrupted, fault)) &&
        (pthread_create(&self->thread, NULL, run_reporter, self) == 0 ||
         WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the reporter's thread"));
    if (self->has_thread) {
        pthread_setname_np(self->thread, "reporter");
        return self;
    }
    leader_close(self);
    return NULL;
}

void leader_close(leader *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->wake);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    fetcher_destroy(self->log);
    fetcher_destroy(self->files);
    fetcher_destroy(self->reports);
    st_buffer_release(self->memory, &self->partial);
    free(self);
}

/* Records */

typedef struct reading {
    fetch_sink sink;
    leader *from;
    leader_cursor *cursor;
    uint64_t taken; /* of the reply, in whole records */
    uint64_t size;  /* of the next one, as far as its bytes have come */
    uint64_t filled;
} reading;

static bool fail_stream(const reading *self, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "the record at position %" PRIu64 " was damaged on its way, or on the "
                     "leader's disk",
                     self->cursor->position);
}

static bool take_record(reading *self, wire_span record, wire_fault *fault)
{
    leader_cursor *cursor = self->cursor;
    wire_span rest = record, items;
    if (!st_record_take(&rest, cursor->position, &items))
        return fail_stream(self, fault);
    if (!cursor->take(cursor, record, items, fault))
        return false;
    cursor->position += record.size;
    self->taken += record.size;
    self->size = self->filled = 0;
    return true;
}

/* Takes bytes up to the `goal`th of the record, to `out`. Returns whether it has come so far. */
static bool fill(reading *self, void *out, uint64_t goal, wire_span *bytes)
{
    size_t size = (size_t)sc_clamp((int64_t)(goal - self->filled), 0, (int64_t)bytes->size);
    if (size > 0)
        memcpy((char *)out + self->filled, bytes->at, size);
    wire_span_skip(bytes, size);
    return (self->filled += size) >= goal;
}

static bool take_some(reading *self, wire_span *bytes, wire_fault *fault)
{
    st_buffer *partial = &self->from->partial;
    const char *start = self->filled == 0 ? bytes->at : NULL;
    if (!fill(self, &self->size, sizeof self->size, bytes))
        return true;
    uint64_t size = self->size;
    if (size < ST_RECORD_FRAME || size > self->sink.head.size - self->taken)
        return fail_stream(self, fault);
    if (start && size - self->filled <= bytes->size) {
        wire_span_skip(bytes, size - self->filled);
        return take_record(self, (wire_span){start, size}, fault);
    }
    if (partial->size < size && !st_buffer_resize(self->from->memory, partial, size, fault))
        return false;
    memcpy(partial->data, &size, sizeof size);
    return !fill(self, partial->data, size, bytes) ||
           take_record(self, (wire_span){partial->data, size}, fault);
}

static bool take_bytes(fetch_sink *sink, wire_span bytes, wire_fault *fault)
{
    reading *self = (reading *)sink;
    self->cursor->end = sink->head.end;
    while (bytes.size > 0)
        if (!take_some(self, &bytes, fault))
            return false;
    return true;
}

bool leader_read(leader *self, leader_cursor *cursor, wire_fault *fault)
{
    report asked;
    int length = snprintf(asked.path, sizeof asked.path,
                          FOLLOW_LOG "?follower=%016" PRIx64 "&history=%016" PRIx64
                                     "&position=%" PRIu64 "&phase=%s%s%s",
                          self->follower_id, cursor->history, cursor->position,
                          st_follower_phases[cursor->phase], self->name ? "&name=" : "",
                          self->name ? self->name : "");
    repeat(self, asked);
    if (cursor->take)
        stpcpy(asked.path + length, "&records");
    reading reply = {{.take = cursor->take ? take_bytes : NULL}, self, .cursor = cursor};
    bool is_read = fetch(self->log, "POST", asked.path, &reply.sink, fault) &&
                   (reply.filled == 0 || fail_stream(&reply, fault));
    if (is_read)
        cursor->end = reply.sink.head.end;
    if (self->partial.size > KEPT_BUFFER)
        st_buffer_release(self->memory, &self->partial);
    return is_read;
}

/* Files */

typedef struct download {
    fetch_sink sink;
    const st_folder *folder;
    const char *path;
    int file;
    uint64_t written;
    wire_text pending;
} download;

static bool write_pending(download *self, wire_fault *fault)
{
    const st_disk *disk = self->folder->disk;
    uint64_t offset = self->written, size = self->pending.size;
    self->written += size;
    self->pending.size = 0;
    bool writes_back = offset / WRITE_BACK != self->written / WRITE_BACK;
    if (self->pending.failed)
        return WIRE_FAIL_MEMORY(fault, "a download");
    return (disk->write(self->file, self->pending.at, size, offset) == 0 &&
            (!writes_back || disk->write_back(self->file) == 0)) ||
           st_folder_fail(self->folder, self->path, "be written", fault);
}

static bool take_piece(fetch_sink *sink, wire_span bytes, wire_fault *fault)
{
    download *self = (download *)sink;
    wire_text_append(&self->pending, bytes.at, bytes.size);
    return (self->pending.size < PIECE && !self->pending.failed) || write_pending(self, fault);
}

static bool flush_file(const download *self, wire_fault *fault)
{
    const char *subfolder =
        wire_starts_with(wire_span_of(self->path), ST_LOG) ? ST_LOG : ST_TENSORS;
    return (self->folder->disk->flush(self->file) == 0 ||
            st_folder_fail(self->folder, self->path, "be flushed", fault)) &&
           st_folder_flush(self->folder, subfolder, fault);
}

bool leader_download(leader *self, const char *path, const st_folder *folder, bool flushes,
                     fetch_head *head, wire_fault *fault)
{
    const st_disk *disk = folder->disk;
    download file = {{.take = take_piece}, folder, path, .file = disk->create(folder->root, path)};
    if (file.file < 0)
        return st_folder_fail(folder, path, "be created", fault);
    const char *slash = strchr(path, '/');
    char url[sizeof FOLLOW_FILES + sizeof(st_file_path)];
    stpcpy(stpcpy(url, FOLLOW_FILES), slash ? slash + 1 : path);
    bool is_done = fetch(self->files, "GET", url, &file.sink, fault) &&
                   write_pending(&file, fault) && (!flushes || flush_file(&file, fault));
    close(file.file);
    wire_text_release(&file.pending);
    if (!is_done)
        disk->remove(folder->root, path);
    *head = file.sink.head;
    return is_done;
}
