/*
 * Sends a request, and decides whether it may be sent again.
 *
 * A read can always be repeated. A write is sent once, unless the client has retries: then it
 * carries an idempotency key. That is not the default because the daemon keeps each key for
 * minutes, so one fast writer would fill the table that all clients share.
 *
 * Only the store that saw a key knows it, and only until it expires. A store outlasts a restart if
 * its log has lost nothing, and so does the promotion of its standby. So once an attempt may have
 * arrived, the call is "in doubt": later attempts name that store and start well before the key
 * expires, and only that store's answer ends the doubt.
 */
#include "send.h"

#include "base/checked.h"
#include "proto/json/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

enum { FIRST_PAUSE_MS = 50, LONGEST_PAUSE_MS = 5000 };

/* One attempt */

scd_status scd_report(scd_client *client, const wire_fault *fault)
{
    scd_answer *answer = client->answer;
    scd_answer_reset(answer);
    if (fault->cause == WIRE_OK)
        return SCD_OK;
    snprintf(answer->field, sizeof answer->field, "%s", fault->field);
    answer->reply.call = (int)fault->item - 1;
    return scd_answer_fail(answer, (scd_status)wire_cause_code(fault->cause), "%s", fault->message);
}

static bool is_followers(const scd_answer *answer)
{
    return strcmp(answer->role, "follower") == 0;
}

static void advance(scd_mark *mark, const scd_answer *answer)
{
    uint64_t position = strtoull(answer->position, NULL, 10);
    if (!*answer->store || (position <= mark->position && strcmp(answer->store, mark->store) == 0))
        return;
    memcpy(mark->store, answer->store, sizeof mark->store);
    mark->position = position;
}

/* Turns a whole HTTP reply into a status. */
static scd_status check_reply(scd_client *client, const scd_peer *peer, const scd_request *request)
{
    scd_answer *answer = client->answer;
    const scd_reply *reply = &answer->reply;
    wire_excerpt body = wire_excerpt_of(reply->text, reply->text_size);
    if (!*reply->instance)
        return scd_answer_fail(answer, SCD_ERR_REPLY,
                               "what answers at %s is not a scatterd: HTTP %d \"%s\"",
                               peer->connection.url.at, reply->http, body.text);
    if (!client->pinned || !*client->instance)
        memcpy(client->instance, answer->instance, sizeof client->instance);
    advance(&client->seen, answer);

    if (reply->http / 100 == 2) {
        if (request->mutates)
            client->peers.trusted_at = scd_seconds();
        if (request->buffer && !reply->tensor)
            return scd_answer_fail(
                answer, SCD_ERR_REPLY,
                "the call took effect, but its result was not kept for a repeat");
        return SCD_OK;
    }
    sc_error error;
    if (!wire_error_read(reply->text, reply->text_size, &error, &answer->reply.call) ||
        error.status == SC_OK)
        return scd_answer_fail(answer, SCD_ERR_REPLY, "HTTP %d \"%s\"", reply->http, body.text);
    memcpy(answer->field, error.field, sizeof answer->field);
    return scd_answer_fail(answer, (scd_status)error.status, "%s", error.message);
}

/* Adds the headers that depend on who gets the request. */
static void address_to(const scd_client *client, const scd_peer *peer, scd_request *request)
{
    const scd_probe *probe = &peer->probe;
    if (client->pinned && *client->instance)
        scd_request_header(request, "Scatterd-Instance", client->instance);
    else if (probe->is_ready && !probe->is_follower) /* after a restart it may no longer lead */
        scd_request_header(request, "Scatterd-Instance", probe->answer.instance);

    if (client->min_position == 0 || request->mutates || request->is_about_daemon)
        return;
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, client->min_position);
    scd_request_header(request, "Scatterd-Min-Position", text);
}

