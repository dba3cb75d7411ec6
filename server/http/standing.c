#include "server/http/standing.h"

static const char *role_of(bool follows)
{
    return follows ? "follower" : "leader";
}

standing standing_of(const http_service *service)
{
    st_redo *redo = service->redo;
    return (standing){role_of(service_follows(service)), redo ? redo->lineage.term : 1,
                      redo ? st_wal_reached(redo->wal, ST_SAFE) : 0};
}

void standing_add_headers(http_request *request)
{
    http_service *service = request->service;
    http_reply *reply = &request->reply;
    standing now = {.role = role_of(service->options->follow)};
    if (!request->admitted)
        service->admitted++; /* so that no copy is loaded meanwhile */
    if (request->admitted || service->phase >= SERVICE_READY) {
        now = standing_of(service);
        reply_header(reply, "Scatterd-Store", st_state_store_id(service->state).text);
    }
    if (!request->admitted)
        service->admitted--;
    /* A promotion may have come since, but the role tells a client what a 409 meant. */
    reply_header(reply, "Scatterd-Role", request->caller.asks_follower ? role_of(true) : now.role);
    reply_number(reply, "Scatterd-Term", now.term);
    reply_number(reply, "Scatterd-Position", now.position);
}
