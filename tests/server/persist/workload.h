/* A mixed workload that runs on the recorder, and notes the tensors and keys after each call. */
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
    node node;
    recording *tape;
    size_t calls;
    uint64_t keys;                  /* the sum of those that must come back */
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

/* A note is the hash of the tensors, plus each idempotency key. */
uint64_t hash_tensors(st_state *state);
bool add_key(void *sum, wire_span encoded);

/* The `failing`th step of the disk fails, unless that is 0. */
void run_workload(st_durability durability, long failing);
void discard_workload(void);

#endif
