/* Choosing a standby and promoting a follower, and how both appear in GET /v1 and the metrics. */
#include "server/api/role.h"

#include "base/checked.h"
#include "server/api/common.h"
#include "server/api/routes.h"
#include "server/common/clock.h"
#include "server/http/body.h"
#include "server/http/standing.h"
#include "server/persist/standby.h"

#include <inttypes.h>

#define PATIENCE (2 * ST_SECOND) /* for a standby to confirm a record of the role */

/* Describing */

/* Leaves out those that have no whole copy yet. Their positions become their lags. */
static size_t list_lags(st_redo *redo, st_follower out[ST_MOST_FOLLOWERS])
{
    size_t count = 0, listed = st_followers_list(&redo->followers, out);
    uint64_t flushed = st_wal_reached(redo->wal, ST_FLUSHED);
    for (size_t i = 0; i < listed; i++) {
        out[i].position = flushed - out[i].position;
        if (out[i].phase != ST_COPYING)
            out[count++] = out[i];
    }
    return count;
}

static void write_text_or_null(wire_text *text, const char *string)
{
    if (string && *string)
        wire_text_quote(text, string);
    else
        wire_text_add(text, "null");
}

static void write_followers(wire_text *text, st_redo *redo)
{
    st_follower followers[ST_MOST_FOLLOWERS];
    size_t count = redo ? list_lags(redo, followers) : 0;
    wire_text_add(text, ",\"followers\":[");
    for (size_t i = 0; i < count; i++) {
        wire_text_add(text, i ? ",{\"name\":" : "{\"name\":");
        write_text_or_null(text, followers[i].name);
        wire_text_printf(text, ",\"lag_bytes\":%" PRIu64 "}", followers[i].position);
    }
    wire_text_add(text, "]");
}

static void write_leader(wire_text *text, const http_service *service)
{
    follower_status status = follower_status_of(service->follower);
    wire_text_add(text, ",\"leader\":{\"url\":");
    write_text_or_null(text, service->options->follow);
    wire_text_printf(text,
                     ",\"lag_bytes\":%" PRIu64 ",\"lag_seconds\":%.3f,\"error\":", status.lag_bytes,
                     status.lag_seconds);
    write_text_or_null(text, status.fault.message);
    wire_text_add(text, "}");
}

static st_standby_state standby_of(st_redo *redo, st_role *role)
{
    if (!redo)
        return ST_STANDBY_NONE;
    *role = st_lineage_role(&redo->lineage);
    return st_standby_state_of(redo, role);
}

void role_write_members(wire_text *text, const http_service *service)
{
    static const char *const states[] = {
        [ST_STANDBY_WAITING] = "waiting", [ST_STANDBY_READY] = "ready", [ST_STANDBY_AWAY] = "away"};
    standing now = standing_of(service);
    wire_text_printf(text,
                     "\"store\":\"%s\",\"role\":\"%s\",\"term\":%" PRIu64 ",\"position\":%" PRIu64,
                     st_state_store_id(service->state).text, now.role, now.term, now.position);
    st_role role;
    st_standby_state state = standby_of(service->redo, &role);
    if (state == ST_STANDBY_NONE)
        wire_text_add(text, ",\"standby\":null");
    else
        wire_text_printf(text, ",\"standby\":{\"name\":\"%s\",\"state\":\"%s\"}", role.standby,
                         states[state]);
    if (service_follows(service))
        write_leader(text, service);
    else
        write_followers(text, service->redo);
}

static void write_leader_metrics(wire_text *text, st_redo *redo)
{
    st_follower followers[ST_MOST_FOLLOWERS];
    size_t count = list_lags(redo, followers);
    uint64_t lag = 0;
    for (size_t i = 0; i < count; i++)
        lag = followers[i].position > lag ? followers[i].position : lag;
    st_role role;
    st_standby_state standby = standby_of(redo, &role);
    metrics_write_one(text, "followers", "Connected followers that have a copy.", (double)count);
    metrics_write_one(text, "follower_lag_bytes", "How far the last of them is behind.",
                      (double)lag);
    if (standby != ST_STANDBY_NONE)
        metrics_write_one(text, "standby_ready", "1 if the standby is there, and can take over.",
                          standby == ST_STANDBY_READY);
}

