#include "server/persist/wal.h"

#include "base/checked.h"
#include "server/common/clock.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LEAST_SPARE = ST_SPARE / 8,
    LEAST_STEP = 256 << 10,
    MOST_STEP = 16 << 20, /* by which a segment grows beyond what is needed */
};

#define LAZY_DELAY (ST_SECOND / 5) /* from a lazy write to the start of its flush */
#define TICK (ST_SECOND / 10)      /* between looks at the waiters' deadlines */
#define LAZY_LAG (ST_SECOND / 2)   /* past this, replies wait for the disk */

const double st_flush_bounds[ST_FLUSH_BUCKETS] = {0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1};

struct st_wal {
    const st_folder *folder;
    st_wal_options options;
    pthread_t flusher;
    st_mark last_mark;         /* that the flusher wrote */
    _Atomic uint64_t manifest; /* its stamp */
    _Atomic st_wal_mode mode;

    pthread_mutex_t files; /* held to resize or replace `current`, which is slow; before `lock` */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work;  /* for the flusher */
    pthread_cond_t progress;
    st_segment current;
    dev_t device; /* of its file */
    ino_t inode;
    st_segment previous; /* open until all of it is flushed */
    _Atomic uint64_t flushed, written, end;
    _Atomic uint64_t limits[ST_LEVELS];
    st_segment_index index;
    uint64_t reserved, limit;
    uint64_t wanted;              /* somebody waits for the flush of this position */
    uint64_t dirty_since;         /* the time of the first write that no flush has taken, or 0 */
    _Atomic uint64_t unsafe_from; /* the time of the first write that is not flushed, or 0 */
    unsigned round;               /* 0 or 1; st_wal_settle flips it */
    size_t holders[2];            /* of room, by the round in which they took it */
    TAILQ_HEAD(, st_append) appends;
    st_waiters waiting;
    st_wal_stats stats;
    bool stopping;
    wire_fault failure;
};

/* Failure */

static bool has_failed(const st_wal *wal)
{
    return wal->failure.cause != WIRE_OK;
}

void st_wal_fail(st_wal *wal, const wire_fault *fault)
{
    pthread_mutex_lock(&wal->lock);
    bool is_first = !has_failed(wal);
    if (is_first)
        wal->failure = *fault;
    pthread_cond_broadcast(&wal->progress);
    pthread_mutex_unlock(&wal->lock);
    if (is_first)
        wal->options.failed(wal->options.context, fault);
}

static bool fail_segment(st_wal *wal, const st_segment *segment, const char *verb)
{
    wire_fault fault;
    st_folder_fail(wal->folder, st_segment_path(segment->number).text, verb, &fault);
    st_wal_fail(wal, &fault);
    return false;
}

/* Waiting */

