/*
 * Operations take turns through claims on names.
 *
 * A task joins the queue of each name that it reads or writes, all at one instant, and runs once it
 * has reached the front of them all, where readers go together. So tasks behave as if run in the
 * order of those instants, and none can deadlock or starve. No thread waits: whoever ends a task
 * goes on with those that it held up, and leaves any that is not brief to a worker.
 */
#ifndef STATE_TASK_H
#define STATE_TASK_H

#include "server/store/store.h"

enum { ST_MAX_CLAIMS = SC_MAX_INPUTS + 2 }; /* with the output and the workspace */

typedef struct st_task st_task;

/* Tasks whose turn has come. */
typedef STAILQ_HEAD(st_turns, st_task) st_turns;

typedef struct st_claim {
    TAILQ_ENTRY(st_claim) link;
    st_task *task;
    const char *name;
    st_entry *entry;
    st_tensor *pinned; /* NULL, or a held tensor that stands in for the entry's */
    uint64_t epoch;    /* the state's, when it joined the queue */
    bool writes;
    bool granted;
} st_claim;

typedef struct st_task_kind {
    /*
     * Does the work and fills in the result, with the claims held. Off a worker it may instead
     * return false, to be called again on one. Left out if the result already has a fault.
     */
    bool (*perform)(st_task *task, bool on_worker);
    /* Called last, whatever happened. Does what st_task_finish does, and more. */
    void (*finish)(st_task *task, st_turns *turns);
    bool essential; /* is neither refused when the queue is full nor cancelled */
} st_task_kind;

/* The first member of each kind's own struct. */
struct st_task {
    sc_job job;
    st_state *state;
    const st_task_kind *kind;
    st_result *result;
    STAILQ_ENTRY(st_task) turn;
    uint64_t waiting_since; /* 0 unless it counts as queued */
    unsigned ungranted;
    unsigned claim_count;
    st_claim claims[ST_MAX_CLAIMS];
};

/* `size` zeroed bytes that start with a task. On failure, NULL and a fault in the result. */
void *st_task_create(st_state *state, const st_task_kind *kind, size_t size, st_result *result);

/* Before it starts. `name` is borrowed. Two mentions of a name give the same claim. */
st_claim *st_task_claim(st_task *task, const char *name, bool writes);

/* NULL if there is none. */
static inline st_tensor *st_claim_tensor(const st_claim *claim)
{
    return claim->pinned ? claim->pinned : claim->entry->tensor;
}

/* Sees the task through to its `finish`, now or later. */
void st_task_start(st_task *task);

/* Frees the task and completes its result. */
void st_task_finish(st_task *task, st_turns *turns);

/* The steps of st_task_start, for streams. The first four need the state's lock. */
bool st_task_open(st_task *task, wire_fault *fault);  /* finds the entries */
void st_task_close(st_task *task);                    /* undoes that, for a task that is refused */
bool st_task_admit(st_task *task, wire_fault *fault); /* counts it as queued */
void st_task_enqueue(st_task *task, st_turns *turns);
void st_turns_take(st_turns *turns);

#endif