static scd_status exchange(scd_client *client, scd_peer *peer, const scd_request *request)
{
    scd_request addressed = *request;
    addressed.headers = NULL;
    address_to(client, peer, &addressed);
    struct curl_slist *own = addressed.headers, **end = &addressed.headers;
    while (*end)
        end = &(*end)->next;
    *end = request->headers; /* only borrowed */

    scd_status status = scd_report(client, &addressed.fault);
    if (status == SCD_OK)
        status = scd_transfer(&peer->connection, &addressed, client->answer);
    *end = NULL;
    curl_slist_free_all(own);
    return status == SCD_OK ? check_reply(client, peer, request) : status;
}

/* A gateway's 502 to 504 say as little about the call as a broken connection does. */
static bool leaves_doubt(const scd_reply *reply)
{
    return reply->status == SCD_ERR_INTERRUPTED || reply->status == SCD_ERR_TIMEOUT ||
           (reply->status == SCD_ERR_REPLY && reply->http >= 502 && reply->http <= 504);
}

static bool is_transient(const scd_reply *reply)
{
    return leaves_doubt(reply) || reply->status == SCD_ERR_UNREACHABLE || reply->http == 503;
}

/* What was written to a file cannot be taken back. */
static bool has_written_file(const scd_request *request, const scd_reply *reply)
{
    return request->file && reply->http == 200;
}

/* Returns whether the failure may be that daemon's own, and then has the next attempt search. */
static bool is_failed_by(scd_client *client, scd_peer *peer, const scd_request *request)
{
    const scd_answer *answer = client->answer;
    if (exchange(client, peer, request) == SCD_OK || client->peers.count == 1)
        return false;
    bool is_misdirected =
        is_followers(answer) || strcmp(answer->instance, peer->probe.answer.instance) != 0;
    if (!is_transient(&answer->reply) && !(answer->reply.http == 409 && is_misdirected))
        return false;
    client->peers.chosen = NULL;
    return true;
}

/* A request that the daemon has surely not applied goes on to its successor at once. */
static scd_status attempt(scd_client *client, const scd_request *request)
{
    const scd_reply *reply = &client->answer->reply;
    scd_peer *peer = scd_peers_choose(&client->peers, request->mutates, client->answer);
    if (!peer || !is_failed_by(client, peer, request) || has_written_file(request, reply) ||
        (request->mutates && leaves_doubt(reply)))
        return reply->status;

    char tried[SCD_HEADER_SIZE];
    memcpy(tried, peer->probe.answer.instance, sizeof tried);
    peer = scd_peers_choose(&client->peers, request->mutates, client->answer);
    if (peer && strcmp(peer->probe.answer.instance, tried) != 0)
        is_failed_by(client, peer, request);
    return reply->status;
}

/* Further attempts */

/* Pauses before the next attempt. False, at once, if there is to be none. */
static bool await_retry(const scd_client *client, unsigned retried)
{
    const scd_answer *answer = client->answer;
    if (!is_transient(&answer->reply) || retried == client->retries)
        return false;
    int64_t ms = answer->retry_after > 0 ? 1000 * sc_min(answer->retry_after, INT32_MAX)
                                         : FIRST_PAUSE_MS << sc_min(retried, 10);
    ms = sc_min(ms, LONGEST_PAUSE_MS);
    struct timespec rest = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&rest, &rest) != 0 && errno == EINTR)
        continue;
    return true;
}

static scd_status send_read(scd_client *client, const scd_request *request)
{
    /* The daemon may just have closed an idle connection, which is no reason to fail. */
    const scd_reply *reply = &client->answer->reply;
    if (attempt(client, request) == SCD_ERR_INTERRUPTED && reply->http == 0)
        attempt(client, request);
    for (unsigned i = 0; !has_written_file(request, reply) && await_retry(client, i); i++)
        attempt(client, request);
    return reply->status;
}

/* A follower refuses before it looks the key up, as does a daemon whose restart breaks a pin. */
static bool ends_doubt(const scd_client *client, const char *doubted_store)
{
    const scd_answer *answer = client->answer;
    return answer->reply.http != 503 && !is_followers(answer) &&
           strcmp(answer->store, doubted_store) == 0 &&
           (!client->pinned || strcmp(answer->instance, client->instance) == 0);
}

