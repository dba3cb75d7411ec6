#include "server/persist/snapshots.h"

#include "server/common/clock.h"
#include "server/persist/history.h"
#include "server/persist/load.h"
#include "server/persist/standby.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LEAST_LOG = 32 << 20,   /* a shorter log is not worth a checkpoint */
    HELD_SLACK = 512 << 20, /* of what is kept for followers */
    LOG_SLACK = 56 << 20,   /* see docs/durability.md for the size of the whole folder */
};

/* Whether a checkpoint is due. */
#define LOOK_WHEN_BUSY (ST_SECOND / 100)
#define LOOK_WHEN_IDLE (ST_SECOND / 20)

typedef SLIST_HEAD(requests, st_snapshot_request) requests;

/* How things stand. */
typedef struct moment {
    st_store_stats store;
    uint64_t refusals;
    uint64_t activity; /* rises with each write that is logged, refused or held back */
} moment;

struct st_snapshots {
    st_snapshot_options options;
    st_store *store;
    st_folder folder;
    uint64_t follower_id;
    bool is_loaded; /* and the thread runs */
    st_redo redo;
    pthread_t thread;
    st_confirmed confirmed;

    /* For the thread alone. After a failure, both must have passed before it tries by itself. */
    uint64_t retry_time;
    uint64_t retry_activity;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    requests waiting;
    bool stopping;
    bool is_replaced; /* by a copy, so a stop need not save it */
    moment saved;     /* when the last checkpoint that succeeded began */
    double finished_at;
    double seconds;
    uint64_t succeeded;
    uint64_t failed;
};

static double unix_time(void)
{
    return (double)st_unix_ms() / 1000;
}

static bool has_log(const st_snapshots *snapshots)
{
    return snapshots->options.durability != ST_DURABILITY_SNAPSHOT;
}

/* When to take one */

static moment look(st_snapshots *snapshots)
{
    st_redo *redo = &snapshots->redo;
    moment now = {st_store_stats_of(redo->store), .refusals = redo->refusals};
    now.activity =
        st_wal_end(redo->wal) + now.refusals + st_throttle_stats_of(&redo->throttle).held_back;
    return now;
}

/* Fits the log's limit to the data, and returns what a checkpoint may have to write. */
static uint64_t fit_limit(st_snapshots *snapshots, const moment *now)
{
    st_redo *redo = &snapshots->redo;
    uint64_t data = now->store.durable_bytes + st_keys_logged_bytes(st_store_keys(redo->store));
    st_throttle_set_limit(&redo->throttle, data + data / 2 + LOG_SLACK);
    redo->files.most_held = 2 * data + HELD_SLACK;
    return data;
}

/*
 * A checkpoint is due when the log has grown to two thirds of what the checkpoint may write. That
 * makes 2.5 bytes on the disk for each byte of log, and bounds a restart. Tensors that were dropped
 * count likewise, for their part of the manifest and for the time to replay a `fill`.
 */
static bool checkpoint_is_due(st_snapshots *snapshots, const moment *now)
{
    uint64_t due = fit_limit(snapshots, now) / 3 * 2;
    due = due > LEAST_LOG ? due : LEAST_LOG;
    st_throttle_stats log = st_throttle_stats_of(&snapshots->redo.throttle);
    uint64_t dropped = now->store.dropped_bytes - snapshots->saved.store.dropped_bytes;
    bool needs_room = log.is_pressed || now->refusals != snapshots->saved.refusals;
    return (log.logged >= due || dropped >= due || (needs_room && log.logged > 0)) &&
           now->activity >= snapshots->retry_activity && st_now() >= snapshots->retry_time;
}

