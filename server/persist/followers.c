#include "server/persist/followers.h"

const char *const st_follower_phases[ST_FOLLOWER_PHASES] = {
    [ST_FOLLOWING] = "following", [ST_COPYING] = "copying", [ST_STUCK] = "stuck"};

bool st_follower_name_check(const char *name, const char *field, wire_fault *fault)
{
    return (strlen(name) <= ST_FOLLOWER_NAME_MAX && wire_name_check(name, field, fault)) ||
           WIRE_FAIL(fault, WIRE_INVALID, field,
                     "%s is \"%s\", but must be 1 to %d letters, digits, '_', '.' or '-', and not "
                     "start with one of the last two",
                     field, wire_shown(name).text, ST_FOLLOWER_NAME_MAX);
}

static void lock_and_forget(st_followers *self)
{
    pthread_mutex_lock(&self->lock);
    uint64_t now = self->count > 0 ? st_now() : 0;
    for (size_t i = self->count; i-- > 0;)
        if (self->list[i].heard_at + ST_FOLLOWER_SILENCE < now)
            self->list[i] = self->list[--self->count];
}

/*
 * Only a token that may write can give a name. So one that only reads cannot pass for a follower
 * that has a name, or take the last place from it.
 */
bool st_followers_note(st_followers *self, const st_follower *follower, wire_fault *fault)
{
    lock_and_forget(self);
    st_follower *place = self->list;
    while (place < self->list + self->count &&
           (place->id != follower->id || strcmp(place->name, follower->name) != 0))
        place++;
    size_t most = ST_MOST_FOLLOWERS - (follower->name[0] ? 0 : 4);
    bool is_new = place == self->list + self->count, fits = !is_new || self->count < most;
    if (fits) {
        self->count += is_new;
        *place = *follower;
        place->heard_at = st_now();
    }
    pthread_mutex_unlock(&self->lock);
    return fits ||
           WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "this leader already has %zu followers", most);
}

size_t st_followers_list(st_followers *self, st_follower out[ST_MOST_FOLLOWERS])
{
    lock_and_forget(self);
    size_t count = self->count;
    memcpy(out, self->list, count * sizeof *out);
    pthread_mutex_unlock(&self->lock);
    return count;
}

uint64_t st_followers_oldest(st_followers *self)
{
    uint64_t oldest = UINT64_MAX;
    lock_and_forget(self);
    for (size_t i = 0; i < self->count; i++)
        oldest = self->list[i].position < oldest ? self->list[i].position : oldest;
    pthread_mutex_unlock(&self->lock);
    return oldest;
}
