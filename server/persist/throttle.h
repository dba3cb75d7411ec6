/*
 * Bounds the log, by holding back the writers that outrun a checkpoint.
 *
 * A transaction asks for an allowance before it begins, and waits without a thread while the log
 * is too long. It has not begun, so the checkpoint that it waits for never waits for it. During a
 * checkpoint the log may grow only in step with the copying, so writers slow down evenly and do
 * not run into a wall. If checkpoints fail, those who would wait are refused.
 *
 * Any thread may call these, but only the checkpoints' thread the last four.
 */
#ifndef SERVER_PERSIST_THROTTLE_H
#define SERVER_PERSIST_THROTTLE_H

#include "server/store/transaction.h"

typedef struct st_throttle {
    pthread_mutex_t lock;
    uint64_t logged; /* bytes that only a checkpoint frees: records, bodies, rows cut from a file */
    uint64_t promised; /* the allowances that are out */
    uint64_t limit;    /* for both together */
    uint64_t pace;     /* for `logged` alone */
    uint64_t freeing;  /* what the running checkpoint will free */
    uint64_t held_back;
    bool has_refused;
    STAILQ_HEAD(st_admissions, st_admission) waiting;
    wire_fault failure; /* of the last checkpoint */
} st_throttle;

void st_throttle_init(st_throttle *self);

/* As st_transaction_admit and st_transaction_await. */
bool st_throttle_admit(st_throttle *self, st_admission *admission);
void st_throttle_await(st_throttle *self, st_admission *admission);

/* Takes back an allowance, of which `logged` bytes were used. */
void st_throttle_settle(st_throttle *self, uint64_t allowance, uint64_t logged);

typedef struct st_throttle_stats {
    uint64_t logged;
    uint64_t held_back; /* transactions that ever had to wait, or were refused */
    bool is_pressed;    /* some wait now, or were refused since the last checkpoint began */
} st_throttle_stats;

st_throttle_stats st_throttle_stats_of(st_throttle *self);

void st_throttle_set_limit(st_throttle *self, uint64_t limit);

/* A checkpoint begins, has copied a share from 0 to 1, and ends. `fault` is NULL for a success. */
void st_throttle_begin(st_throttle *self);
void st_throttle_progress(st_throttle *self, double share);
void st_throttle_end(st_throttle *self, const wire_fault *fault);

#endif
