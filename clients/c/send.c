/*
 * Sends a request, and decides whether it may be sent again.
 *
 * A read can always be retried. A write is sent once, unless the client has retries: then it
 * carries an idempotency key. Only the store that saw a key knows it, and only until it expires. A
 * store outlasts a restart if its log has lost nothing. So once an attempt may have arrived, the
 * call is "in doubt": later attempts name that store and start well before the key expires, and
 * only that store's answer ends the doubt. The instance takes the store's place for a pinned
 * client, and for a daemon that names no store.
 */
#include "send.h"

#include "proto/json/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

enum { FIRST_PAUSE_MS = 50, LONGEST_PAUSE_MS = 5000 };

scd_status scd_report(scd_client *client, const wire_fault *fault)
{
    scd_answer *answer = client->answer;
    scd_answer_reset(answer);
    snprintf(answer->field, sizeof answer->field, "%s", fault->field);
    return scd_answer_fail(answer, (scd_status)wire_cause_code(fault->cause), "%s", fault->message);
}

/* Turns a whole HTTP reply into a status. */
static scd_status check_reply(scd_client *client, const scd_request *request)
{
    scd_answer *answer = client->answer;
    const scd_reply *reply = &answer->reply;
    wire_excerpt body = wire_excerpt_of(reply->text, reply->text_size);
    if (!*reply->instance)
        return scd_answer_fail(answer, SCD_ERR_REPLY,
                               "what answers at %s is not a scatterd: HTTP %d \"%s\"",
                               client->connection.url.at, reply->http, body.text);
    if (!client->pinned || !*client->instance)
        memcpy(client->instance, answer->instance, sizeof client->instance);
    if (*answer->store || reply->http != 503)
        memcpy(client->store, answer->store, sizeof client->store);

    if (reply->http / 100 == 2) {
        if (request->buffer && !reply->tensor)
            return scd_answer_fail(
                answer, SCD_ERR_REPLY,
                "the call took effect, but its result was not kept for a repeat");
        return SCD_OK;
    }
    sc_error error;
    if (!wire_error_read(reply->text, reply->text_size, &error) || error.status == SC_OK)
        return scd_answer_fail(answer, SCD_ERR_REPLY, "HTTP %d \"%s\"", reply->http, body.text);
    memcpy(answer->field, error.field, sizeof answer->field);
    return scd_answer_fail(answer, (scd_status)error.status, "%s", error.message);
}

static scd_status attempt(scd_client *client, const scd_request *request)
{
    if (request->fault.cause != WIRE_OK)
        return scd_report(client, &request->fault);
    scd_answer_reset(client->answer);
    scd_status status = scd_transfer(&client->connection, request, client->answer);
    return status == SCD_OK ? check_reply(client, request) : status;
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

static void back_off(unsigned failures, long retry_after)
{
    long ms = retry_after > 0 ? (retry_after < 60 ? retry_after : 60) * 1000
                              : (long)FIRST_PAUSE_MS << (failures < 10 ? failures : 10);
    ms = ms < LONGEST_PAUSE_MS ? ms : LONGEST_PAUSE_MS;
    struct timespec rest = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&rest, &rest) != 0 && errno == EINTR)
        continue;
}

static scd_status send_read(scd_client *client, const scd_request *request)
{
    /* The daemon may just have closed an idle connection, which is no reason to fail. */
    const scd_reply *reply = &client->answer->reply;
    if (attempt(client, request) == SCD_ERR_INTERRUPTED && reply->http == 0)
        attempt(client, request);
    for (unsigned i = 0; i < client->retries && is_transient(reply); i++) {
        if (request->file && reply->http == 200)
            break; /* what was written cannot be taken back */
        back_off(i, client->answer->retry_after);
        attempt(client, request);
    }
    return reply->status;
}

static double seconds_since_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static scd_status send_keyed(scd_client *client, scd_request *request)
{
    const scd_reply *reply = &client->answer->reply;
    char keeper[sizeof client->instance]; /* the store or the instance that may know the key */
    bool by_store = false;
    bool in_doubt = false;
    double deadline = 0;
    for (unsigned i = 0; !in_doubt || seconds_since_boot() < deadline; i++) {
        if (!in_doubt)
            deadline = seconds_since_boot() + client->key_ttl / 2;
        if (attempt(client, request) == SCD_OK || i == client->retries || !is_transient(reply))
            break;
        if (!in_doubt && leaves_doubt(reply)) {
            in_doubt = true;
            by_store = *client->store && !client->pinned;
            memcpy(keeper, by_store ? client->store : client->instance, sizeof keeper);
            scd_request_header(request, by_store ? "Scatterd-Store" : "Scatterd-Instance",
                               client->pinned ? NULL : keeper);
        }
        back_off(i, client->answer->retry_after);
    }
    if (!in_doubt || reply->status == SCD_OK || leaves_doubt(reply) ||
        (reply->http != 503 &&
         strcmp(by_store ? client->answer->store : reply->instance, keeper) == 0))
        return reply->status;

    char last[sizeof client->answer->message];
    memcpy(last, reply->message, sizeof last);
    return scd_answer_fail(client->answer, SCD_ERR_INTERRUPTED,
                           "the call may have taken effect, and trying it again failed: %s", last);
}

static void add_common_headers(const scd_client *client, scd_request *request)
{
    if (client->authorization.size)
        scd_request_header(request, "Authorization", client->authorization.at);
    if (client->pinned && *client->instance)
        scd_request_header(request, "Scatterd-Instance", client->instance);
    if (request->mutates || request->json.size)
        scd_request_header(request, "Content-Type",
                           request->part_count ? "application/octet-stream" : "application/json");
    scd_request_header(request, "Idempotency-Key", request->key);
    if (request->target.failed || request->json.failed)
        scd_refuse(request, WIRE_NO_SPACE, NULL, "out of memory");
}

static void add_fresh_key(scd_request *request)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != (ssize_t)sizeof bits) {
        scd_refuse(request, WIRE_NO_SPACE, NULL, "no random bytes for an idempotency key");
        return;
    }
    char key[33];
    snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    scd_request_header(request, "Idempotency-Key", key);
}

/* As a side effect, the client learns which instance is running. */
static scd_status learn_key_ttl(scd_client *client)
{
    scd_request probe = scd_request_to("GET", "/v1");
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
        client->answer = &client->answers[client->answer == client->answers];
        status = dispatch(client, request);
    }
    if (status != SCD_OK && unallocated) {
        free(unallocated->data);
        *unallocated = (scd_buffer){0};
    }
    scd_request_release(request);
    return status;
}
