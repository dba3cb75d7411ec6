/*
 * Each scenario, with its Nth allocation failing, for every N: the right answer, or an error and no
 * change. The budget is checked for leaks here, and the heap by LeakSanitizer.
 */
#include "failing.h"
#include "scenarios.h"
#include "server/server.h"

#include <inttypes.h>
#include <signal.h>
#include <xxhash.h>
#include <zlib.h>

typedef enum source { BUDGET, HEAP, SOURCES } source;
typedef enum outcome { ANSWERED, REFUSED, CUT, OUTCOMES } outcome;

typedef struct rig {
    server *daemon;
    short_text folder;
    raw_conn *client;   /* plays the scenarios */
    raw_conn *observer; /* does the rest */
    stage stage;
    uint64_t empty_budget;
    uint64_t outcomes[SOURCES][OUTCOMES];
} rig;

/* Digests of a run in which nothing fails. */
typedef struct reference {
    uint64_t before, after, answer;
} reference;

static st_stats stats_of(const rig *r)
{
    return st_state_stats(server_state(r->daemon));
}

static uint64_t fail_at(const rig *r, source from, uint64_t nth)
{
    return from == HEAP ? heap_fail_at(nth)
                        : st_memory_fail_at(st_state_memory(server_state(r->daemon)), nth);
}

static json_t *list_tensors(raw_conn *c)
{
    EXPECT(c, 200, "GET /v1/tensors");
    return json_incref(raw_member(c, "tensors"));
}

static const char *name_at(const json_t *tensors, size_t position)
{
    return json_string_value(json_object_get(json_array_get(tensors, position), "name"));
}

static uint64_t digest_parts(raw_conn *c, const json_t *table)
{
    const char *name = json_string_value(json_object_get(table, "name"));
    const json_t *parts = json_object_get(table, "parts");
    uint64_t digest = 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        EXPECT(c, 200, "GET /v1/tensors/%s:%s?format=npy", name,
               json_string_value(json_array_get(parts, i)));
        digest += XXH3_64bits(c->body, c->size);
    }
    if (!json_object_get(table, "keyed"))
        return digest;
    EXPECT(c, 200, "POST /v1/ops/Contains {'table':'%s','index':[-1,1,2,3,7]}", name);
    return digest + XXH3_64bits(c->body, c->size);
}

/* Of all that a client can see. A name that the daemon picked counts only by its length. */
static uint64_t digest_state(rig *r)
{
    raw_conn *c = r->observer;
    json_t *tensors = list_tensors(c);
    uint64_t digest = c->size + (stats_of(r).executors << 20) + (stats_of(r).streams << 40);
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        /* An ETag differs from run to run, in its length too. */
        digest -= json_string_length(json_object_get(json_array_get(tensors, i), "etag"));
        EXPECT(c, 200, "GET /v1/tensors/%s?format=npy", name_at(tensors, i));
        digest += XXH3_64bits(c->body, c->size) + digest_parts(c, json_array_get(tensors, i));
    }
    json_decref(tensors);
    return digest;
}

/* A reply may go uncompressed for want of memory. */
static uint64_t digest_answer(const raw_conn *c)
{
    if (!*raw_header(c, "Content-Encoding").text)
        return XXH3_64bits(c->body, c->size);
    uLongf size = 1 << 20;
    Bytef *plain = malloc(size);
    REQUIRE(plain && uncompress(plain, &size, (const Bytef *)c->body, c->size) == Z_OK);
    uint64_t digest = XXH3_64bits(plain, size);
    free(plain);
    return digest;
}

static void drop(raw_conn *c, const char *kind, short_text id)
{
    if (*id.text)
        raw_ask(c, "DELETE /v1/%s/%s", kind, id.text);
}

static void clear_stage(rig *r)
{
    raw_conn *c = r->observer;
    drop(c, "executors", r->stage.executor);
    drop(c, "executors", raw_string(r->client, "executor"));
    drop(c, "streams", r->stage.stream);
    drop(c, "streams", raw_string(r->client, "stream"));
    json_t *tensors = list_tensors(c);
    for (size_t i = 0; i < json_array_size(tensors); i++)
        EXPECT(c, 204, "DELETE /v1/tensors/%s", name_at(tensors, i));
    json_decref(tensors);
    AWAIT(stats_of(r).memory.used == r->empty_budget);
}

static outcome judge(const raw_conn *c, int status)
{
    if (c->status == 0)
        return CUT;
    if (c->status == status)
        return ANSWERED;
    EXPECT_REFUSAL(c, c->status == 503 ? 503 : 507, 361001, "memory");
    return REFUSED;
}