static scd_status send_keyed(scd_client *client, scd_request *request)
{
    const scd_reply *reply = &client->answer->reply;
    char doubted_store[SCD_HEADER_SIZE] = ""; /* the one that may know the key, if in doubt */
    double deadline = 0;
    for (unsigned i = 0; !*doubted_store || scd_seconds() < deadline; i++) {
        if (!*doubted_store)
            deadline = scd_seconds() + client->key_ttl / 2;
        attempt(client, request);
        if (leaves_doubt(reply) && !*doubted_store) {
            if (!*client->seen.store)
                break;
            memcpy(doubted_store, client->seen.store, sizeof doubted_store);
            scd_request_header(request, "Scatterd-Store", doubted_store);
        }
        if (!await_retry(client, i))
            break;
    }
    if (!*doubted_store || reply->status == SCD_OK || leaves_doubt(reply) ||
        ends_doubt(client, doubted_store))
        return reply->status;

    char last[sizeof client->answer->message];
    memcpy(last, reply->message, sizeof last);
    return scd_answer_fail(client->answer, SCD_ERR_INTERRUPTED,
                           "the call may have taken effect, and trying it again failed: %s", last);
}

/* A whole call */

static void add_common_headers(const scd_client *client, scd_request *request)
{
    if (client->authorization.size)
        scd_request_header(request, "Authorization", client->authorization.at);
    if (strcmp(request->method, "GET") != 0)
        scd_request_header(request, "Content-Type",
                           request->part_count || request->source.read ? "application/octet-stream"
                                                                       : "application/json");
    scd_request_header(request, "Idempotency-Key", request->key);
    if (request->target.failed || request->json.failed)
        scd_refuse(request, WIRE_NO_SPACE, NULL, "out of memory");
}

static void add_fresh_key(scd_request *request)
{
    uint64_t bits[2] = {0};
    if (getrandom(bits, sizeof bits, 0) != (ssize_t)sizeof bits)
        scd_refuse(request, WIRE_NO_SPACE, NULL, "no random bytes for an idempotency key");
    char key[33];
    snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    scd_request_header(request, "Idempotency-Key", key);
}

/* As a side effect, the client learns which instance and store it has reached. */
static scd_status learn_key_ttl(scd_client *client)
{
    scd_request probe = scd_request_to("GET", "/v1");
    probe.is_about_daemon = true;
    add_common_headers(client, &probe);
    scd_status status = send_read(client, &probe);
    scd_request_release(&probe);
    if (status != SCD_OK)
        return status;
    json_t *limits =
        json_object_get(scd_answer_parse(client->answer, WIRE_DOCUMENT_PLAIN), "limits");
    client->key_ttl = json_number_value(json_object_get(limits, "idempotency_ttl"));
    return client->key_ttl > 0 ? SCD_OK : scd_answer_malformed(client->answer, "idempotency_ttl");
}

static scd_status dispatch(scd_client *client, scd_request *request)
{
    if (client->defect.cause != WIRE_OK)
        return scd_report(client, &client->defect);
    if (request->fault.cause != WIRE_OK)
        return scd_report(client, &request->fault);

    bool keyed = request->mutates && client->retries > 0;
    if (keyed && client->key_ttl <= 0 && learn_key_ttl(client) != SCD_OK)
        return client->answer->reply.status;
    add_common_headers(client, request);
    if (!keyed)
        return request->mutates ? attempt(client, request) : send_read(client, request);
    if (!request->key)
        add_fresh_key(request);
    return send_keyed(client, request);
}

scd_status scd_send(scd_client *client, scd_request *request)
{
    scd_buffer *unallocated = request->buffer && !request->buffer->data ? request->buffer : NULL;
    scd_status status = SCD_ERR_MISSING;
    if (client) {
        scd_next_answer(client);
        status = dispatch(client, request);
    }
    if (status != SCD_OK && unallocated) {
        free(unallocated->data);
        *unallocated = (scd_buffer){0};
    }
    scd_request_release(request);
    return status;
}
