#include "server/http/admission.h"

#include "server/common/quantity.h"
#include "server/http/body.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

bool admission_check_framing(http_request *request)
{
    const char *length = request_header(request, "Content-Length");
    const char *coding = request_header(request, "Transfer-Encoding");
    if (!length && !coding)
        return true;
    if (length && coding)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                         "a request may have Content-Length or Transfer-Encoding, but not both");
    if (coding) {
        request->body.length = WIRE_UNKNOWN_SIZE;
        return strcasecmp(coding, "chunked") == 0 ||
               WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                         "Transfer-Encoding is \"%s\", but must be chunked",
                         wire_shown(coding).text);
    }
    return quantity_scan(&length, &request->body.length) ||
           WIRE_FAIL(&request->fault, WIRE_TOO_LARGE, NULL,
                     "Content-Length is %s, but must be below 2^63", wire_shown(length).text);
}

static bool check_access(http_request *request, unsigned flags)
{
    http_access *access = &request->service->access;
    return access_check_browser(access, request_header(request, "Host"),
                                request_header(request, "Origin"), &request->fault) &&
           ((flags & ROUTE_PROBE) ||
            access_check_token(access, request_header(request, "Authorization"),
                               &request->caller.rights, &request->fault));
}

static bool check_instance(http_request *request)
{
    const char *expected = request_header(request, "Scatterd-Instance");
    const char *instance = st_state_instance(request->service->state);
    return !expected || strcmp(expected, instance) == 0 ||
           WIRE_FAIL(&request->fault, WIRE_CONFLICT, NULL,
                     "Scatterd-Instance is \"%s\", but this is %s: another daemon, or a restart",
                     wire_shown(expected).text, instance);
}

/* While it loads, the daemon does not know its store yet, and refuses with 503. */
static bool check_store(http_request *request)
{
    const char *expected = request_header(request, "Scatterd-Store");
    if (!expected || (!request->admitted && request->service->phase < SERVICE_READY))
        return true;
    request->store = st_store_id(st_state_store(request->service->state));
    st_store_name store = st_state_store_id(request->service->state);
    return strcmp(expected, store.text) == 0 ||
           WIRE_FAIL(&request->fault, WIRE_CONFLICT, NULL,
                     "Scatterd-Store is \"%s\", but this is %s: another daemon, or a restart that "
                     "may have lost answered writes",
                     wire_shown(expected).text, store.text);
}

static bool read_min_position(http_request *request)
{
    const char *text = request->admitted ? request_header(request, "Scatterd-Min-Position") : NULL;
    return !text || quantity_parse_count(text, &request->min_position) ||
           WIRE_FAIL(&request->fault, WIRE_INVALID, "Scatterd-Min-Position",
                     "Scatterd-Min-Position is \"%s\", but must be a whole number, as "
                     "Scatterd-Position gives it",
                     wire_shown(text).text);
}

/* Only a caller with a token is told why the copy does not come. */
static bool fail_copying(http_request *request)
{
    unsigned flags = request->route ? request->route->flags : 0;
    follower_status status = follower_status_of(request->service->follower);
    bool explains = status.fault.cause != WIRE_OK && !(flags & ROUTE_PROBE);
    return WIRE_FAIL(&request->fault, flags & ROUTE_PROMOTES ? WIRE_CONFLICT : WIRE_UNAVAILABLE,
                     NULL, "the daemon is making its first copy of its leader%s%.370s",
                     explains ? ", and cannot: " : "", explains ? status.fault.message : "");
}

bool admission_check_ready(http_request *request)
{
    service_phase phase = request->service->phase;
    if (phase == SERVICE_COPYING)
        return fail_copying(request);
    return phase == SERVICE_READY ||
           WIRE_FAIL(&request->fault, WIRE_UNAVAILABLE, NULL, "the daemon is %s",
                     phase == SERVICE_LOADING ? "loading" : "draining");
}

static bool check_capacity(http_request *request, unsigned flags)
{
    if (flags & ROUTE_PROBE)
        return true;
    if (request->connection->surplus && !(flags & ROUTE_UNBLOCKS))
        return WIRE_FAIL(&request->fault, WIRE_UNAVAILABLE, NULL,
                         "more than %" PRIu64 " connections are open (--max-connections)",
                         request->service->options->max_connections);

    /* Counted first, so that either the drain sees this request or this request sees the drain. */
    http_service *service = request->service;
    service->admitted++;
    request->admitted = ((flags & ROUTE_DRAINS) && service->phase == SERVICE_DRAINING) ||
                        admission_check_ready(request);
    if (!request->admitted)
        service->admitted--;
    request->caller.asks_follower = request->admitted && service_follows(service);
    return request->admitted;
}

