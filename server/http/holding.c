#include "server/http/holding.h"

#include "server/http/standing.h"

#include <inttypes.h>

#define CATCHING_UP (5 * ST_SECOND)
#define LOOK_AGAIN (ST_SECOND / 2) /* at the client, and at whether a copy is to be loaded */

static bool has_reached(const http_request *request, st_level level)
{
    return request->waiter.position <= st_wal_reached(request->service->redo->wal, level);
}

bool holding_is_due(const http_request *request)
{
    return has_reached(request, request->waiter.level) || st_now() >= request->waiter.deadline;
}

/* Gives the waiter its next deadline. Returns for how long it has waited. */
static uint64_t wait_on(http_request *request)
{
    uint64_t now = st_now();
    if (request->waiter.deadline == 0)
        request->waiting_since = now;
    request->waiter.deadline = now + LOOK_AGAIN;
    return now - request->waiting_since;
}

bool holding_keeps_request(http_request *request)
{
    const http_service *service = request->service;
    uint64_t wanted = request->min_position, reached = standing_of(service).position;
    if (reached >= wanted) {
        request->min_position = 0;
        return false;
    }
    request->waiter.level = ST_SAFE;
    request->waiter.position = wanted;
    uint64_t waited = wait_on(request);
    if (waited + LOOK_AGAIN > CATCHING_UP)
        request->waiter.deadline = request->waiting_since + CATCHING_UP;
    return (service->redo && service->phase == SERVICE_READY && waited < CATCHING_UP) ||
           WIRE_FAIL(&request->fault, WIRE_UNAVAILABLE, "Scatterd-Min-Position",
                     "Scatterd-Min-Position is %" PRIu64
                     ", but this daemon has come only as far as %" PRIu64,
                     wanted, reached);
}

/* Only an admitted request has seen any tensor. One that is too large must not be read to its end.
 */
static bool may_show_changes(const http_request *request)
{
    wire_cause cause = request->fault.cause;
    return request->admitted && request->service->redo && cause != WIRE_TOO_LARGE &&
           cause != WIRE_UNAVAILABLE;
}

static st_waiter waiter_for_reply(const http_request *request)
{
    const st_result *result = &request->result;
    bool shows_tensors = request->route && !(request->route->flags & ROUTE_OWN);
    return (st_waiter){shows_tensors ? ST_SAFE : ST_KEPT,
                       .position = result->dated ? result->logged_at
                                                 : st_wal_end(request->service->redo->wal)};
}

/* The standby that was dismissed meanwhile may lead that store now, and lack this write. */
static bool has_lost_its_store(const http_request *request)
{
    return request->store && request->waiter.level == ST_SAFE && !request->caller.asks_follower &&
           request->store != st_store_id(st_state_store(request->service->state));
}

/* Only a standby can keep a reply waiting without end. A refusal would say that nothing changed. */
static bool gives_up(http_request *request, uint64_t waited)
{
    uint64_t patience = request->service->options->idle_timeout_ms * (ST_SECOND / 1000);
    return waited >= LOOK_AGAIN && has_reached(request, ST_KEPT) &&
           (waited > patience || request->connection->has_gone(request->connection));
}

bool holding_keeps_reply(http_request *request)
{
    if (!may_show_changes(request))
        return false;
    if (request->waiter.deadline == 0)
        request->waiter = waiter_for_reply(request);
    bool is_safe = has_reached(request, request->waiter.level);
    request->is_dropped =
        is_safe ? has_lost_its_store(request) : gives_up(request, wait_on(request));
    return !is_safe && !request->is_dropped;
}
