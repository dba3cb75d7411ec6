#include "server/follow/follower.h"

#include "server/commands/apply.h"
#include "server/common/clock.h"
#include "server/follow/copier.h"

#include <inttypes.h>
#include <stdlib.h>

struct follower {
    leader_cursor cursor;
    follower_setup setup;
    leader *leader; /* NULL without one */
    pthread_t thread;
    bool has_thread;
    atomic_bool interrupted; /* by a stop or a promotion */
    _Atomic uint64_t lag_bytes, fresh_at;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    wire_fault fault;
    st_result *promotion;
    bool stopping, is_promoted;
};

bool follower_check_options(const server_options *options, wire_fault *fault)
{
    if ((options->follow || options->standby) &&
        (!options->data_dir || strcmp(options->durability, "snapshot") == 0))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s needs a log: --data-dir, with --durability sync or lazy",
                         options->follow ? "--follow" : "--standby");
    if (options->follow_as && !options->follow)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "--follow-as needs --follow");
    return (!options->standby || st_follower_name_check(options->standby, "--standby", fault)) &&
           (!options->follow_as ||
            st_follower_name_check(options->follow_as, "--follow-as", fault)) &&
           (!options->follow || fetch_check_options(options, fault));
}

/* Following */

static st_redo *redo_of(const follower *self)
{
    return st_snapshots_redo(self->setup.snapshots);
}

static bool download_files(follower *self, wire_span items, uint64_t *bytes, wire_fault *fault)
{
    fetch_head head;
    for (st_file_path path; st_items_next_file(&items, &path); *bytes += head.size)
        if (!leader_download(self->leader, path.text, &redo_of(self)->folder, true, &head, fault))
            return false;
    return true;
}

static void remove_files(const st_folder *folder, wire_span items)
{
    for (st_file_path path; st_items_next_file(&items, &path);)
        folder->disk->remove(folder->root, path.text);
}

static bool take_record(leader_cursor *cursor, wire_span record, wire_span items, wire_fault *fault)
{
    (void)record;
    follower *self = (follower *)cursor;
    if (self->lag_bytes == 0)
        self->fresh_at = st_now();
    self->lag_bytes = cursor->end - cursor->position;
    uint64_t file_bytes = 0;
    if (download_files(self, items, &file_bytes, fault) &&
        st_record_apply(self->setup.state, redo_of(self), items, file_bytes, fault))
        return true;
    remove_files(&redo_of(self)->folder, items);
    return false;
}

static bool read_log(follower *self, wire_fault *fault)
{
    st_redo *redo = redo_of(self);
    leader_cursor *cursor = &self->cursor;
    leader_set_log(self->leader, redo->wal);
    cursor->history = redo->lineage.identity.history;
    cursor->position = st_wal_end(redo->wal);
    bool is_read = leader_read(self->leader, cursor, fault);
    bool is_ours = !is_read && (fault->cause == WIRE_NO_SPACE || fault->cause == WIRE_INVALID);
    cursor->phase = is_ours ? ST_STUCK : is_read ? ST_FOLLOWING : cursor->phase;
    if (is_read)
        self->lag_bytes = cursor->end > cursor->position ? cursor->end - cursor->position : 0;
    if (is_read && self->lag_bytes == 0)
        self->fresh_at = st_now();
    return is_read;
}

/* Copying */

static bool has_tensors(const follower *self)
{
    return st_store_stats_of(st_state_store(self->setup.state)).tensors > 0;
}

static bool copy(follower *self, wire_fault *fault)
{
    const follower_setup *setup = &self->setup;
    const st_folder *folder = st_snapshots_folder(setup->snapshots);
    copier_base base = {0};
    if (has_tensors(self))
        base =
            (copier_base){redo_of(self)->lineage.identity.history, st_wal_end(redo_of(self)->wal)};
    uint64_t start = st_now();
    leader_set_log(self->leader, NULL);
    st_copy made;
    bool is_loaded =
        st_copy_begin(&made, folder, fault) &&
        copier_run(self->leader, &made.folder, base, setup->options->max_memory, fault) &&
        setup->load(setup->context, &made, fault);
    st_copy_remove(&made, folder);
    self->cursor.phase = ST_FOLLOWING;
    if (is_loaded)
        log_line(setup->log, LOG_INFO, "tensors copied from %s in %.3f s: %" PRIu64,
                 setup->options->follow, (double)(st_now() - start) / ST_SECOND,
                 st_state_stats(setup->state).tensors);
    return is_loaded;
}

static bool advance(follower *self, wire_fault *fault)
{
    if (!redo_of(self))
        return copy(self, fault);
    if (read_log(self, fault))
        return true;
    bool has_diverged = fault->cause == WIRE_CONFLICT && strcmp(fault->field, "history") == 0;
    if (fault->cause != WIRE_NOT_FOUND && (!has_diverged || has_tensors(self)))
        return false;
    log_line(self->setup.log, LOG_INFO, "copying %s afresh, since %s", self->setup.options->follow,
             has_diverged ? "this folder has no tensors" : "the log that is needed has gone");
    return copy(self, fault);
}

/* The thread */

