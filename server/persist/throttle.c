#include "server/persist/throttle.h"

enum { HEAD_START = 16 << 20 }; /* of the log, over a checkpoint */
#define NO_PACE UINT64_MAX      /* between checkpoints */

void st_throttle_init(st_throttle *self)
{
    *self = (st_throttle){PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .pace = NO_PACE,
                          .waiting = STAILQ_HEAD_INITIALIZER(self->waiting)};
}

/*
 * With the lock. Anything fits an empty log, since waiting could not help. While a checkpoint runs
 * a transaction may pass the `first` that waits, if it leaves the room that this one will need.
 */
static bool grant(st_throttle *self, st_admission *admission, const st_admission *first)
{
    uint64_t taken = self->logged + self->promised, wanted = taken + admission->bytes;
    if (taken > 0 && (wanted > self->limit || self->logged > self->pace))
        return false;
    if (first && (self->pace == NO_PACE || wanted - self->freeing + first->bytes > self->limit))
        return false;
    self->promised += admission->bytes;
    admission->transaction->allowance = admission->bytes;
    return true;
}

/* With the lock. False if it has to wait on. */
static bool decide(st_throttle *self, st_admission *admission)
{
    if (grant(self, admission, STAILQ_FIRST(&self->waiting)))
        return true;
    if (self->failure.cause == WIRE_OK)
        return false;
    wire_fault_set(admission->fault, WIRE_NO_SPACE, NULL,
                   "the log is at its limit, and no checkpoint can shorten it: %.350s",
                   self->failure.message);
    return self->has_refused = true;
}

/* Releases the lock, and resumes the waiters that have their answer. */
static void unlock_and_resume(st_throttle *self)
{
    struct st_admissions all = STAILQ_HEAD_INITIALIZER(all), due = STAILQ_HEAD_INITIALIZER(due);
    STAILQ_CONCAT(&all, &self->waiting);
    for (st_admission *next, *each = STAILQ_FIRST(&all); each; each = next) {
        next = STAILQ_NEXT(each, link);
        struct st_admissions *list = decide(self, each) ? &due : &self->waiting;
        STAILQ_INSERT_TAIL(list, each, link);
    }
    pthread_mutex_unlock(&self->lock);
    for (st_admission *next, *each = STAILQ_FIRST(&due); each; each = next) {
        next = STAILQ_NEXT(each, link);
        each->resume(each);
    }
}

bool st_throttle_admit(st_throttle *self, st_admission *admission)
{
    pthread_mutex_lock(&self->lock);
    bool admitted = grant(self, admission, STAILQ_FIRST(&self->waiting));
    pthread_mutex_unlock(&self->lock);
    return admitted;
}

void st_throttle_await(st_throttle *self, st_admission *admission)
{
    pthread_mutex_lock(&self->lock);
    self->held_back++;
    STAILQ_INSERT_TAIL(&self->waiting, admission, link);
    unlock_and_resume(self);
}

void st_throttle_settle(st_throttle *self, uint64_t allowance, uint64_t logged)
{
    pthread_mutex_lock(&self->lock);
    self->promised -= allowance;
    self->logged += logged;
    unlock_and_resume(self);
}

st_throttle_stats st_throttle_stats_of(st_throttle *self)
{
    pthread_mutex_lock(&self->lock);
    st_throttle_stats stats = {self->logged, self->held_back,
                               self->has_refused || !STAILQ_EMPTY(&self->waiting)};
    pthread_mutex_unlock(&self->lock);
    return stats;
}

void st_throttle_set_limit(st_throttle *self, uint64_t limit)
{
    pthread_mutex_lock(&self->lock);
    self->limit = limit;
    unlock_and_resume(self);
}

void st_throttle_begin(st_throttle *self)
{
    pthread_mutex_lock(&self->lock);
    self->freeing = self->logged;
    self->pace = self->freeing + HEAD_START;
    self->failure.cause = WIRE_OK;
    self->has_refused = false;
    unlock_and_resume(self);
}

void st_throttle_progress(st_throttle *self, double share)
{
    pthread_mutex_lock(&self->lock);
    uint64_t left = self->limit > self->freeing ? self->limit - self->freeing : 0;
    uint64_t pace = self->freeing + HEAD_START + (uint64_t)((double)left * share);
    self->pace = pace > self->pace ? pace : self->pace;
    unlock_and_resume(self);
}

void st_throttle_end(st_throttle *self, const wire_fault *fault)
{
    pthread_mutex_lock(&self->lock);
    if (fault)
        self->failure = *fault;
    else
        self->logged -= self->freeing;
    self->pace = NO_PACE;
    unlock_and_resume(self);
}
