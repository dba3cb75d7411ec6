#include "server/persist/snapshots.h"

#include "server/common/clock.h"
#include "server/persist/load.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LEAST_LOG = 32 << 20, /* a shorter log is not worth a checkpoint */
    TENSOR_COST = 256,    /* for each tensor, roughly what a checkpoint writes beside its bytes */
};

#define LOOK_EVERY (ST_SECOND / 20) /* whether a checkpoint is due */

typedef SLIST_HEAD(requests, st_snapshot_request) requests;

/* How things stood when a snapshot began. */
typedef struct moment {
    st_store_stats store;
    st_wal_stats log;
} moment;

struct st_snapshots {
    st_snapshot_options options;
    st_folder folder;
    st_redo redo;
    pthread_t thread;

    /* For the thread alone. After a failure, both must have passed before it tries by itself. */
    uint64_t retry_time;
    uint64_t retry_position;

    pthread_mutex_t lock; /* guards the rest, and the expiry of receipts */
    pthread_cond_t wake;
    requests waiting;
    bool stopping;
    moment saved; /* of the last snapshot that succeeded */
    double finished_at;
    double seconds;
    uint64_t succeeded;
    uint64_t failed;
};

static double unix_time(void)
{
    return (double)st_unix_ms() / 1000;
}

static st_redo *log_of(st_snapshots *snapshots)
{
    return snapshots->redo.wal ? &snapshots->redo : NULL;
}

/* When to take one */

static moment look(const st_snapshots *snapshots)
{
    st_wal *wal = snapshots->redo.wal;
    return (moment){st_store_stats_of(snapshots->folder.store),
                    wal ? st_wal_stats_of(wal) : (st_wal_stats){0}};
}

static bool has_changed(const st_snapshots *snapshots)
{
    return st_store_stats_of(snapshots->folder.store).durable_changes !=
           snapshots->saved.store.durable_changes;
}

/*
 * A checkpoint is due when the log has grown to two thirds of what the checkpoint may write. That
 * makes 2.5 bytes on the disk for each byte of log, and bounds both the folder and a restart.
 * Tensors that were dropped count likewise, for their files and for the time to replay a `fill`.
 */
static bool checkpoint_is_due(const st_snapshots *snapshots)
{
    moment now = look(snapshots);
    uint64_t cost =
        now.store.durable_bytes + now.store.tensors * TENSOR_COST + snapshots->redo.receipts.bytes;
    uint64_t limit = cost / 3 * 2 > LEAST_LOG ? cost / 3 * 2 : LEAST_LOG;
    uint64_t logged = now.log.end - snapshots->folder.log_start;
    uint64_t dropped = now.store.dropped_bytes - snapshots->saved.store.dropped_bytes;
    bool is_disk_full = logged > 0 && now.log.refusals != snapshots->saved.log.refusals;
    return (logged >= limit || dropped >= limit || is_disk_full) &&
           now.log.end >= snapshots->retry_position && st_now() >= snapshots->retry_time;
}

/* With the lock. Returns when there is a request, a stop, a due checkpoint or the time `due`. */
static void wait_for_cause(st_snapshots *snapshots, uint64_t due)
{
    while (SLIST_EMPTY(&snapshots->waiting) && !snapshots->stopping && st_now() < due) {
        uint64_t next = snapshots->redo.wal ? st_now() + LOOK_EVERY : due;
        st_wait_until(&snapshots->wake, &snapshots->lock, next < due ? next : due);
        st_receipts_expire(&snapshots->redo.receipts, st_unix_ms());
        if (snapshots->redo.wal && checkpoint_is_due(snapshots))
            return;
    }
}

/* Taking it */

/* After a failure, which may be for lack of room. Returns whether it has made any. */
static bool free_deleted(st_snapshots *snapshots)
{
    st_snapshot_info info;
    wire_fault ignored;
    return log_of(snapshots) &&
           st_folder_save(&snapshots->folder, &snapshots->redo, ST_SAVE_PRUNED, &info, &ignored);
}

/* One snapshot answers all the requests that came before it. */
static bool take(st_snapshots *snapshots, st_save_kind kind, requests asked)
{
    moment before = look(snapshots);
    uint64_t start = st_now();
    st_snapshot_info info;
    wire_fault fault;
    bool saved = st_folder_save(&snapshots->folder, log_of(snapshots), kind, &info, &fault);
    info.seconds = (double)(st_now() - start) / ST_SECOND;
    snapshots->retry_time = saved ? 0 : st_now() + st_duration(1 + 4 * info.seconds);
    snapshots->retry_position = saved || free_deleted(snapshots) ? 0 : before.log.end + 1;

    pthread_mutex_lock(&snapshots->lock);
    if (saved) {
        snapshots->saved = before;
        snapshots->finished_at = unix_time();
        snapshots->seconds = info.seconds;
        snapshots->succeeded++;
    } else {
        snapshots->failed++;
    }
    pthread_mutex_unlock(&snapshots->lock);

    if (snapshots->options.report)
        snapshots->options.report(snapshots->options.context, &info, saved ? NULL : &fault);
    for (st_snapshot_request *next, *each = SLIST_FIRST(&asked); each; each = next) {
        next = SLIST_NEXT(each, link);
        each->done(each->context, &info, saved ? NULL : &fault);
    }
    return saved;
}

