/* A script of calls that runs on the recorder, and notes the tensors and keys after each call. */
#ifndef TESTS_SERVER_PERSIST_WORKLOAD_H
#define TESTS_SERVER_PERSIST_WORKLOAD_H

#include "fixture.h"
#include "recorder.h"

enum { MOST_CALLS = 64 };

/* A store on a folder. */
typedef struct node {
    st_state *state;
    st_snapshots *snapshots;
    wire_fault fault;
    atomic_bool log_failed;
} node;

typedef struct workload {
    short_text folder, image;
    st_durability durability;
    uint64_t store_id;
    node node;
    recording *tape;
    size_t calls;
    uint64_t notes[MOST_CALLS];     /* after so many calls */
    size_t answered_at[MOST_CALLS]; /* the count of events by then, or 0 */
    size_t refusals;
    long failing;
    pending *slow;
    atomic_bool slow_has_written;
} workload;

/* The one under way. */
extern workload run;

bool node_start(node *self, const char *folder, st_durability durability);
void node_stop(node *self, recording *tape, bool killed);

/* A note: the hash of the tensors and the idempotency keys that a restart must bring back. */
uint64_t hash_store(st_state *state);

/* Starts afresh, with empty folders. */
void prepare_workload(st_durability durability);

/* A script is a list of these, ended by NULL. */
typedef void (*act)(void);
extern const act tensors_script[], tables_script[];

/* Prepares too. The `failing`th step of the disk fails, unless that is 0. */
void run_workload(const act *acts, st_durability durability, long failing);
void discard_workload(void);

/* The rest is for the scripts. */

#define STATE run.node.state

/* Notes the store after a call. One that was refused must have changed nothing. */
void note(st_result result);

/* Waits as a reply does under sync. A lazy log promises only what has been flushed. */
void answer(void);

/* Each of these is noted. The first runs under an idempotency key. */
void put_once(const char *name, const char *json);
void resize(const char *name, int64_t rows, wire_tensor filler);
void move_for(const char *name, const char *to, double ttl);
void move(const char *name, const char *to);
extern const wire_tensor fives, draws;

void snapshot(bool fuzzy);

/* A refusal starts a checkpoint of its own, which must be over before a hook is set. */
void outwait_checkpoint(void);

/* A kill leaves the last call in the page cache, and the next start must flush it. */
void restart_after_kill(void);

#endif
