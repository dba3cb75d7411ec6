#include "probe.h"

#include <stdlib.h>
#include <string.h>

static size_t take_header(char *text, size_t one, size_t size, void *answer)
{
    (void)one;
    scd_answer_note_header(answer, (wire_span){text, size});
    return size;
}

static size_t drop_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)bytes, (void)one, (void)context;
    return size;
}

bool scd_probe_open(scd_probe *probe, wire_span url, const scd_client_options *options,
                    wire_fault *fault)
{
    if (!scd_connection_open(&probe->connection, url, options, fault))
        return false;
    CURL *curl = probe->connection.curl;
    curl_easy_setopt(curl, CURLOPT_PRIVATE, probe);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &probe->answer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, drop_body);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CURL_MAX_WRITE_SIZE);
    wire_text *target = &probe->connection.base;
    wire_text_add(target, "/readyz");
    return (!target->failed && curl_easy_setopt(curl, CURLOPT_URL, target->at) == CURLE_OK) ||
           WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");
}

void scd_probe_start(scd_probe *probe, CURLM *multi)
{
    bool has_started = curl_multi_add_handle(multi, probe->connection.curl) == CURLM_OK;
    probe->is_ready = false;
    scd_answer_reset(&probe->answer);
    scd_answer_fail(&probe->answer, SCD_ERR_UNREACHABLE, "%s",
                    has_started ? "did not answer in time" : "was not asked, for lack of memory");
}

static void conclude(scd_probe *probe, CURLcode code)
{
    scd_answer *answer = &probe->answer;
    long http = 0;
    curl_easy_getinfo(probe->connection.curl, CURLINFO_RESPONSE_CODE, &http);
    /* A daemon that names no term is from before there were followers. */
    probe->term = *answer->term ? strtoull(answer->term, NULL, 10) : 1;
    probe->position = strtoull(answer->position, NULL, 10);
    probe->is_follower = strcmp(answer->role, "follower") == 0;
    probe->is_ready = code == CURLE_OK && http == 200 && *answer->instance;
    if (code != CURLE_OK)
        scd_answer_fail(answer, SCD_ERR_UNREACHABLE, "cannot be reached (%s)",
                        curl_easy_strerror(code));
    else
        scd_answer_fail(answer, SCD_ERR_UNREACHABLE, "is not %s (HTTP %ld)",
                        *answer->instance ? "ready" : "a scatterd", http);
}

const scd_probe *scd_probe_next_ended(CURLM *multi)
{
    const CURLMsg *ended = curl_multi_info_read(multi, &(int){0});
    char *own = NULL;
    if (!ended || curl_easy_getinfo(ended->easy_handle, CURLINFO_PRIVATE, &own) != CURLE_OK)
        return NULL;
    scd_probe *probe = (void *)own;
    conclude(probe, ended->data.result);
    return probe;
}
