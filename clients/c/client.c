/* A client's life, and the routes that concern the daemon as a whole. */
#include "send.h"

#include "base/dtype.h"

#include <stdlib.h>
#include <string.h>

const char *scd_version(void)
{
    return SCATTERD_VERSION;
}

const char *scd_dtype_name(sc_dtype dtype)
{
    return sc_dtype_valid(dtype) ? sc_dtypes[dtype].name : NULL;
}

size_t scd_dtype_size(sc_dtype dtype)
{
    return sc_dtype_valid(dtype) ? sc_dtypes[dtype].size : 0;
}

static const char *setting(const char *given, const char *variable, const char *fallback)
{
    const char *value = given ? given : getenv(variable);
    return value && *value ? value : fallback;
}

/* White space around a token is left over from the file that it was kept in. */
static void set_token(scd_client *client, const char *token, scd_request *checks)
{
    token += strspn(token, " \t\r\n");
    size_t length = strlen(token);
    while (length > 0 && strchr(" \t\r\n", token[length - 1]))
        length--;
    if (length == 0)
        return;
    wire_text_add(&client->authorization, "Bearer ");
    wire_text_append(&client->authorization, token, length);
    if (client->authorization.failed)
        scd_refuse(checks, WIRE_NO_SPACE, NULL, "out of memory");
    else
        scd_request_check_header(checks, "token", client->authorization.at);
}

static bool set_up(scd_client *client, const scd_client_options *given)
{
    scd_request checks = {0};
    scd_client_options options = {0};
    scd_request_copy(&checks, &options, sizeof options, given, "scd_client_options");
    options.url = setting(options.url, "SCATTERD_URL", "http://127.0.0.1:8470");
    options.ca_file = setting(options.ca_file, "SCATTERD_CA_FILE", NULL);
    if (options.connect_timeout == 0)
        options.connect_timeout = 10;

    set_token(client, setting(options.token, "SCATTERD_TOKEN", ""), &checks);
    client->retries = options.retries;
    client->pinned = options.pin_instance || options.instance;
    if (options.instance && scd_request_check_header(&checks, "instance", options.instance))
        snprintf(client->instance, sizeof client->instance, "%s", options.instance);

    client->defect = checks.fault;
    return checks.fault.cause == WIRE_OK &&
           scd_peers_open(&client->peers, &options, &client->defect);
}

scd_status scd_client_create(const scd_client_options *options, scd_client **client)
{
    if (!client)
        return SCD_ERR_MISSING;
    scd_client *made = *client = calloc(1, sizeof *made);
    if (!made)
        return SCD_ERR_RESOURCE;
    made->answer = made->answers;
    scd_answer_reset(made->answer);
    return set_up(made, options) ? SCD_OK : scd_report(made, &made->defect);
}

void scd_client_destroy(scd_client *client)
{
    if (!client)
        return;
    scd_peers_close(&client->peers);
    wire_text_release(&client->authorization);
    scd_answer_reset(&client->answers[0]);
    scd_answer_reset(&client->answers[1]);
    free(client);
}

const char *scd_client_url(const scd_client *client)
{
    return client && client->peers.urls.size ? client->peers.urls.at : "";
}

const scd_reply *scd_last_reply(const scd_client *client)
{
    static const scd_reply no_client = {
        .status = SCD_ERR_MISSING,
        .message = "the client is NULL; there may have been no memory to create it",
        .field = "client",
        .text = "",
        .etag = "",
        .instance = "",
    };
    return client ? &client->answer->reply : &no_client;
}

scd_status scd_fetch(scd_client *client, const char *path)
{
    scd_request request = scd_request_to("GET", path ? path : "");
    scd_request_require(&request, path, "path");
    if (path && path[0] != '/')
        scd_refuse(&request, WIRE_INVALID, "path", "path is \"%s\", but must start with /",
                   wire_excerpt_of(path, strlen(path)).text);
    return scd_send(client, &request);
}

static scd_status ask_about_daemon(scd_client *client, const char *path)
{
    scd_request request = scd_request_to("GET", path);
    request.is_about_daemon = true;
    return scd_send(client, &request);
}

scd_status scd_info(scd_client *client)
{
    return ask_about_daemon(client, "/v1");
}

scd_status scd_health(scd_client *client)
{
    return ask_about_daemon(client, "/healthz");
}

scd_status scd_ready(scd_client *client)
{
    return ask_about_daemon(client, "/readyz");
}

scd_status scd_ops(scd_client *client, const char *op)
{
    scd_request request = scd_request_to("GET", "/v1/ops");
    if (op)
        scd_request_segment(&request, op);
    return scd_send(client, &request);
}

scd_status scd_export(scd_client *client, const char *prefix, int descriptor)
{
    scd_request request = scd_request_to("GET", "/v1/export");
    scd_request_query(&request, "prefix", prefix);
    if (descriptor < 0)
        scd_refuse(&request, WIRE_INVALID, "descriptor", "descriptor is %d, which is no open file",
                   descriptor);
    request.file = &descriptor;
    return scd_send(client, &request);
}

scd_status scd_snapshot(scd_client *client)
{
    scd_request request = scd_request_to("POST", "/v1/snapshot");
    return scd_send(client, &request);
}
