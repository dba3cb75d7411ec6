/*
 * The followers that a leader has lately heard from. One that falls silent is forgotten after a few
 * seconds, and from then on holds none of the log back. Any thread may call these.
 */
#ifndef SERVER_PERSIST_FOLLOWERS_H
#define SERVER_PERSIST_FOLLOWERS_H

#include "server/common/clock.h"
#include "server/persist/item.h"

#define ST_FOLLOWER_SILENCE (5 * ST_SECOND)

enum { ST_MOST_FOLLOWERS = 64 };

typedef enum st_follower_phase {
    ST_FOLLOWING,
    ST_COPYING, /* so the position is that of its unfinished copy */
    ST_STUCK,   /* it has failed to apply the next record */
    ST_FOLLOWER_PHASES
} st_follower_phase;

extern const char *const st_follower_phases[ST_FOLLOWER_PHASES];

/* What a follower says of itself in each request. */
typedef struct st_follower {
    uint64_t id;      /* of its folder */
    uint64_t history; /* 0 if it has nothing yet */
    uint64_t position;
    uint64_t heard_at; /* set by st_followers_note */
    st_follower_phase phase;
    bool has_flushed;                    /* up to its position */
    char name[ST_FOLLOWER_NAME_MAX + 1]; /* or "" */
} st_follower;

/* Start with the lock's initializer. */
typedef struct st_followers {
    pthread_mutex_t lock;
    size_t count;
    st_follower list[ST_MOST_FOLLOWERS];
} st_followers;

/* A follower's name has the characters of a tensor's. */
bool st_follower_name_check(const char *name, const char *field, wire_fault *fault);

/* Refuses one too many. */
bool st_followers_note(st_followers *self, const st_follower *follower, wire_fault *fault);

/* Returns how many there are. */
size_t st_followers_list(st_followers *self, st_follower out[ST_MOST_FOLLOWERS]);

/* The lowest position that any of them has, or UINT64_MAX. */
uint64_t st_followers_oldest(st_followers *self);

#endif