static bool wants_exact(requests asked)
{
    for (st_snapshot_request *each = SLIST_FIRST(&asked); each; each = SLIST_NEXT(each, link))
        if (!each->fuzzy)
            return true;
    return false;
}

static uint64_t next_interval(const st_snapshots *snapshots)
{
    double interval = snapshots->options.interval;
    return st_now() + st_duration(interval > 0 ? interval : ST_FOREVER);
}

/* Returns non-NULL if the last snapshot failed. */
static void *serve(void *argument)
{
    st_snapshots *snapshots = argument;
    bool has_log = snapshots->redo.wal != NULL;
    uint64_t exact_changes = snapshots->saved.store.durable_changes;
    for (uint64_t due = next_interval(snapshots);;) {
        pthread_mutex_lock(&snapshots->lock);
        wait_for_cause(snapshots, due);
        requests asked = snapshots->waiting;
        SLIST_INIT(&snapshots->waiting);
        bool last = snapshots->stopping;
        pthread_mutex_unlock(&snapshots->lock);

        uint64_t changes = st_store_stats_of(snapshots->folder.store).durable_changes;
        bool exact = last || !has_log || st_now() >= due || wants_exact(asked);
        bool wanted =
            !exact || !SLIST_EMPTY(&asked) || changes != exact_changes || (last && has_log);
        st_save_kind kind = last ? ST_SAVE_LAST : exact ? ST_SAVE_EXACT : ST_SAVE_FUZZY;
        bool saved = !wanted || take(snapshots, kind, asked);
        if (last)
            return saved ? NULL : snapshots;
        if (exact) {
            exact_changes = saved ? changes : exact_changes;
            due = next_interval(snapshots);
        }
    }
}

/* Starting */

/* Folds a log that an earlier daemon left into the snapshot, and forgets its identity and keys. */
static bool start_without_log(st_snapshots *snapshots, st_loaded *loaded, wire_fault *fault)
{
    st_folder *folder = &snapshots->folder;
    st_snapshot_info ignored;
    st_receipts_expire(&snapshots->redo.receipts, UINT64_MAX);
    if (loaded->last.file >= 0) {
        if (!st_folder_save(folder, NULL, ST_SAVE_EXACT, &ignored, fault))
            return false;
        snapshots->saved = look(snapshots);
    }
    return st_folder_survey_log(folder).files == 0 ||
           (st_folder_sweep_log(folder, UINT64_MAX, NULL) &&
            folder->disk->flush_folder(folder->root, ST_LOG) == 0) ||
           st_folder_fail(folder, ST_LOG, "be emptied", fault);
}

static bool create_log(const st_folder *folder, st_loaded *loaded, wire_fault *fault)
{
    if ((folder->disk->make_folder(folder->root, ST_LOG) != 0 && errno != EEXIST) ||
        folder->disk->flush_folder(folder->root, ".") != 0)
        return st_folder_fail(folder, ST_LOG, "be created", fault);
    loaded->last = (st_segment){st_segment_create(folder, 1, 0, fault), 1, loaded->end};
    return loaded->last.file >= 0;
}

/* Returns whether it differs from the one on disk. */
static bool choose_identity(st_identity *identity, const st_snapshot_options *options)
{
    bool is_new = !identity->id[0] || identity->lossy;
    if (is_new)
        snprintf(identity->id, sizeof identity->id, "%s", options->new_id);
    identity->lossy = options->durability == ST_DURABILITY_LAZY;
    return is_new || identity->lossy;
}

static bool start_with_log(st_snapshots *snapshots, st_loaded *loaded, wire_fault *fault)
{
    const st_snapshot_options *options = &snapshots->options;
    st_folder *folder = &snapshots->folder;
    st_redo *redo = &snapshots->redo;
    bool had_log = loaded->last.file >= 0;
    if (!had_log && !create_log(folder, loaded, fault))
        return false;

    st_wal_options wal = {options->durability == ST_DURABILITY_LAZY, options->failed,
                          options->context};
    redo->wal = st_wal_open(folder, loaded->last, loaded->end, &wal, fault);
    loaded->last.file = -1;
    if (!redo->wal)
        return false;
    st_redo_attach(redo);
    bool differs = choose_identity(&redo->identity, options);
    st_snapshot_info ignored;
    return had_log ? !differs || st_redo_record_identity(redo, fault)
                   : st_folder_save(folder, redo, ST_SAVE_EXACT, &ignored, fault);
}

