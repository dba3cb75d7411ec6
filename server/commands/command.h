/*
 * A command is one operation on the store, from its claims to its result. It runs in one
 * transaction, which is aborted unless the command commits it.
 *
 *   create, add claims, start -> (wait for the claims) -> place -> (wait for the log) -> perform
 *                             -> release -> finish
 *
 * Each kind of command supplies the steps: `place` checks it and picks the pool that it runs in,
 * `perform` adds its changes and commits them, and `finish` hands over its result.
 *
 * No thread waits for a command. The thread that releases some claims goes on to run the commands
 * that they held up, from a ready queue of its own. It runs a command inline if that is cheap, and
 * otherwise hands it to a pool (pools.h). A command that waits or goes to a pool counts as queued.
 *
 * Invariants: `place` and `perform` run with all claims granted and no lock held, and `finish` runs
 * exactly once, after the claims are released.
 */
#ifndef SERVER_COMMANDS_COMMAND_H
#define SERVER_COMMANDS_COMMAND_H

#include "server/commands/internal.h"
#include "server/commands/result.h"
#include "server/store/transaction.h"

typedef struct st_command st_command;

typedef struct st_command_kind {
    /* Optional: says where `perform` is to run, if not inline, and may prepare for it. */
    st_pool (*place)(st_command *command);
    /* Optional: does the work and fills in the result. Both are skipped once that has a fault. */
    void (*perform)(st_command *command);
    /* Frees the command and completes its result, as st_command_finish does. */
    void (*finish)(st_command *command, st_ready_queue *ready);
    bool essential; /* is neither refused when the queue is full nor cancelled */
} st_command_kind;

/* The first member of each kind's own struct. */
struct st_command {
    sc_job job;
    st_state *state;
    const st_command_kind *kind;
    st_result *result;
    uint64_t waiting_since; /* 0 unless it counts as queued */
    bool may_block;         /* the starting thread may run it, if nothing else is queued */
    st_transaction transaction;

    /* Private. */
    st_admission admission;
    st_pool pool;
    bool flushes; /* a file of its own, which short work must not queue behind */
};

/* `size` zeroed bytes that start with a command. On failure, NULL and a fault in the result. */
void *st_command_create(st_state *state, const st_command_kind *kind, size_t size,
                        st_result *result);

/* On failure, NULL and a fault in the result, which starting it reports. */
st_claim *st_command_claim(st_command *command, const char *name, bool writes);

/* For `place`: says that it will change a tensor without a ttl, and log up to so many bytes. */
void st_command_will_log(st_command *command, uint64_t bytes);

/* The same, for a new tensor. */
void st_command_will_put(st_command *command, const sc_layout *layout);

/* The same, for one that has its bytes and parts. Returns how many bytes the log has to read. */
uint64_t st_command_will_store(st_command *command, st_tensor *tensor);

/* For `perform`: commits, and gives each tensor that the result names its new ETag. */
void st_command_commit(st_command *command);

/* Sees the command through to its `finish`, now or later. */
void st_command_start(st_command *command);

void st_command_finish(st_command *command, st_ready_queue *ready);

/* For streams, which queue a command's claims themselves: counts it as queued, or refuses. */
bool st_command_admit(st_command *command, wire_fault *fault);

/* Runs the commands on `ready`, and those that they let go on. Without the store's lock. */
void st_commands_run(st_ready_queue *ready);

#endif
