#include "server/commands/command.h"

#include "server/memory/clock.h"
#include "server/store/scan.h"

#include <inttypes.h>
#include <string.h>

/* After so many of other callers' tasks, a thread leaves the rest to the workers. */
enum { MOST_TURNS = 256 };

void *st_task_create(st_state *state, const st_task_kind *kind, size_t size, st_result *result)
{
    st_task *task = st_memory_zeroed(state->memory, size, &result->fault);
    if (task) {
        task->state = state;
        task->kind = kind;
        task->result = result;
    }
    return task;
}

st_claim *st_task_claim(st_task *task, const char *name, bool writes)
{
    st_claim *claim = task->claims;
    while (claim < task->claims + task->claim_count && strcmp(claim->name, name) != 0)
        claim++;
    if (claim == task->claims + task->claim_count) {
        task->claim_count++;
        *claim = (st_claim){.task = task, .name = name};
    }
    claim->writes |= writes;
    return claim;
}

void st_task_finish(st_task *task, st_turns *turns)
{
    (void)turns;
    st_result *result = task->result;
    st_memory_free(task->state->memory, task);
    st_result_complete(result);
}

/* Claims */

void st_task_close(st_task *task)
{
    for (unsigned i = 0; i < task->claim_count && task->claims[i].entry; i++) {
        st_entry_close(task->state, task->claims[i].entry);
        task->claims[i].entry = NULL;
    }
}

bool st_task_open(st_task *task, wire_fault *fault)
{
    for (unsigned i = 0; i < task->claim_count; i++) {
        task->claims[i].entry = st_entry_open(task->state, task->claims[i].name, fault);
        if (!task->claims[i].entry)
            return false;
    }
    return true;
}

static bool would_be_granted(const st_claim *claim)
{
    const st_claim *last = TAILQ_LAST(&claim->entry->claims, st_claims);
    return !last || (last->granted && !last->writes && !claim->writes);
}

static bool would_wait(const st_task *task)
{
    for (unsigned i = 0; i < task->claim_count; i++)
        if (!would_be_granted(&task->claims[i]))
            return true;
    return false;
}

static void grant(st_claim *claim)
{
    claim->granted = true;
    claim->task->ungranted--;
    if (claim->writes && claim->task->state->census)
        st_census_before_write(claim);
}

void st_task_enqueue(st_task *task, st_turns *turns)
{
    task->ungranted = task->claim_count;
    for (unsigned i = 0; i < task->claim_count; i++) {
        st_claim *claim = &task->claims[i];
        claim->epoch = task->state->epoch;
        if (would_be_granted(claim))
            grant(claim);
        TAILQ_INSERT_TAIL(&claim->entry->claims, claim, link);
    }
    if (task->ungranted == 0)
        STAILQ_INSERT_TAIL(turns, task, turn);
}

/* Grants the writer at the front, or all the readers there. */
static void grant_front(st_entry *entry, st_turns *turns)
{
    st_claim *first = TAILQ_FIRST(&entry->claims);
    if (!first || first->granted)
        return;
    st_claim *claim = first;
    do {
        grant(claim);
        if (claim->task->ungranted == 0)
            STAILQ_INSERT_TAIL(turns, claim->task, turn);
        claim = TAILQ_NEXT(claim, link);
    } while (claim && !claim->writes && !first->writes);
}

static void release_claims(st_task *task, st_turns *turns)
{
    if (task->claim_count == 0)
        return;
    st_lock(task->state);
    for (unsigned i = 0; i < task->claim_count; i++) {
        st_claim *claim = &task->claims[i];
        TAILQ_REMOVE(&claim->entry->claims, claim, link);
        grant_front(claim->entry, turns);
    }
    st_task_close(task);
    st_unlock(task->state);
}

/* Turns */

bool st_task_admit(st_task *task, wire_fault *fault)
{
    st_state *state = task->state;
    if (task->waiting_since)
        return true;
    if (++state->queued > state->limits.queued && !task->kind->essential) {
        state->queued--;
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                         "the server is busy: %" PRIu64
                         " operations are queued, which is all that --max-queued allows",
                         state->limits.queued);
    }
    state->unanswered++;
    task->waiting_since = st_now();
    return true;
}

static void conclude(st_task *task, st_turns *turns)
{
    st_state *state = task->state;
    bool was_queued = task->waiting_since != 0;
    release_claims(task, turns);
    if (was_queued)
        state->queued--;
    task->kind->finish(task, turns);
    if (was_queued)
        state->unanswered--;
}

/* False if it has to go to a worker. */
static bool attempt(st_task *task, bool on_worker)
{
    st_result *result = task->result;
    if (task->waiting_since)
        result->timing.queue = st_now() - task->waiting_since;
    if (task->state->cancelled && !task->kind->essential && result->fault.cause == WIRE_OK)
        wire_fault_set(&result->fault, WIRE_UNAVAILABLE, NULL,
                       "the server is stopping, and this request did not run");
    return result->fault.cause != WIRE_OK || task->kind->perform(task, on_worker);
}

static void run_on_worker(sc_job *job)
{
    st_task *task = ST_OWNER(job, st_task, job);
    st_turns turns = STAILQ_HEAD_INITIALIZER(turns);
    attempt(task, true);
    conclude(task, &turns);
    st_turns_take(&turns);
}

void st_turns_take(st_turns *turns)
{
    for (unsigned taken = 0; !STAILQ_EMPTY(turns); taken++) {
        st_task *task = STAILQ_FIRST(turns);
        STAILQ_REMOVE_HEAD(turns, turn);
        bool done = taken < MOST_TURNS && attempt(task, false);
        if (done || !st_task_admit(task, &task->result->fault)) {
            conclude(task, turns);
        } else {
            task->job.run = run_on_worker;
            sc_runtime_submit(task->state->runtime, &task->job);
        }
    }
}

void st_task_start(st_task *task)
{
    st_state *state = task->state;
    wire_fault *fault = &task->result->fault;
    st_turns turns = STAILQ_HEAD_INITIALIZER(turns);
    bool locks = task->claim_count > 0;

    if (locks)
        st_lock(state);
    bool accepted = st_task_open(task, fault) && (!would_wait(task) || st_task_admit(task, fault));
    if (accepted)
        st_task_enqueue(task, &turns);
    else
        st_task_close(task);
    if (locks)
        st_unlock(state);

    if (!accepted)
        task->kind->finish(task, &turns);
    st_turns_take(&turns);
}
