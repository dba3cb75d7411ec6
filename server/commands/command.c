#include "server/commands/command.h"

#include "server/commands/audit.h"
#include "server/common/clock.h"

#include <assert.h>
#include <inttypes.h>

/* After running so many commands inline, a thread leaves the rest to a pool. */
enum { MOST_INLINE = 256 };

void *st_command_create(st_state *state, const st_command_kind *kind, size_t size,
                        st_result *result)
{
    st_command *command = st_memory_zeroed(state->memory, size, &result->fault);
    if (command) {
        command->state = state;
        command->kind = kind;
        command->result = result;
    }
    return command;
}

void st_command_finish(st_command *command, st_ready_queue *ready)
{
    (void)ready;
    st_result *result = command->result;
    st_memory_free(command->state->memory, command);
    st_result_complete(result);
}

bool st_command_admit(st_command *command, wire_fault *fault)
{
    st_state *state = command->state;
    if (command->waiting_since)
        return true;
    if (++state->queued > state->limits.queued && !command->kind->essential) {
        state->queued--;
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                         "the server is busy: %" PRIu64
                         " operations are queued, which is all that --max-queued allows",
                         state->limits.queued);
    }
    state->unanswered++;
    command->waiting_since = st_now();
    return true;
}

static void conclude(st_command *command, st_ready_queue *ready)
{
    st_state *state = command->state;
    bool was_queued = command->waiting_since != 0;
    if (command->claims.count > 0) {
        st_store_lock(state->store);
        command->result->dated = true;
        command->result->logged_at = st_claims_logged_at(state->store, &command->claims);
        st_claims_release(state->store, &command->claims, ready);
        st_store_unlock(state->store);
    }
    if (was_queued)
        state->queued--;
    command->kind->finish(command, ready);
    if (was_queued)
        state->unanswered--;
}

/* False if the command has failed, or fails now because the daemon is stopping. */
static bool may_proceed(st_command *command)
{
    wire_fault *fault = &command->result->fault;
    assert(command->claims.ungranted == 0);
    if (command->state->cancelled && !command->kind->essential && fault->cause == WIRE_OK)
        wire_fault_set(fault, WIRE_UNAVAILABLE, NULL,
                       "the server is stopping, and this request did not run");
    return fault->cause == WIRE_OK;
}

static void perform(st_command *command, st_ready_queue *ready)
{
    if (command->waiting_since)
        command->result->timing.queue = st_now() - command->waiting_since;
    if (may_proceed(command) && command->kind->perform) {
        const st_result *result = command->result;
        st_audit before;
        st_audit_begin(&before, &command->claims);
        command->kind->perform(command);
        st_audit_end(&before, &command->claims, result->caller, command->kind->verb);
        if (result->fault.cause == WIRE_OK)
            st_audit_list_writes(&command->claims, result->caller);
    }
    conclude(command, ready);
}

static void run_in_pool(sc_job *job)
{
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    perform(ST_OWNER(job, st_command, job), &ready);
    st_commands_run(&ready);
}

static void dispatch(st_command *command, bool may_inline, st_ready_queue *ready)
{
    st_state *state = command->state;
    bool has_waited = command->waiting_since != 0;
    st_pool pool =
        may_proceed(command) && command->kind->place ? command->kind->place(command) : ST_INLINE;
    if (pool == ST_INLINE && !may_inline)
        pool = ST_POOL_SHORT;

    if (pool == ST_INLINE || !st_command_admit(command, &command->result->fault)) {
        perform(command, ready);
    } else if (command->may_block && !has_waited && state->queued == 1) {
        /* The pools have no other command, so running it here saves waking two threads in turn. */
        uint64_t start = command->waiting_since;
        perform(command, ready);
        state->stand_in_ns += st_now() - start;
    } else {
        command->job.run = run_in_pool;
        sc_runtime_submit(state->pools[pool], &command->job);
    }
}

void st_commands_run(st_ready_queue *ready)
{
    for (unsigned count = 0; !STAILQ_EMPTY(ready); count++) {
        st_command *command = ST_OWNER(STAILQ_FIRST(ready), st_command, claims);
        STAILQ_REMOVE_HEAD(ready, link);
        dispatch(command, count < MOST_INLINE, ready);
    }
}

void st_command_start(st_command *command)
{
    st_state *state = command->state;
    wire_fault *fault = &command->result->fault;
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    st_claim_set *claims = &command->claims;
    bool accepted = true;

    if (claims->count == 0) {
        STAILQ_INSERT_TAIL(&ready, claims, link);
    } else {
        st_store_lock(state->store);
        accepted = st_gate_open(state->store, command->result->caller, claims, fault) &&
                   (!st_claims_would_wait(claims) || st_command_admit(command, fault));
        if (accepted)
            st_claims_enqueue(state->store, claims, &ready);
        else
            st_claims_close(state->store, claims);
        st_store_unlock(state->store);
    }
    if (!accepted)
        command->kind->finish(command, &ready);
    st_commands_run(&ready);
}