uint64_t st_wal_end(st_wal *wal)
{
    return wal->end;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t kept_position(st_wal *wal)
{
    st_wal_mode mode = wal->mode;
    if (mode < ST_WAL_LAZY)
        return wal->flushed;
    uint64_t since = mode == ST_WAL_LAZY ? wal->unsafe_from : 0;
    return since == 0 || st_now() < since + LAZY_LAG ? wal->written : wal->flushed;
}

/* A limit is read last, so that none is passed that was set before the position was reached. */
uint64_t st_wal_reached(st_wal *wal, st_level level)
{
    uint64_t own = level == ST_KEPT || level == ST_SAFE ? kept_position(wal) : wal->flushed;
    return least(own, wal->limits[level]);
}

static void unlock_and_wake(st_wal *wal)
{
    uint64_t reached[ST_LEVELS] = {0};
    for (st_level level = 0; level < ST_LEVELS && !STAILQ_EMPTY(&wal->waiting); level++)
        reached[level] = st_wal_reached(wal, level);
    st_waiters_wake(&wal->waiting, reached, &wal->lock);
}

void st_wal_await(st_wal *wal, st_waiter *waiter)
{
    pthread_mutex_lock(&wal->lock);
    bool is_due = waiter->position <= st_wal_reached(wal, waiter->level);
    if (!is_due)
        STAILQ_INSERT_TAIL(&wal->waiting, waiter, link);
    pthread_mutex_unlock(&wal->lock);
    if (is_due)
        waiter->wake(waiter->context);
}

void st_wal_set_mode(st_wal *wal, st_wal_mode mode)
{
    wal->mode = mode;
}

void st_wal_limit(st_wal *wal, uint64_t position)
{
    pthread_mutex_lock(&wal->lock);
    wal->limits[ST_SAFE] = least(wal->limits[ST_SAFE], least(position, wal->end));
    wal->limits[ST_SHARED] = least(wal->limits[ST_SHARED], least(position, wal->end));
    pthread_mutex_unlock(&wal->lock);
}

void st_wal_raise(st_wal *wal, uint64_t safe, uint64_t shared)
{
    pthread_mutex_lock(&wal->lock);
    if (safe > wal->limits[ST_SAFE])
        wal->limits[ST_SAFE] = safe;
    if (shared > wal->limits[ST_SHARED])
        wal->limits[ST_SHARED] = shared;
    unlock_and_wake(wal);
}

uint64_t st_wal_safe_limit(st_wal *wal)
{
    return wal->limits[ST_SAFE];
}

bool st_wal_flush(st_wal *wal, wire_fault *fault)
{
    pthread_mutex_lock(&wal->lock);
    uint64_t position = wal->wanted = wal->end;
    pthread_cond_signal(&wal->work);
    while (wal->flushed < position && !has_failed(wal))
        pthread_cond_wait(&wal->progress, &wal->lock);
    bool failed = has_failed(wal);
    if (failed)
        *fault = wal->failure;
    pthread_mutex_unlock(&wal->lock);
    return !failed;
}

bool st_wal_settle(st_wal *wal, wire_fault *fault)
{
    pthread_mutex_lock(&wal->lock);
    unsigned round = wal->round;
    wal->round = !round;
    while (wal->holders[round] > 0)
        pthread_cond_wait(&wal->progress, &wal->lock);
    pthread_mutex_unlock(&wal->lock);
    return st_wal_flush(wal, fault);
}

/* Room */

/* Returns by how much the segment is too small, or 0 if the room has been granted. */
static uint64_t try_reserve(st_wal *wal, st_room *room, uint64_t bytes, bool frees)
{
    uint64_t more = bytes - room->bytes;
    pthread_mutex_lock(&wal->lock);
    uint64_t needed = wal->end + wal->reserved + more + (frees ? 0 : ST_SPARE);
    uint64_t shortfall = needed > wal->limit ? needed - wal->limit : 0;
    if (shortfall == 0) {
        if (room->bytes == 0)
            wal->holders[room->round = wal->round]++;
        wal->reserved += more;
        room->bytes = bytes;
    }
    pthread_mutex_unlock(&wal->lock);
    return shortfall;
}

/* With `files`. */
static bool grow(st_wal *wal, uint64_t more, wire_fault *fault)
{
    const st_disk *disk = wal->folder->disk;
    uint64_t size = st_segment_offset(&wal->current, wal->limit);
    if (disk->allocate(wal->current.file, size, size + more) != 0) {
        st_folder_fail(wal->folder, st_segment_path(wal->current.number).text, "grow", fault);
        disk->truncate(wal->current.file,
                       size); /* it may have taken all the blocks that were left */
        return false;
    }
    pthread_mutex_lock(&wal->lock);
    wal->limit += more;
    pthread_mutex_unlock(&wal->lock);
    return true;
}

bool st_wal_reserve(st_wal *wal, st_room *room, uint64_t bytes, bool frees, wire_fault *fault)
{
    if (bytes <= room->bytes || try_reserve(wal, room, bytes, frees) == 0)
        return true;
    pthread_mutex_lock(&wal->files);
    uint64_t step = sc_clamp((int64_t)(wal->end - wal->current.start) / 4, LEAST_STEP, MOST_STEP);
    wire_fault ignored;
    uint64_t shortfall;
    while ((shortfall = try_reserve(wal, room, bytes, frees)) > 0 &&
           (grow(wal, shortfall + step, &ignored) || grow(wal, shortfall, fault)))
        continue;
    pthread_mutex_unlock(&wal->files);
    return shortfall == 0;
}

/* With the lock. */
static void release(st_wal *wal, st_room *room)
{
    wal->reserved -= room->bytes;
    room->bytes = 0;
    if (--wal->holders[room->round] == 0 && room->round != wal->round)
        pthread_cond_broadcast(&wal->progress);
}

void st_wal_release(st_wal *wal, st_room *room)
{
    if (room->bytes == 0)
        return;
    pthread_mutex_lock(&wal->lock);
    release(wal, room);
    pthread_mutex_unlock(&wal->lock);
}

/* With `files`. Gives up the room beyond what is reserved and `spare`, and returns what is left. */
static uint64_t trim(st_wal *wal, uint64_t spare)
{
    pthread_mutex_lock(&wal->lock);
    if (wal->limit > wal->end + wal->reserved + spare)
        wal->limit = wal->end + wal->reserved + spare;
    uint64_t room = wal->limit - wal->end;
    pthread_mutex_unlock(&wal->lock);
    return room;
}

/* The same, and gives the blocks back to the file system. */
static uint64_t shrink(st_wal *wal, uint64_t spare)
{
    uint64_t room = trim(wal, spare);
    wal->folder->disk->truncate(wal->current.file, st_segment_offset(&wal->current, wal->limit));
    return room;
}

void st_wal_lend_spare(st_wal *wal)
{
    pthread_mutex_lock(&wal->files);
    shrink(wal, LEAST_SPARE);
    pthread_mutex_unlock(&wal->files);
}

void st_wal_restore_spare(st_wal *wal)
{
    wire_fault ignored;
    pthread_mutex_lock(&wal->files);
    uint64_t room = trim(wal, INT64_MAX);
    for (uint64_t more = room < ST_SPARE ? ST_SPARE - room : 0; more >= LEAST_SPARE; more /= 2)
        if (grow(wal, more, &ignored))
            break;
    pthread_mutex_unlock(&wal->files);
}

bool st_wal_is_in_place(st_wal *wal, wire_fault *fault)
{
    /* A checkpoint may remove the segment meanwhile, but only once there is a newer one. */
    for (uint64_t looked_at = 0;;) {
        pthread_mutex_lock(&wal->lock);
        uint64_t number = wal->current.number;
        dev_t device = wal->device;
        ino_t inode = wal->inode;
        pthread_mutex_unlock(&wal->lock);
        st_file_path path = st_segment_path(number);
        if (number == looked_at) {
            wire_fault_set(fault, WIRE_NO_SPACE, NULL,
                           "gone: the data folder was removed or replaced, so no write can be "
                           "kept. The tensors can still be read and exported");
            return st_folder_blame(wal->folder, path.text, fault);
        }
        if (st_folder_has(wal->folder, path.text, device, inode))
            return true;
        looked_at = number;
    }
}

void st_wal_expect_manifest(st_wal *wal, uint64_t stamp)
{
    wal->manifest = stamp;
}

/* Appending */

uint64_t st_wal_place(void *context)
{
    st_append *append = context;
    st_wal *wal = append->wal;
    assert(append->size > 0 && append->size <= append->room->bytes);
    pthread_mutex_lock(&wal->lock);
    append->position = wal->end;
    append->segment = wal->current;
    append->is_void = has_failed(wal);
    wal->end += append->size;
    release(wal, append->room);
    TAILQ_INSERT_TAIL(&wal->appends, append, link);
    assert(wal->end + wal->reserved <= wal->limit);
    pthread_mutex_unlock(&wal->lock);
    return append->position + append->size;
}

bool st_wal_write(void *context, const void *bytes, size_t size, uint64_t offset)
{
    st_append *append = context;
    const st_segment *segment = &append->segment;
    assert(offset + size <= append->size);
    if (append->is_void)
        return false;
    offset += st_segment_offset(segment, append->position);
    return append->wal->folder->disk->write(segment->file, bytes, size, offset) == 0 ||
           fail_segment(append->wal, segment, "be written");
}

void st_wal_finish(st_append *append)
{
    st_wal *wal = append->wal;
    pthread_mutex_lock(&wal->lock);
    TAILQ_REMOVE(&wal->appends, append, link);
    const st_append *first = TAILQ_FIRST(&wal->appends);
    uint64_t written = first ? first->position : wal->end;
    if (has_failed(wal) || written == wal->written) {
        pthread_mutex_unlock(&wal->lock);
        return;
    }
    wal->written = written;
    if (!wal->dirty_since) {
        wal->dirty_since = st_now();
        if (!wal->unsafe_from)
            wal->unsafe_from = wal->dirty_since;
        pthread_cond_signal(&wal->work);
    }
    if (wal->mode >= ST_WAL_LAZY)
        unlock_and_wake(wal);
    else
        pthread_mutex_unlock(&wal->lock);
}

/* The flusher */

/* With the lock. Replies that wait for a standby wait for the flush too, so it is not put off. */
static uint64_t next_flush(st_wal *wal)
{
    bool may_delay = wal->mode != ST_WAL_SYNC && wal->wanted <= wal->flushed &&
                     wal->limits[ST_SAFE] == UINT64_MAX;
    return !wal->dirty_since ? UINT64_MAX : may_delay ? wal->dirty_since + LAZY_DELAY : 0;
}

static bool flush_segment(st_wal *wal, const st_segment *segment)
{
    return wal->folder->disk->flush(segment->file) == 0 || fail_segment(wal, segment, "be flushed");
}

/* An older copy of the folder may leave this segment alone, but its manifest does not lead here. */
static bool has_other_manifest(st_wal *wal)
{
    uint64_t expected = wal->manifest, found = st_folder_stamp(wal->folder);
    return expected && found && found != expected && expected == wal->manifest;
}

static bool mark_segment(st_wal *wal, const st_segment *segment, st_mark mark, uint64_t turn)
{
    st_mark last = wal->last_mark;
    wal->last_mark = mark;
    if (has_other_manifest(wal) ||
        (last.last_segment == segment->number && !st_segment_has_mark(segment, last, turn - 1))) {
        errno = ESTALE;
        return fail_segment(wal, segment, "be used, since something has written over the folder");
    }
    return st_segment_mark(wal->folder, segment, mark, turn) ||
           fail_segment(wal, segment, "be written");
}

static void count_flush(st_wal_stats *stats, uint64_t nanoseconds)
{
    double seconds = (double)nanoseconds / ST_SECOND;
    stats->flushes++;
    stats->flush_seconds += seconds;
    for (size_t i = 0; i < ST_FLUSH_BUCKETS; i++)
        stats->flushes_within[i] += seconds <= st_flush_bounds[i];
}

/* Called with the lock, which it releases. */
static void flush_written(st_wal *wal)
{
    st_segment previous = wal->previous, current = wal->current;
    st_mark mark = {wal->written, current.number};
    uint64_t turn = wal->stats.flushes;
    wal->dirty_since = 0;
    pthread_mutex_unlock(&wal->lock);

    uint64_t start = st_now();
    if ((wal->flushed < current.start && !flush_segment(wal, &previous)) ||
        (mark.flushed > current.start && !flush_segment(wal, &current)) ||
        !mark_segment(wal, &current, mark, turn))
        return;

    pthread_mutex_lock(&wal->lock);
    count_flush(&wal->stats, st_now() - start);
    wal->flushed = mark.flushed;
    wal->unsafe_from = wal->dirty_since;
    pthread_cond_broadcast(&wal->progress);
    unlock_and_wake(wal);
}

static void *run_flusher(void *argument)
{
    st_wal *wal = argument;
    pthread_mutex_lock(&wal->lock);
    while (!wal->stopping && !has_failed(wal)) {
        uint64_t now = st_now();
        if (now < next_flush(wal))
            st_wait_until(&wal->work, &wal->lock, least(next_flush(wal), now + TICK));
        if (st_now() >= next_flush(wal) && !has_failed(wal))
            flush_written(wal);
        else
            unlock_and_wake(wal);
        pthread_mutex_lock(&wal->lock);
    }
    pthread_mutex_unlock(&wal->lock);
    return NULL;
}

/* Segments */

static void go_on_in(st_wal *wal, int file, uint64_t number)
{
    struct stat status = {0};
    fstat(file, &status);
    fcntl(file, F_SETFL, O_NOATIME); /* or reading its mark would dirty the inode at each flush */
    pthread_mutex_lock(&wal->lock);
    wal->previous = wal->current;
    wal->current = (st_segment){file, number, wal->end};
    if (number > wal->index.last)
        st_segment_index_add(&wal->index, number, wal->end);
    wal->device = status.st_dev;
    wal->inode = status.st_ino;
    pthread_mutex_unlock(&wal->lock);
}

/* With `files`. The new segment has all the room that is left in the old one. */
static bool start_segment(st_wal *wal, wire_fault *fault)
{
    uint64_t number = wal->current.number + 1;
    wire_fault ignored;
    int file = st_segment_create(wal->folder, number, trim(wal, ST_SPARE + MOST_STEP), &ignored);
    if (file < 0)
        file = st_segment_create(wal->folder, number, shrink(wal, LEAST_SPARE), fault);
    if (file >= 0)
        go_on_in(wal, file, number);
    return file >= 0;
}

/* Once the previous segment is flushed, no other thread uses it. */
static bool retire_previous(st_wal *wal, wire_fault *fault)
{
    if (!st_wal_flush(wal, fault))
        return false;
    st_segment previous = wal->previous;
    /* Neither step has to succeed: one helps to detect damage, and the other saves space. */
    st_segment_mark(wal->folder, &previous, (st_mark){wal->current.start, wal->current.number}, 0);
    wal->folder->disk->truncate(previous.file, st_segment_offset(&previous, wal->current.start));
    close(previous.file);
    pthread_mutex_lock(&wal->lock);
    wal->previous.file = -1;
    pthread_mutex_unlock(&wal->lock);
    return true;
}

bool st_wal_rotate(st_wal *wal, st_segment *last, wire_fault *fault)
{
    if (wal->previous.file >= 0) /* the log failed during the last rotation */
        return st_wal_flush(wal, fault);
    pthread_mutex_lock(&wal->files);
    bool is_empty = wal->end == wal->current.start;
    bool started = !is_empty && start_segment(wal, fault);
    pthread_mutex_unlock(&wal->files);
    *last = wal->current;
    return is_empty || (started && retire_previous(wal, fault));
}

bool st_wal_find(st_wal *wal, uint64_t from, uint64_t to, st_stretch *found)
{
    pthread_mutex_lock(&wal->lock);
    bool is_known = st_segment_index_find(&wal->index, from, to, found);
    pthread_mutex_unlock(&wal->lock);
    return is_known;
}

st_wal_stats st_wal_stats_of(st_wal *wal)
{
    pthread_mutex_lock(&wal->lock);
    st_wal_stats stats = wal->stats;
    stats.end = wal->end;
    stats.flushed = wal->flushed;
    pthread_mutex_unlock(&wal->lock);
    return stats;
}

st_wal *st_wal_open(const st_folder *folder, const st_log_end *end, const st_wal_options *options,
                    wire_fault *fault)
{
    st_wal *wal = malloc(sizeof *wal);
    if (wal) {
        *wal = (st_wal){.folder = folder,
                        .options = *options,
                        .manifest = st_folder_stamp(folder),
                        .mode = options->mode,
                        .files = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                        .work = PTHREAD_COND_INITIALIZER,
                        .progress = PTHREAD_COND_INITIALIZER,
                        .current.file = -1,
                        .flushed = end->position,
                        .written = end->position,
                        .end = end->position,
                        .limits = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX},
                        .index = end->index,
                        .limit = end->position + end->room,
                        .appends = TAILQ_HEAD_INITIALIZER(wal->appends),
                        .waiting = STAILQ_HEAD_INITIALIZER(wal->waiting)};
        go_on_in(wal, end->segment.file, end->segment.number);
        wal->current.start = end->segment.start;
        uint64_t offset = st_segment_offset(&end->segment, end->position);
        if (end->room > 0) /* in a copy of the folder, the zeros may be holes */
            folder->disk->allocate(end->segment.file, offset, offset + end->room);
        st_wal_restore_spare(wal);
    }
    if (wal && pthread_create(&wal->flusher, NULL, run_flusher, wal) == 0) {
        pthread_setname_np(wal->flusher, "flusher");
        return wal;
    }
    wire_fault_set(fault, WIRE_NO_SPACE, NULL, "cannot start the log's thread");
    close(end->segment.file);
    free(wal);
    return NULL;
}

void st_wal_close(st_wal *wal)
{
    if (!wal)
        return;
    pthread_mutex_lock(&wal->lock);
    assert(wal->reserved == 0 && TAILQ_EMPTY(&wal->appends));
    wal->stopping = true;
    pthread_cond_signal(&wal->work);
    pthread_mutex_unlock(&wal->lock);
    pthread_join(wal->flusher, NULL);
    if (!has_failed(wal))
        shrink(wal, ST_SPARE);
    if (wal->previous.file >= 0)
        close(wal->previous.file);
    close(wal->current.file);
    free(wal);
}