/* With the lock. Returns when there is a request, a stop, a due checkpoint or the time `due`. */
static void wait_for_cause(st_snapshots *snapshots, uint64_t due)
{
    for (uint64_t seen = 0; SLIST_EMPTY(&snapshots->waiting) && !snapshots->stopping;) {
        uint64_t next = due;
        if (has_log(snapshots)) {
            moment now = look(snapshots);
            if (checkpoint_is_due(snapshots, &now))
                return;
            next = st_now() + (now.activity != seen ? LOOK_WHEN_BUSY : LOOK_WHEN_IDLE);
            seen = now.activity;
        }
        st_wait_until(&snapshots->wake, &snapshots->lock, next < due ? next : due);
        pthread_mutex_unlock(&snapshots->lock);
        st_files_reclaim(&snapshots->redo.files, snapshots->redo.wal);
        st_standby_save(&snapshots->redo, &snapshots->confirmed);
        pthread_mutex_lock(&snapshots->lock);
        if (st_now() >= due)
            return;
    }
}

/* Taking it */

/* One snapshot answers all the requests that came before it. */
static bool take(st_snapshots *snapshots, bool fuzzy, requests asked)
{
    moment before = look(snapshots);
    uint64_t start = st_now();
    st_snapshot_info info;
    wire_fault fault;
    if (snapshots->retry_time > 0 || !fuzzy) /* an exact one may get no second try */
        st_wal_lend_spare(snapshots->redo.wal);
    bool saved = st_save(&snapshots->redo, fuzzy, &info, &fault);
    info.seconds = (double)(st_now() - start) / ST_SECOND;
    snapshots->retry_time = saved ? 0 : st_now() + st_duration(1 + 4 * info.seconds);
    snapshots->retry_activity = saved ? 0 : before.activity + 1;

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

static bool close_history(st_snapshots *snapshots)
{
    return snapshots->options.durability != ST_DURABILITY_LAZY || snapshots->redo.follows ||
           st_history_close(&snapshots->redo);
}

/* Returns non-NULL if the last snapshot failed. */
static void *serve(void *argument)
{
    st_snapshots *snapshots = argument;
    uint64_t exact_changes = snapshots->saved.store.durable_changes;
    for (uint64_t due = next_interval(snapshots);;) {
        pthread_mutex_lock(&snapshots->lock);
        wait_for_cause(snapshots, due);
        requests asked = snapshots->waiting;
        SLIST_INIT(&snapshots->waiting);
        bool last = snapshots->stopping;
        pthread_mutex_unlock(&snapshots->lock);
        /* A standby that lacks some of the log would have to copy afresh without it. */
        bool keeps_log = snapshots->redo.files.standby_position < st_wal_end(snapshots->redo.wal);
        if (last && (snapshots->is_replaced || (keeps_log && close_history(snapshots))))
            return NULL;

        uint64_t changes = st_store_stats_of(snapshots->redo.store).durable_changes;
        bool exact = last || !has_log(snapshots) || st_now() >= due || wants_exact(asked);
        bool wanted = (last && !close_history(snapshots)) || !exact || !SLIST_EMPTY(&asked) ||
                      changes != exact_changes;
        bool saved = !wanted || take(snapshots, !exact, asked);
        if (last)
            return saved ? NULL : snapshots;
        if (exact) {
            exact_changes = saved ? changes : exact_changes;
            due = next_interval(snapshots);
        }
    }
}

/* Starting */

static st_wal_mode mode_of(const st_snapshot_options *options, bool follows)
{
    if (follows)
        return options->is_named ? ST_WAL_BATCHED : ST_WAL_COPY;
    return options->durability == ST_DURABILITY_LAZY ? ST_WAL_LAZY : ST_WAL_SYNC;
}

static bool begin_history(st_snapshots *snapshots, const st_loaded *loaded, wire_fault *fault)
{
    const st_snapshot_options *options = &snapshots->options;
    st_history_start start = {options->new_id, options->durability != ST_DURABILITY_SYNC,
                              .standby = loaded->is_new ? options->standby : NULL,
                              .is_logged = loaded->is_current};
    return st_history_begin(&snapshots->redo, start, fault);
}

static bool take_over(st_snapshots *snapshots, const st_loaded *loaded, wire_fault *fault)
{
    st_redo *redo = &snapshots->redo;
    st_snapshot_info ignored;
    st_files_forget_dropped(&redo->files); /* an older manifest needs them until it is replaced */
    st_redo_attach(redo, has_log(snapshots));
    moment now = look(snapshots);
    fit_limit(snapshots, &now);
    snapshots->finished_at = loaded->saved_at;
    snapshots->saved = (moment){.store.durable_changes = loaded->saved_changes};
    if (!loaded->is_current) {
        snapshots->saved = now;
        if (!begin_history(snapshots, loaded, fault) || !st_save(redo, false, &ignored, fault))
            return false;
    }
    st_sweep_log(&redo->folder, redo->first_segment);
    if (!st_files_sweep(&redo->files, fault) ||
        (loaded->is_current && !redo->follows && !begin_history(snapshots, loaded, fault)))
        return false;
    st_store_set_id(redo->store, redo->lineage.identity.store);
    st_standby_save(redo, &snapshots->confirmed);
    return true;
}

static bool choose_role(st_snapshots *snapshots, wire_fault *fault)
{
    st_redo *redo = &snapshots->redo;
    if (snapshots->options.follows && !snapshots->follower_id &&
        !st_follower_id_create(&snapshots->folder, &snapshots->follower_id, fault))
        return false;
    redo->follower_id = snapshots->follower_id;
    redo->follows = redo->follower_id && redo->follower_id != redo->lineage.role.promoted;
    return !redo->follows || has_log(snapshots) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "%s is a follower's folder, which needs --durability sync or lazy",
                     snapshots->folder.path);
}