/* With the lock. Logs a fault when its kind changes, since the text of one may change each time. */
static void note(follower *self, const wire_fault *fault)
{
    const follower_setup *setup = &self->setup;
    if (fault->cause != self->fault.cause || strcmp(fault->field, self->fault.field) != 0) {
        if (fault->cause == WIRE_OK)
            log_line(setup->log, LOG_INFO, "following %s again", setup->options->follow);
        else
            log_line(setup->log, fault->cause == WIRE_UNAVAILABLE ? LOG_WARNING : LOG_ERROR,
                     "cannot follow %s: %s", setup->options->follow, fault->message);
    }
    self->fault = *fault;
}

/* After a failure that took so long. */
static uint64_t pause_for(const follower *self, const wire_fault *fault, uint64_t spent)
{
    if (fault->cause == WIRE_UNAVAILABLE)
        return ST_SECOND / 10;
    /* The leader has to forget it, or would keep giving it the files of tensors since deleted. */
    bool was_too_large = fault->cause == WIRE_NO_SPACE && self->cursor.phase != ST_STUCK;
    return (was_too_large ? ST_FOLLOWER_SILENCE : 0) + ST_SECOND / 2 + 4 * spent;
}

/* With the lock, which it releases meanwhile. Returns when to go on. */
static uint64_t follow(follower *self)
{
    pthread_mutex_unlock(&self->lock);
    wire_fault fault;
    uint64_t start = st_now();
    bool has_advanced = advance(self, &fault);
    if (!has_advanced)
        leader_fall_silent(self->leader);
    pthread_mutex_lock(&self->lock);
    if (has_advanced || !self->interrupted)
        note(self, has_advanced ? &(wire_fault){0} : &fault);
    uint64_t now = st_now();
    return has_advanced ? 0 : now + pause_for(self, &fault, now - start);
}

/* With the lock, likewise. */
static void promote(follower *self)
{
    st_result *result = self->promotion;
    pthread_mutex_unlock(&self->lock);
    bool is_promoted = st_snapshots_promote(self->setup.snapshots, &result->fault);
    if (is_promoted) {
        leader_close(self->leader);
        self->leader = NULL;
        log_line(self->setup.log, LOG_INFO, "promoted: this is the leader of term %" PRIu64,
                 redo_of(self)->lineage.role.term);
    }
    pthread_mutex_lock(&self->lock);
    self->is_promoted = is_promoted;
    self->promotion = NULL;
    self->interrupted = self->stopping;
    pthread_mutex_unlock(&self->lock);
    st_result_complete(result);
    pthread_mutex_lock(&self->lock);
}

static void *run(void *argument)
{
    follower *self = argument;
    pthread_mutex_lock(&self->lock);
    for (uint64_t due = 0; self->promotion || !(self->stopping || self->is_promoted);) {
        if (self->promotion)
            promote(self);
        else if (!self->leader)
            pthread_cond_wait(&self->wake, &self->lock);
        else if (due > 0 && st_now() < due)
            st_wait_until(&self->wake, &self->lock, due);
        else
            due = follow(self);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

follower *follower_create(const follower_setup *setup, wire_fault *fault)
{
    follower *self = malloc(sizeof *self);
    if (!self) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
        return NULL;
    }
    *self = (follower){{.take = take_record},
                       *setup,
                       .fresh_at = st_now(),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .wake = PTHREAD_COND_INITIALIZER};
    if (setup->options->follow)
        return self;
    wire_fault_set(
        &self->fault, WIRE_MISSING, NULL,
        "this is a follower's folder, but there is no --follow; give that, or promote it");
    log_line(setup->log, LOG_WARNING, "%s", self->fault.message);
    return self;
}

bool follower_start(follower *self, wire_fault *fault)
{
    const follower_setup *setup = &self->setup;
    if (setup->options->follow &&
        !(self->leader = leader_open(setup->options, st_snapshots_follower_id(setup->snapshots),
                                     st_state_memory(setup->state), &self->interrupted, fault)))
        return false;
    self->has_thread = pthread_create(&self->thread, NULL, run, self) == 0;
    if (self->has_thread)
        pthread_setname_np(self->thread, "follower");
    return self->has_thread ||
           WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the follower's thread");
}

void follower_stop(follower *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->interrupted = self->stopping = true;
    pthread_cond_signal(&self->wake);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    self->has_thread = false;
    leader_close(self->leader);
    self->leader = NULL;
}

void follower_destroy(follower *self)
{
    follower_stop(self);
    free(self);
}

/* For other threads */

follower_status follower_status_of(follower *self)
{
    follower_status status = {.lag_bytes = self->lag_bytes};
    pthread_mutex_lock(&self->lock);
    status.fault = self->fault;
    pthread_mutex_unlock(&self->lock);
    uint64_t fresh_at = self->fresh_at, age = st_now() - fresh_at;
    bool is_waiting = status.lag_bytes == 0 && status.fault.cause == WIRE_OK && age < ST_SECOND;
    status.lag_seconds = is_waiting ? 0 : (double)age / ST_SECOND;
    return status;
}

void follower_promote(follower *self, st_result *result)
{
    pthread_mutex_lock(&self->lock);
    bool is_asked = !self->is_promoted && !self->stopping && !self->promotion;
    if (is_asked) {
        self->promotion = result;
        self->interrupted = true;
        pthread_cond_signal(&self->wake);
    } else if (!self->is_promoted) {
        wire_fault_set(&result->fault, WIRE_UNAVAILABLE, NULL, "the daemon is %s",
                       self->stopping ? "stopping" : "being promoted already");
    }
    pthread_mutex_unlock(&self->lock);
    if (!is_asked)
        st_result_complete(result);
}
