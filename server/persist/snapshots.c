/* The thread that takes snapshots: on demand, at an interval and at the stop. */
#include "server/persist/snapshots.h"

#include "server/common/clock.h"

#include <stdlib.h>

typedef SLIST_HEAD(requests, st_snapshot_request) requests;

struct st_snapshots {
    st_snapshot_options options;
    st_folder folder;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    requests waiting;
    bool stopping;
    uint64_t saved_changes; /* the store's count of changes, when the last snapshot began */
    double finished_at;
    uint64_t succeeded;
    uint64_t failed;
};

static double unix_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / ST_SECOND;
}

static bool has_changed(const st_snapshots *snapshots)
{
    return st_store_stats_of(snapshots->folder.store).durable_changes != snapshots->saved_changes;
}

/* One snapshot answers all the requests that came before it. */
static bool take(st_snapshots *snapshots, requests asked)
{
    uint64_t changes = st_store_stats_of(snapshots->folder.store).durable_changes;
    uint64_t start = st_now();
    st_snapshot_info info;
    wire_fault fault;
    bool saved = st_folder_save(&snapshots->folder, &info, &fault);
    info.seconds = (double)(st_now() - start) / ST_SECOND;

    pthread_mutex_lock(&snapshots->lock);
    if (saved) {
        snapshots->saved_changes = changes;
        snapshots->finished_at = unix_time();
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

/* Returns non-NULL if the last snapshot failed. */
static void *serve(void *argument)
{
    st_snapshots *snapshots = argument;
    double interval = snapshots->options.interval;
    for (;;) {
        uint64_t due = st_now() + st_duration(interval > 0 ? interval : ST_FOREVER);
        pthread_mutex_lock(&snapshots->lock);
        while (SLIST_EMPTY(&snapshots->waiting) && !snapshots->stopping && st_now() < due)
            st_wait_until(&snapshots->wake, &snapshots->lock, due);
        requests asked = snapshots->waiting;
        SLIST_INIT(&snapshots->waiting);
        bool last = snapshots->stopping;
        bool wanted = !SLIST_EMPTY(&asked) || has_changed(snapshots);
        pthread_mutex_unlock(&snapshots->lock);

        bool saved = !wanted || take(snapshots, asked);
        if (last)
            return saved ? NULL : snapshots;
    }
}

void st_snapshots_close(st_snapshots *snapshots)
{
    if (!snapshots)
        return;
    st_folder_close(&snapshots->folder);
    pthread_cond_destroy(&snapshots->wake);
    pthread_mutex_destroy(&snapshots->lock);
    free(snapshots);
}

static bool start(st_snapshots *snapshots, st_store *store, wire_fault *fault)
{
    if (!st_folder_open(&snapshots->folder, store, snapshots->options.folder, fault) ||
        !st_folder_load(&snapshots->folder, &snapshots->finished_at, fault))
        return false;
    snapshots->saved_changes = st_store_stats_of(store).durable_changes;
    if (pthread_create(&snapshots->thread, NULL, serve, snapshots) != 0)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the snapshots' thread");
    pthread_setname_np(snapshots->thread, "snapshots");
    return true;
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
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .wake = PTHREAD_COND_INITIALIZER,
                                .finished_at = unix_time()};
    if (start(snapshots, store, fault))
        return snapshots;
    st_snapshots_close(snapshots);
    return NULL;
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
    st_snapshot_stats stats = {snapshots->succeeded, snapshots->failed, age > 0 ? age : 0,
                               has_changed(snapshots)};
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
