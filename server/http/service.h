/* What all requests share. Only the atomics change while a request is being served. */
#ifndef SERVER_HTTP_SERVICE_H
#define SERVER_HTTP_SERVICE_H

#include "server/commands/state.h"
#include "server/common/log.h"
#include "server/follow/follower.h"
#include "server/http/access.h"
#include "server/http/metrics.h"

#include <stdatomic.h>

typedef enum service_phase {
    SERVICE_LOADING,
    SERVICE_COPYING, /* a follower has nothing to load yet */
    SERVICE_READY,
    SERVICE_DRAINING
} service_phase;

typedef struct http_service {
    const server_options *options;
    const struct http_route *routes; /* ended by a row without a method */
    logger log;
    http_access access;
    st_state *state;
    metrics *metrics;

    /* These may be looked at only by an admitted request, but the last also while copying. */
    st_snapshots *snapshots; /* NULL without a data folder */
    st_redo *redo;           /* NULL without a log */
    follower *follower;      /* NULL unless the daemon started as one */

    _Atomic service_phase phase;
    atomic_size_t admitted; /* requests that were admitted and are not finished */
    atomic_size_t sending;  /* those of them that a follower has answered, and so need no tensor */
    atomic_size_t ids_made; /* for requests that brought none */
} http_service;

static inline bool service_follows(const http_service *service)
{
    return service->redo && service->redo->follows;
}

#endif
