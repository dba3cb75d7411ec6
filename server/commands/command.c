#include "server/commands/command.h"

#include "base/checked.h"
#include "base/layout.h"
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
        command->transaction.store = state->store;
    }
    return command;
}

st_claim *st_command_claim(st_command *command, const char *name, bool writes)
{
    return st_claims_add(command->state->store, &command->transaction.claims, name, writes,
                         &command->result->fault);
}

void st_command_will_log(st_command *command, uint64_t bytes)
{
    enum { USUAL_OVERHEAD = 256 };
    command->admission.bytes += bytes + USUAL_OVERHEAD;
}

void st_command_will_put(st_command *command, const sc_layout *layout)
{
    int64_t size = sc_layout_bytes(layout);
    st_command_will_log(command, sc_min(size, ST_LARGEST_LOGGED_PUT));
    command->flushes |= size > ST_LARGEST_LOGGED_PUT && st_store_has_log(command->state->store);
}

uint64_t st_command_will_store(st_command *command, st_tensor *tensor)
{
    for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++)
        if (st_tensor_part(tensor, part))
            st_command_will_put(command, &st_tensor_part(tensor, part)->layout);
    return st_store_has_log(command->state->store) ? st_tensor_size(tensor).bytes : 0;
}

void st_command_commit(st_command *command)
{
    st_transaction *transaction = &command->transaction;
    st_result *result = command->result;
    st_receipt *receipt = result->caller->receipt;
    if (result->tensor.name[0])
        st_tensor_stamp(command->state, transaction->version, &result->tensor);
    for (size_t i = 0; i < result->item_count; i++) {
        result->tensor.version = transaction->version; /* for the receipt */
        if (result->items[i].tensor.name[0])
            st_tensor_stamp(command->state, transaction->version, &result->items[i].tensor);
    }
    if (receipt)
        st_result_summarize(result, receipt);
    st_transaction_commit(transaction);
    st_audit(transaction, result->caller);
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
    st_claim_set *claims = &command->transaction.claims;
    st_transaction_abort(&command->transaction);
    if (claims->first) {
        st_store_lock(state->store);
        command->result->dated = true;
        command->result->logged_at = st_claims_logged_at(state->store, claims);
        st_claims_release(state->store, claims, ready);
        st_store_unlock(state->store);
    }
    st_transaction_free(&command->transaction);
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
    assert(command->transaction.claims.ungranted == 0);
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
        command->transaction.receipt = command->result->caller->receipt;
        st_transaction_begin(&command->transaction);
        command->kind->perform(command);
        st_audit_list_writes(&command->transaction.claims, command->result->caller);
    }
    conclude(command, ready);
}

static void run_in_pool(sc_job *job)
{
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    perform(ST_OWNER(job, st_command, job), &ready);
    st_commands_run(&ready);
}

static void submit(st_command *command, st_pool pool)
{
    command->job.run = run_in_pool;
    sc_runtime_submit(command->state->pools[pool], &command->job);
}

static void resume(st_admission *admission)
{
    st_command *command = ST_OWNER(admission, st_command, admission);
    submit(command, command->pool == ST_INLINE ? ST_POOL_SHORT : command->pool);
}

/* True if the command waits for a checkpoint, and so now belongs to another thread. */
static bool waits_for_log(st_command *command, st_pool pool)
{
    st_admission *admission = &command->admission;
    wire_fault *fault = &command->result->fault;
    if (admission->bytes == 0 || fault->cause != WIRE_OK)
        return false;
    *admission = (st_admission){&command->transaction, admission->bytes, fault, .resume = resume};
    if (st_transaction_admit(admission) || !st_command_admit(command, fault))
        return false;
    command->pool = pool;
    st_transaction_await(admission);
    return true;
}

static void dispatch(st_command *command, bool may_inline, st_ready_queue *ready)
{
    st_state *state = command->state;
    bool has_waited = command->waiting_since != 0;
    st_pool pool =
        may_proceed(command) && command->kind->place ? command->kind->place(command) : ST_INLINE;
    if (pool == ST_INLINE && !may_inline)
        pool = ST_POOL_SHORT;
    if (command->flushes && pool != ST_POOL_WORKERS)
        pool = ST_POOL_CODEC;
    command->may_block &= !command->flushes;
    if (waits_for_log(command, pool))
        return;

    if (pool == ST_INLINE || !st_command_admit(command, &command->result->fault)) {
        perform(command, ready);
    } else if (command->may_block && !has_waited && state->queued == 1) {
        /* The pools have no other command, so running it here saves waking two threads in turn. */
        uint64_t start = command->waiting_since;
        perform(command, ready);
        state->stand_in_ns += st_now() - start;
    } else {
        submit(command, pool);
    }
}

void st_commands_run(st_ready_queue *ready)
{
    for (unsigned count = 0; !STAILQ_EMPTY(ready); count++) {
        st_command *command = ST_OWNER(STAILQ_FIRST(ready), st_command, transaction.claims);
        STAILQ_REMOVE_HEAD(ready, link);
        dispatch(command, count < MOST_INLINE, ready);
    }
}

void st_command_start(st_command *command)
{
    st_state *state = command->state;
    wire_fault *fault = &command->result->fault;
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    st_claim_set *claims = &command->transaction.claims;
    bool accepted = fault->cause == WIRE_OK;

    if (accepted && !claims->first) {
        STAILQ_INSERT_TAIL(&ready, claims, link);
    } else if (accepted) {
        st_store_lock(state->store);
        accepted = st_gate_open(state->store, command->result->caller, claims, fault) &&
                   (!st_claims_would_wait(claims) || st_command_admit(command, fault));
        if (accepted)
            st_claims_enqueue(claims, &ready);
        else
            st_claims_close(state->store, claims);
        st_store_unlock(state->store);
    }
    if (!accepted) {
        st_transaction_free(&command->transaction);
        command->kind->finish(command, &ready);
    }
    st_commands_run(&ready);
}
