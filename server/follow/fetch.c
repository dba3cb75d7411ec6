#include "server/follow/fetch.h"

#include "proto/json/error.h"
#include "server/common/clock.h"
#include "server/common/file.h"
#include "server/common/secret.h"
#include "server/follow/protocol.h"
#include "server/persist/folder.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define UNIX "unix:"
#define SILENCE (5 * ST_SECOND) /* of a leader that counts as gone; it answers within a second */

enum { BUFFER = 512 << 10, POLL_MS = 50 };

struct fetcher {
    const server_options *options;
    const atomic_bool *interrupted;
    CURLM *multi;
    CURL *curl;
    bool has_token;
    char error[CURL_ERROR_SIZE];

    /* Of one transfer. */
    fetch_sink *sink;
    wire_fault *fault;
    bool sink_failed;
    uint64_t heard_at;
    uint64_t format;
    size_t refusal_size;
    char refusal[WIRE_ERROR_MAX];
};

/* Setting up */

static bool is_unix(const char *url)
{
    return wire_starts_with(wire_span_of(url), UNIX);
}

static bool read_token(const char *path, wire_text *token, wire_fault *fault)
{
    if (!file_read_text(path, token, fault))
        return false;
    wire_span secret = secret_trim(token->at);
    memmove(token->at, secret.at, secret.size);
    token->at[secret.size] = '\0';
    return secret_check((wire_span){token->at, secret.size}, fault) ||
           wire_fail_within(fault, path);
}

/* A password in the URL would be logged. */
static bool is_url(const char *url)
{
    CURLU *parsed = curl_url();
    bool is_valid = (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
                    !strpbrk(url, "?#@, ") && parsed &&
                    curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return is_valid;
}

bool fetch_check_options(const server_options *options, wire_fault *fault)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return WIRE_FAIL(fault, WIRE_BUG, NULL, "libcurl did not start");
    if (is_unix(options->follow) ? !options->follow[strlen(UNIX)] : !is_url(options->follow))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "--follow must be one address: http://HOST:PORT, https://HOST:PORT or "
                         "unix:PATH");
    wire_text token = {0}, authorities = {0};
    bool is_valid =
        (!options->follow_token_file || read_token(options->follow_token_file, &token, fault)) &&
        (!options->follow_ca_file || file_read(options->follow_ca_file, &authorities, fault));
    wire_text_release(&token);
    wire_text_release(&authorities);
    return is_valid;
}

static long status_of(const fetcher *self)
{
    long status = 0;
    curl_easy_getinfo(self->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    fetcher *self = context;
    fetch_head *head = &self->sink->head;
    const struct {
        const char *name;
        uint64_t *value;
    } known[] = {{"Content-Length:", &head->size},
                 {FOLLOW_FORMAT ":", &self->format},
                 {FOLLOW_END ":", &head->end},
                 {FOLLOW_BYTES ":", &head->data_bytes}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        size_t length = strlen(known[i].name);
        char digits[24] = "";
        if (size > length && size - length < sizeof digits &&
            strncasecmp(line, known[i].name, length) == 0)
            *known[i].value = strtoull(memcpy(digits, line + length, size - length), NULL, 10);
    }
    self->heard_at = st_now();
    return one * size;
}

static bool is_our_format(const fetcher *self)
{
    return self->format == strtoull(ST_FORMAT, NULL, 10);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    fetcher *self = context;
    size_t room = sizeof self->refusal - self->refusal_size;
    if (status_of(self) != 200 || !is_our_format(self)) {
        if (size > room)
            return 0;
        memcpy(self->refusal + self->refusal_size, bytes, size);
        self->refusal_size += size;
    } else if (self->sink->take) {
        self->sink_failed = !self->sink->take(self->sink, (wire_span){bytes, size}, self->fault);
    }
    self->heard_at = st_now();
    return self->sink_failed ? 0 : one * size;
}

static void configure(fetcher *self)
{
    const server_options *options = self->options;
    CURL *curl = self->curl;
    if (is_unix(options->follow))
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, options->follow + strlen(UNIX));
    if (options->follow_ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->follow_ca_file);
    }
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* one from the environment would see the token */
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "scatterd/" SCATTERD_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, self->error);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, self);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
}