/* From `copy`, unless that is NULL. Unload it also on failure. */
static bool load(st_snapshots *snapshots, const st_copy *copy, wire_fault *fault)
{
    const st_snapshot_options *options = &snapshots->options;
    st_redo *redo = &snapshots->redo;
    st_redo_init(redo, snapshots->store);
    if (options->sizes)
        redo->sizes = *options->sizes;
    redo->folder = copy ? copy->folder : snapshots->folder;
    st_loaded loaded = {.end.segment.file = -1};
    bool may_create = !options->follows && !snapshots->follower_id;
    if (!st_load(redo, has_log(snapshots), may_create, &loaded, fault) ||
        !choose_role(snapshots, fault) ||
        (copy &&
         !(redo->follows ? st_copy_adopt(copy, &snapshots->folder, fault) : st_fail_twin(fault)))) {
        if (loaded.end.segment.file >= 0)
            close(loaded.end.segment.file);
        return false;
    }
    redo->folder = snapshots->folder;
    st_wal_options wal = {mode_of(options, redo->follows), options->failed, options->context};
    redo->wal = st_wal_open(&redo->folder, &loaded.end, &wal, fault);
    if (!redo->wal || !take_over(snapshots, &loaded, fault))
        return false;
    snapshots->stopping = snapshots->is_replaced = false;
    if (pthread_create(&snapshots->thread, NULL, serve, snapshots) != 0)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the snapshots' thread");
    pthread_setname_np(snapshots->thread, "snapshots");
    return snapshots->is_loaded = true;
}

/* The thread has stopped. */
static void unload(st_snapshots *snapshots)
{
    st_redo *redo = &snapshots->redo;
    if (snapshots->is_loaded)
        st_standby_save(redo, &snapshots->confirmed);
    st_store_set_journal(snapshots->store, NULL, 0);
    st_wal_close(redo->wal);
    st_files_release(&redo->files);
    st_redo_init(redo, snapshots->store);
    snapshots->is_loaded = false;
}

