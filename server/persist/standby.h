/*
 * A leader's side of its standby: the follower that must have flushed a write before any reply
 * shows it.
 *
 *   none -> named -> bound to the first folder that gives the name -> leaving -> none, or another
 *
 * Each step is a record of the role. From the first on, the log is safe only as far as the standby
 * has confirmed it. So one that has the record of its binding has every answered write, and may be
 * promoted under the same store id. It may believe that for as long as it lacks the record of its
 * leaving. If it does not confirm that one, the leader takes a new store id instead.
 *
 * Any thread may call these. Those that take a fault wait for a flush.
 */
#ifndef SERVER_PERSIST_STANDBY_H
#define SERVER_PERSIST_STANDBY_H

#include "server/persist/redo.h"

/* What replies could show at the last look, so that a restart need not doubt it. */
typedef struct st_confirmed {
    int file; /* start with -1 */
    uint64_t position, history;
} st_confirmed;

/* At a leader's start, before its history begins. */
void st_standby_resume(st_redo *redo);

/* Now and then, from one thread. It flushes nothing, since an older position is safe too. */
void st_standby_save(st_redo *redo, st_confirmed *saved);

/* Whether this follower is to be bound before it is heard. */
bool st_standby_awaits(st_redo *redo, const st_follower *follower);
bool st_standby_bind(st_redo *redo, const st_follower *follower, wire_fault *fault);

/* Notes that the standby is there, and what it confirms. False for any other follower. */
bool st_standby_hear(st_redo *redo, const st_follower *follower);

/*
 * The two steps to a standby of this name, or to none for "". Between them, wait a while for
 * ST_SHARED to reach `role_at`. `is_discarded` promises that the old one will never be promoted.
 */
bool st_standby_give_notice(st_redo *redo, const char *name, wire_fault *fault);
bool st_standby_appoint(st_redo *redo, const char *name, bool is_discarded, wire_fault *fault);

typedef enum st_standby_state {
    ST_STANDBY_NONE,
    ST_STANDBY_WAITING, /* it lacks the last record of the role */
    ST_STANDBY_READY,
    ST_STANDBY_AWAY,
} st_standby_state;

/* On a follower: READY if it is the standby itself, and otherwise NONE. */
st_standby_state st_standby_state_of(st_redo *redo, const st_role *role);

#endif
