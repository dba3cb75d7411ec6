#include "server/persist/standby.h"

#include "server/common/clock.h"
#include "server/common/draw.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#define CONFIRMED "confirmed"
#define SILENCE (2 * ST_SECOND) /* after which it is away */

/* Across a restart */

typedef struct stored {
    uint64_t position, checksum;
} stored;

static stored seal(uint64_t position, uint64_t history)
{
    return (stored){position, XXH3_64bits_withSeed(&position, sizeof position, history)};
}

static uint64_t read_confirmed(const st_redo *redo)
{
    stored found = {0};
    int file = openat(redo->folder.root, CONFIRMED, O_RDONLY | O_CLOEXEC);
    bool is_whole = file >= 0 && read(file, &found, sizeof found) == sizeof found &&
                    found.checksum == seal(found.position, redo->lineage.identity.history).checksum;
    if (file >= 0)
        close(file);
    return is_whole ? found.position : 0;
}

void st_standby_resume(st_redo *redo)
{
    const st_role *role = &redo->lineage.role;
    if (!role->standby[0])
        return;
    uint64_t confirmed = read_confirmed(redo), end = st_wal_end(redo->wal);
    confirmed = confirmed < end ? confirmed : end;
    redo->standby_until = 0;
    redo->files.standby_position = role->standby_id ? 0 : UINT64_MAX;
    redo->role_at = end;
    st_wal_limit(redo->wal, 0);
    st_wal_raise(redo->wal, confirmed, role->standby_id ? 0 : confirmed);
}

void st_standby_save(st_redo *redo, st_confirmed *saved)
{
    const st_folder *folder = &redo->folder;
    uint64_t position = st_wal_safe_limit(redo->wal);
    uint64_t history = st_lineage_identity(&redo->lineage).history;
    if (position == UINT64_MAX || (position == saved->position && history == saved->history))
        return;
    if (saved->file < 0)
        saved->file = folder->disk->create(folder->root, CONFIRMED);
    stored sealed = seal(position, history);
    if (saved->file >= 0 && folder->disk->write(saved->file, &sealed, sizeof sealed, 0) == 0)
        *saved = (st_confirmed){saved->file, position, history};
}

/* Hearing */

static bool has_its_name(const st_role *role, const st_follower *follower)
{
    return role->standby[0] && strcmp(role->standby, follower->name) == 0;
}

bool st_standby_awaits(st_redo *redo, const st_follower *follower)
{
    st_role role = st_lineage_role(&redo->lineage);
    return has_its_name(&role, follower) && role.standby_id != follower->id;
}

bool st_standby_bind(st_redo *redo, const st_follower *follower, wire_fault *fault)
{
    st_lineage *lineage = &redo->lineage;
    pthread_mutex_lock(&lineage->changing);
    st_role role = lineage->role;
    bool is_fine = !has_its_name(&role, follower) || role.standby_id == follower->id;
    if (!is_fine && role.standby_id) {
        wire_fault_set(fault, WIRE_CONFLICT, "name",
                       "the name \"%s\" is bound to another folder; to replace that standby, give "
                       "this follower a new name",
                       role.standby);
    } else if (!is_fine) {
        role.standby_id = follower->id;
        is_fine = st_redo_record_lineage(redo, lineage->identity, role, fault);
    }
    pthread_mutex_unlock(&lineage->changing);
    return is_fine;
}

static uint64_t present_until(const st_follower *follower, uint64_t heard_at)
{
    return follower->phase == ST_FOLLOWING ? heard_at + SILENCE : 0;
}

bool st_standby_hear(st_redo *redo, const st_follower *follower)
{
    st_lineage *lineage = &redo->lineage;
    pthread_mutex_lock(&lineage->lock); /* so that a dismissal comes wholly before or after */
    bool is_it = has_its_name(&lineage->role, follower) && lineage->role.standby_id == follower->id;
    if (is_it)
        redo->standby_until = present_until(follower, st_now());
    if (is_it && follower->has_flushed)
        redo->files.standby_position = follower->position;
    pthread_mutex_unlock(&lineage->lock);
    if (is_it && follower->has_flushed && follower->phase != ST_COPYING)
        st_wal_raise(redo->wal, follower->position, follower->position);
    return is_it;
}

/* Changing */

static bool stays(const st_role *role, const char *name)
{
    return strcmp(role->standby, name) == 0 && !role->is_leaving;
}

bool st_standby_give_notice(st_redo *redo, const char *name, wire_fault *fault)
{
    st_lineage *lineage = &redo->lineage;
    pthread_mutex_lock(&lineage->changing);
    st_role role = lineage->role;
    bool is_due = role.standby_id && !role.is_leaving && !stays(&role, name);
    role.is_leaving = true;
    bool is_given = !is_due || st_redo_record_lineage(redo, lineage->identity, role, fault);
    pthread_mutex_unlock(&lineage->changing);
    return is_given;
}

/* One that already follows under the name has no need to refuse writes while it is bound. */
static uint64_t presence_of(st_redo *redo, const st_role *role)
{
    st_follower followers[ST_MOST_FOLLOWERS];
    for (size_t i = st_followers_list(&redo->followers, followers); i-- > 0;)
        if (has_its_name(role, &followers[i]) && followers[i].phase == ST_FOLLOWING)
            return present_until(&followers[i], followers[i].heard_at);
    return role->standby[0] ? 0 : UINT64_MAX;
}

/* Replies are held back before the record is placed, and let go only once it is flushed. */
static bool appoint(st_redo *redo, st_identity identity, st_role role, wire_fault *fault)
{
    const st_role *now = &redo->lineage.role;
    st_wal_limit(redo->wal, UINT64_MAX);
    bool is_recorded = st_redo_record_lineage(redo, identity, role, fault);
    if (is_recorded) {
        redo->standby_until = presence_of(redo, now);
        redo->files.standby_position = UINT64_MAX;
    }
    if (!now->standby[0])
        st_wal_raise(redo->wal, UINT64_MAX, UINT64_MAX);
    return is_recorded;
}

bool st_standby_appoint(st_redo *redo, const char *name, bool is_discarded, wire_fault *fault)
{
    st_lineage *lineage = &redo->lineage;
    pthread_mutex_lock(&lineage->changing);
    st_role old = lineage->role, role = {old.term, .promoted = old.promoted};
    memcpy(role.standby, name, strnlen(name, ST_FOLLOWER_NAME_MAX));
    st_identity identity = lineage->identity;
    bool knows = old.is_leaving && st_wal_reached(redo->wal, ST_SHARED) >= redo->role_at;
    if (old.standby_id && !knows && !is_discarded)
        identity.store = st_draw();
    bool is_done = stays(&old, name) || appoint(redo, identity, role, fault);
    pthread_mutex_unlock(&lineage->changing);
    return is_done;
}

st_standby_state st_standby_state_of(st_redo *redo, const st_role *role)
{
    if (redo->follows)
        return role->standby_id == redo->follower_id && !role->is_leaving ? ST_STANDBY_READY
                                                                          : ST_STANDBY_NONE;
    if (!role->standby_id)
        return role->standby[0] ? ST_STANDBY_WAITING : ST_STANDBY_NONE;
    if (st_now() >= redo->standby_until)
        return ST_STANDBY_AWAY;
    bool knows = st_wal_reached(redo->wal, ST_SHARED) >= redo->role_at;
    return knows && !role->is_leaving ? ST_STANDBY_READY : ST_STANDBY_WAITING;
}