/* Only a follower may be left with nothing loaded. */
static bool load_own(st_snapshots *snapshots, wire_fault *fault)
{
    wire_fault cause;
    if (snapshots->follower_id && !st_copy_recover(&snapshots->folder, fault))
        return false;
    if (load(snapshots, NULL, &cause))
        return true;
    if (cause.cause == WIRE_MISSING && snapshots->options.follows)
        return choose_role(snapshots, fault);
    *fault = cause;
    return false;
}

void st_snapshots_close(st_snapshots *snapshots)
{
    if (!snapshots)
        return;
    unload(snapshots);
    if (snapshots->confirmed.file >= 0)
        close(snapshots->confirmed.file);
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
    *snapshots =
        (st_snapshots){*options, store, .confirmed.file = -1, .lock = PTHREAD_MUTEX_INITIALIZER,
                       .wake = PTHREAD_COND_INITIALIZER};
    st_redo_init(&snapshots->redo, store);
    if (st_folder_open(&snapshots->folder, options->disk ? options->disk : &st_real_disk,
                       options->folder, fault) &&
        st_follower_id_read(&snapshots->folder, &snapshots->follower_id, fault) &&
        load_own(snapshots, fault))
        return snapshots;
    st_snapshots_close(snapshots);
    return NULL;
}

/* For a follower's thread */

const st_folder *st_snapshots_folder(const st_snapshots *snapshots)
{
    return &snapshots->folder;
}

uint64_t st_snapshots_follower_id(const st_snapshots *snapshots)
{
    return snapshots->follower_id;
}

bool st_snapshots_load_copy(st_snapshots *snapshots, const st_copy *copy, wire_fault *fault)
{
    snapshots->is_replaced = true;
    st_snapshots_stop(snapshots);
    unload(snapshots);
    st_store_clear(snapshots->store);
    if (load(snapshots, copy, fault))
        return true;
    unload(snapshots);
    st_store_clear(snapshots->store);
    wire_fault second, both;
    if (load_own(snapshots, &second))
        return false;
    wire_fault_set(&both, second.cause, NULL, "%.200s; and then %.200s", fault->message,
                   second.message);
    snapshots->options.failed(snapshots->options.context, &both);
    return false;
}

bool st_snapshots_promote(st_snapshots *snapshots, wire_fault *fault)
{
    st_redo *redo = &snapshots->redo;
    bool is_promoted =
        st_history_promote(redo, snapshots->options.durability != ST_DURABILITY_SYNC, fault);
    if (is_promoted) {
        st_wal_set_mode(redo->wal, mode_of(&snapshots->options, false));
        redo->follows = false;
    }
    return is_promoted;
}

/* For other threads */

st_redo *st_snapshots_redo(st_snapshots *snapshots)
{
    return snapshots && snapshots->is_loaded && has_log(snapshots) ? &snapshots->redo : NULL;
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
    st_redo *redo = &snapshots->redo;
    st_throttle_stats log = st_throttle_stats_of(&redo->throttle);
    uint64_t log_start = redo->log_start;
    uint64_t changes = st_store_stats_of(redo->store).durable_changes;
    pthread_mutex_lock(&snapshots->lock);
    double age = unix_time() - snapshots->finished_at;
    st_snapshot_stats stats = {.succeeded = snapshots->succeeded,
                               .failed = snapshots->failed,
                               .age = age > 0 ? age : 0,
                               .changed = changes != snapshots->saved.store.durable_changes,
                               .seconds = snapshots->seconds,
                               .log_bytes = st_wal_end(redo->wal) - log_start,
                               .refusals = redo->refusals,
                               .held_back = log.held_back};
    pthread_mutex_unlock(&snapshots->lock);
    return stats;
}

bool st_snapshots_stop(st_snapshots *snapshots)
{
    if (!snapshots || !snapshots->is_loaded)
        return true;
    pthread_mutex_lock(&snapshots->lock);
    snapshots->stopping = true;
    pthread_cond_signal(&snapshots->wake);
    pthread_mutex_unlock(&snapshots->lock);

    void *failure;
    pthread_join(snapshots->thread, &failure);
    return !failure;
}