fetcher *fetcher_create(const server_options *options, const atomic_bool *interrupted,
                        wire_fault *fault)
{
    fetcher *self = malloc(sizeof *self);
    if (self)
        *self = (fetcher){options, interrupted, curl_multi_init(), .curl = curl_easy_init()};
    if (self && self->multi && self->curl) {
        configure(self);
        return self;
    }
    fetcher_destroy(self);
    wire_fault_set(fault, WIRE_NO_SPACE, NULL, "libcurl did not start");
    return NULL;
}

void fetcher_destroy(fetcher *self)
{
    if (!self)
        return;
    curl_easy_cleanup(self->curl);
    curl_multi_cleanup(self->multi);
    free(self);
}

/* Fetching */

/* The file is read again after any failure, so that a token can be replaced without a restart. */
static bool set_token(fetcher *self, wire_fault *fault)
{
    const char *path = self->options->follow_token_file;
    if (!path || self->has_token)
        return true;
    wire_text token = {0};
    self->has_token = read_token(path, &token, fault) &&
                      (curl_easy_setopt(self->curl, CURLOPT_XOAUTH2_BEARER, token.at) == CURLE_OK ||
                       WIRE_FAIL_MEMORY(fault, "the token"));
    wire_text_release(&token);
    return self->has_token;
}

static bool set_target(fetcher *self, const char *method, const char *path, wire_fault *fault)
{
    const char *base = is_unix(self->options->follow) ? "http://localhost" : self->options->follow;
    int length = (int)strlen(base);
    while (base[length - 1] == '/')
        length--;
    wire_text url = {0};
    wire_text_printf(&url, "%.*s%s", length, base, path);
    bool is_set = !url.failed && curl_easy_setopt(self->curl, CURLOPT_URL, url.at) == CURLE_OK &&
                  curl_easy_setopt(self->curl, CURLOPT_CUSTOMREQUEST, method) == CURLE_OK;
    wire_text_release(&url);
    return is_set || WIRE_FAIL_MEMORY(fault, "a request");
}

static CURLcode transfer(fetcher *self)
{
    int running = curl_multi_add_handle(self->multi, self->curl) == CURLM_OK;
    self->heard_at = st_now();
    while (running && !*self->interrupted && st_now() < self->heard_at + SILENCE &&
           curl_multi_perform(self->multi, &running) == CURLM_OK && running)
        curl_multi_poll(self->multi, NULL, 0, POLL_MS, NULL);
    const CURLMsg *message = curl_multi_info_read(self->multi, &running);
    CURLcode code = message ? message->data.result : CURLE_OPERATION_TIMEDOUT;
    curl_multi_remove_handle(self->multi, self->curl);
    return code;
}

static bool judge(const fetcher *self, CURLcode code, wire_fault *fault)
{
    long status = self->refusal_size > 0 || code == CURLE_OK ? status_of(self) : 0;
    sc_error error = {0};
    wire_error_read(self->refusal, self->refusal_size, &error, NULL);
    if (self->format && !is_our_format(self))
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "its data folder has format %" PRIu64 ", but this version reads " ST_FORMAT
                         "; upgrade the followers before their leader",
                         self->format);
    if (!status)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "%s",
                         self->error[0] && !is_unix(self->options->follow)
                             ? self->error
                             : curl_easy_strerror(code));
    if (status == 401 || status == 403)
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL, "it refuses %s: %.300s",
                         self->options->follow_token_file
                             ? "the token of --follow-token-file"
                             : "a follower without --follow-token-file",
                         error.message);
    if (!self->format && status < 500)
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "it answers %ld, but not as a scatterd that can be followed does", status);
    wire_cause cause = status == 404   ? WIRE_NOT_FOUND
                       : status == 409 ? WIRE_CONFLICT
                       : status >= 500 ? WIRE_UNAVAILABLE
                                       : WIRE_FORBIDDEN;
    return status == 200 ||
           WIRE_FAIL(fault, cause, error.field, "it answers %ld: %.400s", status, error.message);
}

bool fetch(fetcher *self, const char *method, const char *path, fetch_sink *sink, wire_fault *fault)
{
    sink->head = (fetch_head){0};
    self->sink = sink;
    self->fault = fault;
    self->sink_failed = false;
    self->format = self->refusal_size = 0;
    self->error[0] = '\0';
    if (!set_token(self, fault) || !set_target(self, method, path, fault))
        return false;
    CURLcode code = transfer(self);
    return self->has_token = !self->sink_failed && judge(self, code, fault);
}