static bool start(st_snapshots *snapshots, wire_fault *fault)
{
    const st_snapshot_options *options = &snapshots->options;
    st_loaded loaded = {.last.file = -1};
    bool started =
        st_folder_open(&snapshots->folder, snapshots->redo.store,
                       options->disk ? options->disk : &st_real_disk, options->folder, fault) &&
        st_folder_load(&snapshots->folder, &snapshots->redo, &loaded, fault);
    snapshots->finished_at = loaded.saved_at;
    snapshots->saved.store.durable_changes = loaded.saved_changes;
    started = started && (options->durability == ST_DURABILITY_SNAPSHOT
                              ? start_without_log(snapshots, &loaded, fault)
                              : start_with_log(snapshots, &loaded, fault));
    if (loaded.last.file >= 0)
        close(loaded.last.file);
    if (!started)
        return false;
    if (pthread_create(&snapshots->thread, NULL, serve, snapshots) != 0)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the snapshots' thread");
    pthread_setname_np(snapshots->thread, "snapshots");
    return true;
}

void st_snapshots_close(st_snapshots *snapshots)
{
    if (!snapshots)
        return;
    st_store_set_journal(snapshots->redo.store, NULL);
    st_wal_close(snapshots->redo.wal);
    st_receipts_expire(&snapshots->redo.receipts, UINT64_MAX);
    st_folder_close(&snapshots->folder);
    pthread_cond_destroy(&snapshots->wake);
    pthread_mutex_destroy(&snapshots->lock);
    free(snapshots);
}

st_snapshots *st_snapshots_open(st_store *store, const st_snapshot_options *options,
                                wire_fault *fault)
{
    st_snapshots *snapshots = malloc(sizeof *snapshots);
    if (!snapshots) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "out of memory");
        return NULL;
    }
    *snapshots = (st_snapshots){.options = *options,
                                .redo = {.store = store, .key_ttl_ms = options->key_ttl_ms},
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .wake = PTHREAD_COND_INITIALIZER};
    st_receipts_init(&snapshots->redo.receipts);
    if (start(snapshots, fault))
        return snapshots;
    st_snapshots_close(snapshots);
    return NULL;
}

/* For other threads */

st_wal *st_snapshots_wal(const st_snapshots *snapshots)
{
    return snapshots->redo.wal;
}

const char *st_snapshots_store_id(const st_snapshots *snapshots)
{
    return snapshots->redo.wal ? snapshots->redo.identity.id : NULL;
}

bool st_snapshots_each_receipt(st_snapshots *snapshots, st_receipt_fn *visit, void *context)
{
    pthread_mutex_lock(&snapshots->lock);
    const st_kept_receipt *kept = NULL;
    do
        kept = st_receipts_next(&snapshots->redo.receipts, kept);
    while (kept && visit(context, (wire_span){kept->item, kept->size}));
    pthread_mutex_unlock(&snapshots->lock);
    return !kept;
}

bool st_snapshots_request(st_snapshots *snapshots, st_snapshot_request *request)
{
    pthread_mutex_lock(&snapshots->lock);
    bool accepted = !snapshots->stopping;
    if (accepted)
        SLIST_INSERT_HEAD(&snapshots->waiting, request, link);
    pthread_cond_signal(&snapshots->wake);
    pthread_mutex_unlock(&snapshots->lock);
    return accepted;
}

st_snapshot_stats st_snapshots_stats(st_snapshots *snapshots)
{
    pthread_mutex_lock(&snapshots->lock);
    double age = unix_time() - snapshots->finished_at;
    uint64_t log_start = snapshots->folder.log_start;
    st_wal *wal = snapshots->redo.wal;
    st_snapshot_stats stats = {.succeeded = snapshots->succeeded,
                               .failed = snapshots->failed,
                               .age = age > 0 ? age : 0,
                               .changed = has_changed(snapshots),
                               .seconds = snapshots->seconds,
                               .log_bytes = wal ? st_wal_end(wal) - log_start : 0};
    pthread_mutex_unlock(&snapshots->lock);
    return stats;
}

bool st_snapshots_stop(st_snapshots *snapshots)
{
    if (!snapshots)
        return true;
    pthread_mutex_lock(&snapshots->lock);
    snapshots->stopping = true;
    pthread_cond_signal(&snapshots->wake);
    pthread_mutex_unlock(&snapshots->lock);

    void *failure;
    pthread_join(snapshots->thread, &failure);
    return !failure;
}