void role_write_metrics(wire_text *text, const http_service *service)
{
    standing now = standing_of(service);
    bool follows = service_follows(service);
    metrics_write_one(text, "leader", "1 for a leader, and 0 for a follower.", !follows);
    metrics_write_one(text, "term", "Each promotion raises it.", (double)now.term);
    metrics_write_one(text, "position_bytes", "How far the log has come.", (double)now.position);
    if (!follows) {
        write_leader_metrics(text, service->redo);
        return;
    }
    follower_status status = follower_status_of(service->follower);
    metrics_write_one(text, "following", "1 unless a fault keeps it from following its leader.",
                      status.fault.cause == WIRE_OK);
    metrics_write_one(text, "lag_bytes", "How far it was behind when it last heard its leader.",
                      (double)status.lag_bytes);
    metrics_write_one(text, "lag_seconds", "The time since it was known to have caught up.",
                      status.lag_seconds);
}

static bool answer_role(http_request *request)
{
    request->caller.asks_follower = false;
    wire_text_add(&request->text, "{");
    role_write_members(&request->text, request->service);
    wire_text_add(&request->text, "}");
    return request_answer(request, 200);
}

/* POST /v1/promote */

bool api_promote(http_request *request)
{
    http_service *service = request->service;
    if (!st_caller_may_use_all(&request->caller, true, "a promotion", &request->fault) ||
        !api_check_no_fields(request))
        return false;
    if (!service_follows(service))
        return answer_role(request);
    request_leave(request); /* The follower's thread may be waiting for admitted requests. */
    st_result_begin(service->state, &request->caller, &request->result);
    follower_promote(service->follower, &request->result);
    return request_await(request, answer_role);
}

/* PUT /v1/standby */

typedef struct choice {
    char name[ST_FOLLOWER_NAME_MAX + 1];
    bool is_discarded;
    uint64_t deadline;
} choice;

static bool read_choice(const wire_document *document, choice *self, wire_fault *fault)
{
    static const char *const members[] = {"name", "discarded"};
    const json_t *root = wire_document_root(document), *given = json_object_get(root, "name");
    const json_t *discarded = wire_member(root, "discarded");
    const char *name = "";
    if (!wire_check_members(root, members, SC_COUNT_OF(members), fault))
        return false;
    if (!given)
        return WIRE_FAIL(fault, WIRE_MISSING, "name",
                         "name is required: a follower's, or null for no standby");
    if (!json_is_null(given) && (!wire_read_string(document, given, "name", &name, fault) ||
                                 !st_follower_name_check(name, "name", fault)))
        return false;
    stpcpy(self->name, name);
    return !discarded ||
           wire_read_bool(document, discarded, "discarded", &self->is_discarded, fault);
}

static bool await_ready(http_request *request)
{
    const choice *self = request->work;
    st_redo *redo = request->service->redo;
    uint64_t confirmed = st_wal_reached(redo->wal, ST_SHARED);
    st_role role;
    st_standby_state state = standby_of(redo, &role);
    bool is_settled = state == ST_STANDBY_NONE || state == ST_STANDBY_READY;
    return is_settled || st_now() >= self->deadline
               ? answer_role(request)
               : request_wait(request, ST_SHARED, confirmed + 1, self->deadline, await_ready);
}

static bool appoint(http_request *request)
{
    choice *self = request->work;
    self->deadline = st_now() + PATIENCE;
    return st_standby_appoint(request->service->redo, self->name, self->is_discarded,
                              &request->fault) &&
           await_ready(request);
}

static bool go_to_appoint(http_request *request)
{
    return request_offload(request, ST_POOL_SHORT, appoint);
}

static bool give_notice(http_request *request)
{
    const choice *self = request->work;
    st_redo *redo = request->service->redo;
    if (!st_standby_give_notice(redo, self->name, &request->fault))
        return false;
    bool waits = st_lineage_role(&redo->lineage).is_leaving && !self->is_discarded;
    return request_wait(request, ST_SHARED, redo->role_at, waits ? st_now() + PATIENCE : 0,
                        go_to_appoint);
}

bool api_standby(http_request *request)
{
    choice *self = request_attach(request, sizeof *self, NULL);
    if (!self ||
        !st_caller_may_use_all(&request->caller, true, "choosing a standby", &request->fault) ||
        !api_check_leads(request, "have a standby"))
        return false;
    wire_limits limits = api_json_limits(request);
    wire_document *document = wire_document_parse(
        body_is_blank(request) ? wire_span_of("{}") : body_bytes(request), WIRE_DOCUMENT_PLAIN,
        &limits, &request->scratch.allocator, &request->fault);
    bool is_read = document && read_choice(document, self, &request->fault);
    wire_document_destroy(document);
    return is_read && request_offload(request, ST_POOL_SHORT, give_notice);
}
