/* Promotion, standbys, and reading one's own writes from a follower. */
#include "send.h"

uint64_t scd_client_position(const scd_client *client)
{
    return client ? client->seen.position : 0;
}

void scd_client_set_min_position(scd_client *client, uint64_t position)
{
    if (client)
        client->min_position = position;
}

/* These routes are idempotent, so they are repeated as a read is, and need no key. */
static scd_request request_to_one(const scd_client *client, const char *method, const char *path)
{
    scd_request request = scd_request_to(method, path);
    request.mutates = false;
    request.is_about_daemon = true;
    if (client && client->peers.count > 1)
        scd_refuse(&request, WIRE_INVALID, "url",
                   "this needs the URL of one daemon, but %zu were given", client->peers.count);
    return request;
}

scd_status scd_promote(scd_client *client)
{
    scd_request request = request_to_one(client, "POST", "/v1/promote");
    return scd_send(client, &request);
}

scd_status scd_set_standby(scd_client *client, const char *name, bool discarded)
{
    scd_request request = request_to_one(client, "PUT", "/v1/standby");
    wire_text_add(&request.json, "{\"name\":");
    if (name)
        wire_text_quote(&request.json, name);
    else
        wire_text_add(&request.json, "null");
    wire_text_add(&request.json, discarded ? ",\"discarded\":true}" : "}");
    return scd_send(client, &request);
}
