/* What all requests share. Only the atomics change once the transport has started. */
#ifndef SERVER_HTTP_SERVICE_H
#define SERVER_HTTP_SERVICE_H

#include "server/commands/state.h"
#include "server/common/log.h"
#include "server/http/access.h"
#include "server/http/metrics.h"

#include <stdatomic.h>

typedef enum service_phase { SERVICE_LOADING, SERVICE_READY, SERVICE_DRAINING } service_phase;

typedef struct http_service {
    const server_options *options;
    const struct http_route *routes; /* ended by a row without a method */
    logger log;
    http_access access;
    st_state *state;
    metrics *metrics;
    st_snapshots *snapshots; /* NULL without a data folder; not to be looked at while loading */
    st_wal *wal;             /* NULL without a log; likewise */

    _Atomic service_phase phase;
    atomic_size_t admitted; /* requests that were admitted and are not finished */
    atomic_size_t ids_made; /* for requests that brought none */
} http_service;

#endif
