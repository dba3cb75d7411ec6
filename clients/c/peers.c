#include "peers.h"

#include "base/checked.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Seconds for which a better answer is awaited, after that of a leader and that of a follower. */
static const double AFTER_LEADER = 0.25, AFTER_FOLLOWER = 1;
/* Seconds for which reads stay with a daemon after a search, or a write that it took. */
static const double TRUST_SECONDS = 5;

/* The list */

/* A socket's path may have commas too, so only one before a scheme ends a URL. */
static const char *next_url(const char *url, size_t *length)
{
    for (const char *comma = strchr(url, ','); comma; comma = strchr(comma + 1, ',')) {
        const char *next = comma + 1 + strspn(comma + 1, " \t");
        if (!scd_has_scheme(next))
            continue;
        while (comma > url && isblank((unsigned char)comma[-1]))
            comma--;
        *length = (size_t)(comma - url);
        return next;
    }
    *length = strlen(url);
    return NULL;
}

bool scd_peers_open(scd_peers *peers, const scd_client_options *options, wire_fault *fault)
{
    size_t count = 1, length = 0;
    for (const char *url = options->url; (url = next_url(url, &length));)
        count++;
    wire_text_add(&peers->urls, options->url);
    peers->all = calloc(count, sizeof *peers->all);
    if (peers->urls.failed || !peers->all)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");

    for (const char *url = options->url, *next; url; url = next) {
        next = next_url(url, &length);
        scd_peer *peer = &peers->all[peers->count++];
        wire_span own = {url, length};
        if (!scd_connection_open(&peer->connection, own, options, fault) ||
            (count > 1 && !scd_probe_open(&peer->probe, own, options, fault)))
            return false;
    }
    return true;
}

void scd_peers_close(scd_peers *peers)
{
    for (size_t i = 0; i < peers->count; i++) {
        scd_connection_close(&peers->all[i].connection);
        scd_connection_close(&peers->all[i].probe.connection);
    }
    free(peers->all);
    wire_text_release(&peers->urls);
}

/* Terms */

/* Makes room for a store that is new. */
static uint64_t *least_term(scd_peers *peers, const char *store)
{
    for (size_t i = 0; i < SCD_MOST_STORES; i++)
        if (strcmp(peers->least[i].store, store) == 0)
            return &peers->least[i].term;
    size_t oldest = peers->stores_seen++ % SCD_MOST_STORES;
    memcpy(peers->least[oldest].store, store, SCD_HEADER_SIZE);
    peers->least[oldest].term = 0;
    return &peers->least[oldest].term;
}

static void raise_term(uint64_t *least, uint64_t term)
{
    *least = term > *least ? term : *least;
}

static bool is_usable(scd_peers *peers, const scd_probe *probe)
{
    const char *store = probe->answer.store;
    return probe->is_ready && (!*store || probe->term >= *least_term(peers, store));
}

/* A search */

static double take_answer(scd_peers *peers, const scd_probe *probe)
{
    if (*probe->answer.store)
        raise_term(least_term(peers, probe->answer.store), probe->term);
    if (!is_usable(peers, probe))
        return SCD_PROBE_SECONDS;
    return probe->is_follower ? AFTER_FOLLOWER : AFTER_LEADER;
}

static void await_answers(scd_peers *peers, CURLM *multi)
{
    double deadline = scd_seconds() + SCD_PROBE_SECONDS;
    for (int running = 1; running > 0 && scd_seconds() < deadline;) {
        int ms = (int)((deadline - scd_seconds()) * 1000);
        if (curl_multi_poll(multi, NULL, 0, ms > 0 ? ms : 1, NULL) != CURLM_OK ||
            curl_multi_perform(multi, &running) != CURLM_OK)
            return;
        for (const scd_probe *probe; (probe = scd_probe_next_ended(multi));) {
            double sooner = scd_seconds() + take_answer(peers, probe);
            deadline = sooner < deadline ? sooner : deadline;
        }
    }
}