/* A call on a stream runs after its reply, so the countdown goes on until it has. */
static outcome play(rig *r, const scenario *s, source from, uint64_t *countdown)
{
    fail_at(r, from, *countdown);
    scenario_play(s, &r->stage, r->client);
    REQUIRE(st_state_drain(server_state(r->daemon), PATIENCE_SECONDS));
    *countdown = fail_at(r, from, 0);
    arenas_fill(FULL_NONE);

    outcome result = judge(r->client, s->status);
    if (!(s->flags & QUEUED))
        return result;
    raw_ask(r->observer, "POST /v1/streams/%s/synchronize", r->stage.stream.text);
    return judge(r->observer, 200) == REFUSED ? REFUSED : result;
}

static void play_unharmed(rig *r, const scenario *s)
{
    outcome result = play(r, s, BUDGET, &(uint64_t){0});
    EXPECT_STATUS(r->client, s->status);
    assert_int_equal(result, ANSWERED);
}

static void check_answer(const raw_conn *c, const scenario *s, const reference *right)
{
    if (s->flags & VARIES)
        assert_true(c->json || strstr(c->body, "# TYPE"));
    else if (digest_answer(c) != right->answer)
        assert_true(s->flags & BRIEF &&
                    (raw_member(c, "output.name") || raw_member(c, "parameters.out")));
}

static reference rehearse(rig *r, const scenario *s)
{
    stage_set(&r->stage, s, r->observer);
    reference right = {.before = digest_state(r)};
    play_unharmed(r, s);
    right.answer = digest_answer(r->client);
    right.after = digest_state(r);
    clear_stage(r);
    return right;
}

/* False if the request makes fewer than `nth` allocations. */
static bool try_failure(rig *r, const scenario *s, const reference *right, source from,
                        uint64_t nth)
{
    stage_set(&r->stage, s, r->observer);
    EXPECT(r->client, 200, "GET /healthz"); /* opens the connection */
    /* A request that has taken effect counts on its output arena for a brief answer. */
    if (from == BUDGET)
        arenas_fill(right->before == right->after && !(s->flags & (QUEUED | KEYED)) ? FULL_BOTH
                                                                                    : FULL_SCRATCH);
    uint64_t countdown = nth;
    outcome result = play(r, s, from, &countdown);
    r->outcomes[from][result] += countdown == 0;

    if (result != ANSWERED) {
        assert_int_equal(countdown, 0);
        uint64_t state = digest_state(r);
        bool spent = s->flags & QUEUED && stats_of(r).executors == 0;
        /* The spent executor is the one change that a failure on a stream leaves. */
        bool unchanged = state + ((uint64_t)spent << 20) == right->before;
        /* Only libmicrohttpd, which takes from the heap, may lose the reply to a change. */
        assert_true(unchanged || (result == CUT && from == HEAP && state == right->after));
        if (spent || !(unchanged || s->flags & KEYED)) {
            clear_stage(r);
            return true;
        }
        play_unharmed(r, s);
    }
    check_answer(r->client, s, right);
    assert_int_equal(digest_state(r), right->after);
    clear_stage(r);
    return countdown == 0;
}

static void test_every_allocation_may_fail(void **state)
{
    rig *r = *state;
    for (const scenario *s = scenarios; s < scenarios + scenario_count; s++) {
        print_message("%s\n", s->name);
        reference right = rehearse(r, s);
        for (source from = 0; from < SOURCES; from++) {
            uint64_t nth = 1;
            while (try_failure(r, s, &right, from, nth))
                nth++;
            assert_true(nth > 1);
        }
    }
    for (source from = 0; from < SOURCES; from++) {
        const uint64_t *counts = r->outcomes[from];
        print_message("%s: %" PRIu64 " answered, %" PRIu64 " refused, %" PRIu64 " cut\n",
                      from == HEAP ? "heap" : "budget", counts[ANSWERED], counts[REFUSED],
                      counts[CUT]);
        assert_true(counts[REFUSED] > 0);
    }
}

static int start(void **state)
{
    rig *r = calloc(1, sizeof *r);
    REQUIRE(r);
    r->folder = scratch_create();
    const char *const arguments[] = {
        "--listen=127.0.0.1:0",  "--workers=2", "--io-threads=1", "--log-level=warning",
        "--snapshot-interval=0", "--data-dir",  r->folder.text,   NULL};
    server_options options;
    wire_fault fault;
    REQUIRE(options_parse(&options, arguments, (const char *const[]){NULL}, &fault));
    r->daemon = server_start(&options, &fault);
    REQUIRE(r->daemon);
    r->client = raw_open(server_url(r->daemon));
    r->observer = raw_open(server_url(r->daemon));
    r->empty_budget = stats_of(r).memory.used;
    *state = r;
    return 0;
}

static int stop(void **state)
{
    rig *r = *state;
    raw_close(r->client);
    raw_close(r->observer);
    REQUIRE(server_stop(r->daemon));
    scratch_remove(r->folder.text);
    free(r);
    return 0;
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_allocation_may_fail)};
    return cmocka_run_group_tests(tests, start, stop);
}