static bool check_route(http_request *request, const route_match *match)
{
    if (match->route)
        return target_check_parameters(&request->target, match->route->parameters, &request->fault);
    wire_excerpt path = wire_excerpt_of(request->uri, strcspn(request->uri, "?"));
    if (!match->allow[0])
        return WIRE_FAIL(&request->fault, WIRE_NOT_FOUND, NULL, "there is no route %s", path.text);
    reply_header(&request->reply, "Allow", match->allow);
    return WIRE_FAIL(&request->fault, WIRE_WRONG_METHOD, NULL, "%s takes %s, not %s", path.text,
                     match->allow, wire_shown(request->method).text);
}

/* The command would refuse it too, but only once the body has been taken in and decoded. */
static bool check_tensor(http_request *request)
{
    static const char tensor_routes[] = "/v1/tensors/{name}";
    const http_route *route = request->route;
    return strncmp(route->pattern, tensor_routes, strlen(tensor_routes)) != 0 ||
           st_caller_may_use(&request->caller, request->subject, strcmp(route->method, "GET") != 0,
                             &request->fault);
}

/* A header that changes what the request means must be obeyed or refused, never ignored. */
static bool check_meaning(http_request *request, unsigned flags)
{
    if (request_header(request, "Content-Range") && strcmp(request->route->method, "GET") != 0)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "Content-Range",
                         "Content-Range is not supported: to write a part of a tensor, use PATCH "
                         "with ?offset= or ?row=");
    if (!(flags & ROUTE_NO_ETAG))
        return true;
    const char *match = request_header(request, "If-Match");
    const char *none_match = request_header(request, "If-None-Match");
    const char *failed = match && strcmp(match, "*") != 0             ? "If-Match"
                         : none_match && strcmp(none_match, "*") == 0 ? "If-None-Match"
                                                                      : NULL;
    return !failed || WIRE_FAIL(&request->fault, WIRE_PRECONDITION, failed,
                                "%s cannot hold: only tensors have an ETag", failed);
}

static bool check_coding(http_request *request, unsigned flags)
{
    const char *name = request_header(request, "Content-Encoding");
    http_coding *coding = &request->body.coding;
    if (!name || !*name ||
        (coding_parse((wire_span){name, strlen(name)}, coding) &&
         (*coding == CODING_IDENTITY || (flags & ROUTE_CODED))))
        return true;
    reply_header(&request->reply, "Accept-Encoding",
                 flags & ROUTE_CODED ? "gzip, deflate" : "identity");
    return WIRE_FAIL(&request->fault, WIRE_UNSUPPORTED, NULL,
                     "Content-Encoding is \"%s\", but this route takes %s", wire_shown(name).text,
                     flags & ROUTE_CODED ? "only gzip and deflate" : "no compressed body");
}

static bool check_body(http_request *request, unsigned flags)
{
    const server_options *options = request->service->options;
    request_body *body = &request->body;
    bool bulk = (flags & ROUTE_BULK) || options->max_body < options->max_envelope;
    body->limit = bulk ? options->max_body : options->max_envelope;
    return body->length == 0 ||
           (check_coding(request, flags) &&
            (body->length == WIRE_UNKNOWN_SIZE || body_check_size(request, body->length)));
}

static bool read_target(http_request *request)
{
    wire_text *copy = &request->target_text;
    wire_text_append(copy, request->uri, strlen(request->uri) + 1);
    return copy->failed
               ? st_memory_fail(request_memory(request), strlen(request->uri), &request->fault)
               : target_parse(&request->target, copy->at, &request->fault);
}

bool admission_check(http_request *request)
{
    route_match match;
    if (!read_target(request)) {
        check_access(request, 0); /* a refusal of access replaces the fault about the URL */
        return false;
    }
    route_find(request->service->routes, request->method, &request->target, &match);
    request->route = match.route;
    request->subject = match.subject;
    unsigned flags = match.route ? match.route->flags : 0;
    return check_access(request, flags) && check_instance(request) &&
           check_capacity(request, flags) && check_store(request) && check_route(request, &match) &&
           check_tensor(request) && check_meaning(request, flags) && read_min_position(request) &&
           check_body(request, flags);
}
