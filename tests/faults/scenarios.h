/* One request of each kind, and what the daemon holds when it arrives. */
#ifndef FAULTS_SCENARIOS_H
#define FAULTS_SCENARIOS_H

#include "support/raw.h"

enum {
    KEYED = 1 << 0,    /* brings an Idempotency-Key */
    VARIES = 1 << 1,   /* the answer holds an id or a time */
    BRIEF = 1 << 2,    /* takes effect, so it may be answered as `meta` when memory is short */
    FRAMED = 1 << 3,   /* the zeros are binary operands */
    CHUNKED = 1 << 4,  /* of a length that is not told */
    DEFLATED = 1 << 5, /* compressed */
    QUEUED = 1 << 6,   /* on the stream, whose synchronize tells the outcome */
    REDIAL = 1 << 7,   /* on a new connection */
    TABLES = 1 << 8,   /* needs the keyed table "users", and "table" with a part */
};

typedef struct scenario {
    const char *name;
    int status;
    unsigned flags;
    const char *line; /* here and in `body`, $E is the executor and $S the stream */
    const char *body; /* ' stands for " and @ for NUL */
    size_t zeros;     /* bytes that follow it */
    const char *header;
} scenario;

extern const scenario scenarios[];
extern const size_t scenario_count;

typedef struct stage {
    short_text executor, stream;
    unsigned key;
} stage;

/* Makes the tensors, the executor and the stream that the scenarios name, and picks a new key. */
void stage_set(stage *self, const scenario *for_scenario, raw_conn *c);

/* Sends the request and reads its reply. */
int scenario_play(const scenario *self, const stage *on, raw_conn *c);

#endif
