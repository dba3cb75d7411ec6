#include "server/persist/history.h"

#include "server/common/draw.h"
#include "server/persist/standby.h"

static st_identity next_identity(const st_redo *redo, uint64_t store, bool lossy)
{
    return (st_identity){store, st_store_stats_of(redo->store).history, lossy};
}

bool st_history_begin(st_redo *redo, st_history_start start, wire_fault *fault)
{
    bool has_log = st_store_has_log(redo->store);
    st_identity old = redo->lineage.identity;
    bool is_whole = old.store && !old.lossy && has_log;
    st_identity identity = next_identity(redo, is_whole ? old.store : start.new_id, start.lossy);
    st_role *role = &redo->lineage.role;
    if (!has_log)
        *role = (st_role){role->term, .promoted = role->promoted};
    if (start.standby)
        memcpy(role->standby, start.standby, strnlen(start.standby, ST_FOLLOWER_NAME_MAX));
    st_standby_resume(redo);
    if (!start.is_logged) {
        redo->lineage.identity = identity;
        return true;
    }
    /* If no crash could tell the difference, the daemon starts on a full disk, and logs it later.
     */
    bool may_wait = identity.store == old.store && identity.lossy == old.lossy;
    redo->owes_history = true;
    wire_fault ignored;
    return st_redo_record_lineage(redo, identity, *role, may_wait ? &ignored : fault) || may_wait;
}

bool st_history_close(st_redo *redo)
{
    st_lineage *lineage = &redo->lineage;
    wire_fault ignored;
    pthread_mutex_lock(&lineage->changing);
    st_identity identity = lineage->identity;
    identity.lossy = false;
    bool is_closed = st_redo_record_lineage(redo, identity, lineage->role, &ignored);
    pthread_mutex_unlock(&lineage->changing);
    return is_closed;
}

bool st_history_promote(st_redo *redo, bool lossy, wire_fault *fault)
{
    st_lineage *lineage = &redo->lineage;
    pthread_mutex_lock(&lineage->changing);
    bool is_standby = st_standby_state_of(redo, &lineage->role) == ST_STANDBY_READY;
    bool is_promoted = st_redo_record_lineage(
        redo, next_identity(redo, is_standby ? lineage->identity.store : st_draw(), lossy),
        (st_role){lineage->role.term + 1, .promoted = redo->follower_id}, fault);
    pthread_mutex_unlock(&lineage->changing);
    return is_promoted;
}
