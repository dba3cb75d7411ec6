/*
 * All that the daemon remembers and does, apart from HTTP: see tensors.h, calls.h and streams.h.
 * Everything may be called from any thread, and only st_state_drain waits for other work.
 */
#ifndef SERVER_COMMANDS_STATE_H
#define SERVER_COMMANDS_STATE_H

#include "server/commands/pools.h"
#include "server/commands/result.h"
#include "server/persist/snapshots.h"

typedef struct st_stats {
    st_memory_usage memory;
    uint64_t tensors;
    uint64_t tensor_bytes;
    uint64_t executors;
    uint64_t streams;
    uint64_t queued;

    /* Since the start. */
    uint64_t calls;         /* that reached their kernel */
    uint64_t inline_calls;  /* those of them that ran inline */
    uint64_t cache_hits;    /* those of them that reused a prepared index */
    uint64_t inserted_rows; /* into keyed tables */
    uint64_t evicted_rows;  /* from them, for their max_rows */
    uint64_t downloads_cut; /* for lack of memory */
    uint64_t expired;       /* tensors, executors and streams */
    double busy_seconds;    /* of all pools together */
} st_stats;

/* Starts the sweeper and the pools, each of `workers` threads (0: all CPUs). NULL on failure. */
st_state *st_state_create(const st_limits *limits, unsigned workers, wire_fault *fault);

/* Accepts NULL. Waits for queued work. All results and readers have been released. */
void st_state_destroy(st_state *state);

st_memory *st_state_memory(st_state *state);
st_store *st_state_store(st_state *state);

/* The workers' runtime, which has the operators. */
sc_runtime *st_state_runtime(st_state *state);

/* As sc_runtime_submit. */
void st_state_submit(st_state *state, st_pool pool, sc_job *job);

/* Hexadecimal, and new at each start. */
const char *st_state_instance(const st_state *state);

typedef struct st_store_name {
    char text[sizeof "0123456789abcdef"];
} st_store_name;

/* The instance, unless a folder has given one that outlasts restarts. */
st_store_name st_state_store_id(const st_state *state);

st_stats st_state_stats(st_state *state);

/* Ready once a snapshot that began after this call is on disk. Fills `info`. */
void st_state_save(st_state *state, const st_caller *caller, st_snapshots *snapshots,
                   st_snapshot_info *info, st_result *result);

/* Waits until nothing is queued or running, streams included. False if `seconds` passed first. */
bool st_state_drain(st_state *state, double seconds);

/* From now on, a command that has not yet run fails with WIRE_UNAVAILABLE. Running ones finish. */
void st_state_cancel(st_state *state);

#endif
