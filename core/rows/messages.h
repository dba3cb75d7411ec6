/*
 * The form that the row operators lower to. Message e is one row of `values`, perhaps times a
 * weight. The check pass groups the messages by the row that they go to, keeping their order, and
 * each such segment is then reduced by one task. No message is ever stored.
 */
#ifndef ROWS_MESSAGES_H
#define ROWS_MESSAGES_H

#include "engine/sort.h"
#include "runtime/machine.h"

/* Messages and rows are numbered in 32 bits. */
#define SC_MOST_ROWS ((int64_t)SC_SKIP - 1)

enum { SC_ABSENT = -1 };

/* Which of the operator's inputs has each role, or SC_ABSENT. */
typedef struct sc_roles {
    int target, index; /* both, or else `offsets` */
    int offsets;
    int values, sources, weights;
} sc_roles;

typedef struct sc_messages {
    /* What an operator fills in. */
    sc_roles roles;
    int axis;
    sc_reduce reduce;
    bool resumes; /* a row starts from its own cells, and not from its first message */
    sc_bounds bounds;

    int64_t count, rows, value_rows;
    int64_t width; /* cells a row */
    sc_dtype dtype, accumulator;
    uint64_t traffic;
    sc_sort sort;
    uint64_t kept_at; /* in the workspace, for a run without a cache */
} sc_messages;

static inline bool sc_is_half(sc_dtype dtype)
{
    return dtype == SC_FLOAT16 || dtype == SC_BFLOAT16;
}

/*
 * Fills in the rest of `messages`, and all of `tiling`. `passes` is how many times a step reads or
 * writes a row of the target's size. Afterwards the operator may add to the end of the workspace.
 */
void sc_messages_tile(sc_messages *messages, const sc_signature *signature, int passes,
                      sc_tiling *tiling);

#endif