static void search(scd_peers *peers)
{
    sigset_t signals = scd_hold_sigpipe();
    CURLM *multi = curl_multi_init();
    for (size_t i = 0; i < peers->count; i++)
        scd_probe_start(&peers->all[i].probe, multi);
    await_answers(peers, multi);
    for (size_t i = 0; i < peers->count; i++)
        curl_multi_remove_handle(multi, peers->all[i].probe.connection.curl);
    curl_multi_cleanup(multi);
    scd_release_sigpipe(&signals);
}

/* The choice */

/* Above 0 if `a` is the better one. */
static int compare(const scd_peers *peers, const scd_probe *a, const scd_probe *b)
{
    const uint64_t ranks[][2] = {
        {!a->is_follower, !b->is_follower},
        {a->term, b->term},
        {strcmp(a->answer.store, peers->store) == 0, strcmp(b->answer.store, peers->store) == 0},
        {a->is_follower ? a->position : 0, b->is_follower ? b->position : 0},
    };
    for (size_t i = 0; i < SC_COUNT_OF(ranks); i++)
        if (ranks[i][0] != ranks[i][1])
            return ranks[i][0] > ranks[i][1] ? 1 : -1;
    return 0;
}

static scd_peer *best_of(scd_peers *peers)
{
    scd_peer *best = NULL;
    for (scd_peer *peer = peers->all; peer < peers->all + peers->count; peer++)
        if (is_usable(peers, &peer->probe) &&
            (!best || compare(peers, &peer->probe, &best->probe) > 0))
            best = peer;
    return best;
}

static scd_peer *report_no_leader(const scd_peers *peers, scd_answer *answer)
{
    wire_text said = {0};
    for (size_t i = 0; i < peers->count; i++) {
        const scd_probe *probe = &peers->all[i].probe;
        wire_text_printf(&said, "%s%s ", i ? "; " : "", probe->connection.url.at);
        if (probe->is_ready)
            wire_text_printf(&said, "is a %s, in term %" PRIu64,
                             probe->is_follower ? "follower" : "former leader", probe->term);
        else
            wire_text_add(&said, probe->answer.message);
    }
    scd_answer_reset(answer);
    scd_answer_fail(answer, SCD_ERR_UNREACHABLE, "no leader was found: %s",
                    said.failed ? "out of memory" : said.at);
    wire_text_release(&said);
    return NULL;
}

static scd_peer *settle_on(scd_peers *peers, scd_peer *leader, scd_answer *answer)
{
    const scd_probe *own = &leader->probe;
    for (size_t i = 0; i < peers->count; i++) {
        const scd_probe *other = &peers->all[i].probe;
        if (!is_usable(peers, other) || compare(peers, other, own) != 0 ||
            strcmp(other->answer.instance, own->answer.instance) == 0)
            continue;
        scd_answer_reset(answer);
        snprintf(answer->field, sizeof answer->field, "url");
        scd_answer_fail(answer, SCD_ERR_INVALID,
                        "%s and %s both lead in term %" PRIu64
                        ", but the URLs must be those of one leader and its followers",
                        own->connection.url.at, other->connection.url.at, own->term);
        return NULL;
    }
    memcpy(peers->store, own->answer.store, sizeof peers->store);
    for (size_t i = 0; i < SCD_MOST_STORES; i++) /* the other stores lack its writes */
        if (strcmp(peers->least[i].store, peers->store) != 0)
            raise_term(&peers->least[i].term, own->term + 1);
    return leader;
}

scd_peer *scd_peers_choose(scd_peers *peers, bool writes, scd_answer *answer)
{
    if (peers->count == 1)
        return peers->all;
    const scd_peer *chosen = peers->chosen;
    bool is_overdue = scd_seconds() - peers->trusted_at > TRUST_SECONDS;
    if (chosen && !(writes ? chosen->probe.is_follower : is_overdue))
        return peers->chosen;

    search(peers);
    scd_peer *best = best_of(peers);
    /* A follower may lack what an earlier leader has shown. */
    if (!best || (best->probe.is_follower && (writes || *peers->store)))
        best = report_no_leader(peers, answer);
    else if (!best->probe.is_follower)
        best = settle_on(peers, best, answer);
    peers->trusted_at = scd_seconds();
    return peers->chosen = best;
}
