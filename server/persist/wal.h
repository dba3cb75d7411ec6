/*
 * The write-ahead log, as a sequence of bytes. redo.h says what they mean.
 *
 *            flushed           written                end                  limit
 *   ... on disk | in the page cache | being written by | room: reserved, and |
 *                                     their own threads  then spare
 *
 * An append has three steps. It reserves room, which the file system has already allocated, so a
 * full disk refuses a call before the call changes anything. It takes its place at the end, which
 * is quick enough for the store's lock. Then its own thread writes it, beside any others. One more
 * thread flushes all that has been written, so appends that arrive during one flush share the next.
 *
 * A position is *safe* once a reply may show what lies before it. waiters.h says when that is.
 *
 * Invariants:
 * - flushed <= written <= end, and end + reserved <= limit.
 * - A record lies in one segment. Only a checkpoint starts a new segment.
 * - A segment's mark is written after the flush that it tells of, so it is never ahead of the disk.
 * - A write or a flush that failed is never tried again, since the system may have dropped the
 *   pages and would report success. From then on no further position becomes safe.
 *
 * Any thread may call these, but only one at a time may rotate or settle.
 */
#ifndef SERVER_PERSIST_WAL_H
#define SERVER_PERSIST_WAL_H

#include "server/persist/segment.h"
#include "server/persist/waiters.h"
#include "server/store/transaction.h"

typedef struct st_wal st_wal;

/* Told once, on any thread, that the log has failed. Those who await it wait for ever. */
typedef void st_wal_failure_fn(void *context, const wire_fault *fault);

/* When a position is kept, and how soon it is flushed. */
typedef enum st_wal_mode {
    ST_WAL_SYNC,
    ST_WAL_BATCHED, /* kept as under sync, but flushed as lazily, unless st_wal_flush asks */
    ST_WAL_LAZY,
    ST_WAL_COPY, /* lazy however slow the disk, since another daemon has flushed it all */
} st_wal_mode;

typedef struct st_wal_options {
    st_wal_mode mode;
    st_wal_failure_fn *failed;
    void *context;
} st_wal_options;

/* Takes over the last segment, which is flushed. NULL on failure. */
st_wal *st_wal_open(const st_folder *folder, const st_log_end *end, const st_wal_options *options,
                    wire_fault *fault);

/* Accepts NULL. It does not flush. No room or append is left. */
void st_wal_close(st_wal *wal);

/* Grows `room` to `bytes`. Only what `frees` disk space may use the last of it. */
bool st_wal_reserve(st_wal *wal, st_room *room, uint64_t bytes, bool frees, wire_fault *fault);
void st_wal_release(st_wal *wal, st_room *room);

/* On a full disk the spare room can pay for a checkpoint, and is taken back after that. */
void st_wal_lend_spare(st_wal *wal);
void st_wal_restore_spare(st_wal *wal);

/* Refuses if the folder has been removed or replaced, so that a restart would not find the log. */
bool st_wal_is_in_place(st_wal *wal, wire_fault *fault);

/* The log fails if a flush finds a manifest without this st_folder_stamp. With 0, any will do. */
void st_wal_expect_manifest(st_wal *wal, uint64_t stamp);

typedef struct st_append {
    st_wal *wal;
    uint64_t size;
    st_room *room; /* has at least `size` */

    /* Set by st_wal_place. */
    uint64_t position;
    st_segment segment;
    bool is_void; /* the log had failed, so it may depend on what never reached the disk */
    TAILQ_ENTRY(st_append) link;
} st_append;

/* The steps of an append, their context: an st_place_fn, an st_output_fn, and its end. */
uint64_t st_wal_place(void *context);
bool st_wal_write(void *context, const void *bytes, size_t size, uint64_t offset);
void st_wal_finish(st_append *append);

uint64_t st_wal_end(st_wal *wal);
uint64_t st_wal_reached(st_wal *wal, st_level level);

/* Wakes the waiter once it is due: here, or later on any thread. */
void st_wal_await(st_wal *wal, st_waiter *waiter);

/* As st_segment_index_find. */
bool st_wal_find(st_wal *wal, uint64_t from, uint64_t to, st_stretch *found);

void st_wal_set_mode(st_wal *wal, st_wal_mode mode);

/* For a standby: holds ST_SAFE and ST_SHARED at or below this position, or else the log's end. */
void st_wal_limit(st_wal *wal, uint64_t position);

/* Raises those two limits. UINT64_MAX removes one. */
void st_wal_raise(st_wal *wal, uint64_t safe, uint64_t shared);

/* The first of them. */
uint64_t st_wal_safe_limit(st_wal *wal);

/* The rest block. */

/* Waits until all that has been placed is flushed. */
bool st_wal_flush(st_wal *wal, wire_fault *fault);

/* The same, but first waits until all who hold room now have released it. */
bool st_wal_settle(st_wal *wal, wire_fault *fault);

/* Goes on in a new segment, unless the last is empty, and sets `*last` to that. */
bool st_wal_rotate(st_wal *wal, st_segment *last, wire_fault *fault);

/* Gives up on the log, as a failed flush does. */
void st_wal_fail(st_wal *wal, const wire_fault *fault);

enum { ST_FLUSH_BUCKETS = 8 };

/* The upper bounds of the buckets of flush times, in seconds. */
extern const double st_flush_bounds[ST_FLUSH_BUCKETS];

typedef struct st_wal_stats {
    uint64_t end;
    uint64_t flushed;
    uint64_t flushes;
    uint64_t flushes_within[ST_FLUSH_BUCKETS];
    double flush_seconds;
} st_wal_stats;

st_wal_stats st_wal_stats_of(st_wal *wal);

#endif
