/* The C client with the URLs of a leader and its standby. */
#include "support/fixture.h"
#include "support/proxy.h"

#include <signal.h>
#include <sys/wait.h>

typedef struct pair {
    short_text folder;
    test_daemon leader, standby; /* with a pid of 0 once killed */
    short_text leader_url, both;
} pair;

static test_daemon start_in(const pair *p, const char *name, const char *address)
{
    return DAEMON_START("--data-dir", FORMAT("%s/%s", p->folder.text, name), "--listen", address);
}

static void kill_daemon(test_daemon *daemon)
{
    if (daemon->pid)
        daemon_finish(daemon, SIGKILL, NULL);
    daemon->pid = 0;
}

static bool says(scd_client *client, const char *part)
{
    return scd_info(client) == SCD_OK && strstr(scd_last_reply(client)->text, part);
}

static int start_pair(void **state)
{
    pair *p = *state = calloc(1, sizeof *p);
    REQUIRE(p);
    p->folder = scratch_create();
    p->leader_url = short_format("unix:%s/a,b", p->folder.text);
    p->leader = start_in(p, "leader", p->leader_url.text);
    p->standby = DAEMON_START("--data-dir", FORMAT("%s/standby", p->folder.text), "--follow",
                              p->leader.url, "--follow-as", "second");
    p->both = short_format("%s , %s", p->standby.url, p->leader.url);

    scd_client *client = client_open(p->leader.url, NULL);
    assert_ok(client, scd_put(client, "sum", scd_filled(SC_INT32, SHAPE(1), NULL), NULL));
    AWAIT(says(client, "\"second\""));
    assert_ok(client, scd_set_standby(client, "second", false));
    AWAIT(says(client, "\"ready\""));
    scd_client_destroy(client);
    return 0;
}

static int stop_pair(void **state)
{
    pair *p = *state;
    kill_daemon(&p->leader);
    kill_daemon(&p->standby);
    scratch_remove(p->folder.text);
    free(p);
    return 0;
}

static void promote(const pair *p)
{
    scd_client *client = client_open(p->standby.url, NULL);
    assert_ok(client, scd_promote(client));
    scd_client_destroy(client);
}

static scd_status add_one(scd_client *client)
{
    return scd_scatter(client, scd_stored("sum"), 0, scd_filled(SC_INT32, SHAPE(1), NULL),
                       scd_json("1"), SC_REDUCE_ADD, scd_inplace(), NULL);
}

static void assert_sum(scd_client *client, int32_t expected)
{
    int32_t sum = -1;
    assert_ok(client, scd_read(client, "sum", 0, &sum, sizeof sum, NULL));
    assert_int_equal(sum, expected);
}

static void the_leader_is_searched_for_once_and_only_among_several(void **state)
{
    const pair *p = *state;
    promote(p);
    test_proxy *proxy = proxy_start(p->standby.url);
    const char *urls[] = {proxy_url(proxy), FORMAT("unix:absent,%s", proxy_url(proxy))};
    for (int searches = 0; searches < 2; searches++) {
        scd_client *client = client_open(urls[searches], NULL);
        int before = proxy_report(proxy).requests;
        for (int i = 0; i < 3; i++)
            assert_ok(client, add_one(client));
        assert_int_equal(proxy_report(proxy).requests - before, 3 + searches);
        assert_string_equal(scd_client_url(client), urls[searches]);
        scd_client_destroy(client);
    }
    proxy_stop(proxy);
}

static void a_call_goes_through_a_fail_over_without_retries(void **state)
{
    pair *p = *state;
    scd_client *client = client_open(p->both.text, NULL);
    assert_ok(client, add_one(client));
    kill_daemon(&p->leader);
    assert_status(client, scd_stat(client, "sum", NULL), SCD_ERR_UNREACHABLE);
    assert_status(client, add_one(client), SCD_ERR_UNREACHABLE);
    assert_contains(scd_last_reply(client)->message, "is a follower, in term 1");
    promote(p);
    assert_ok(client, add_one(client));
    assert_sum(client, 2);

    p->leader = start_in(p, "leader", p->leader_url.text);
    kill_daemon(&p->standby);
    assert_status(client, scd_stat(client, "sum", NULL), SCD_ERR_UNREACHABLE);
    assert_contains(scd_last_reply(client)->message, "is a former leader, in term 1");
    scd_client_destroy(client);
}

typedef struct trap {
    pair *pair;
    scd_client *onlooker; /* of the standby */
    test_proxy *proxy;
    bool is_set;
} trap;

/* Once the write has reached the standby, while its reply is held back. */
static bool fail_over_meanwhile(void *context, const scd_progress *progress)
{
    (void)progress;
    trap *t = context;
    int32_t sum = 0;
    if (t->is_set && scd_read(t->onlooker, "sum", 0, &sum, 4, NULL) == SCD_OK && sum == 2) {
        t->is_set = false;
        kill_daemon(&t->pair->leader);
        promote(t->pair);
    }
    return true;
}

static void a_call_whose_reply_is_lost_in_a_fail_over_applies_once(void **state)
{
    pair *p = *state;
    trap t = {p, client_open(p->standby.url, NULL), proxy_start(p->leader.url), false};
    scd_client *client =
        client_open(FORMAT("%s,%s", proxy_url(t.proxy), p->standby.url),
                    OPTIONS(scd_client_options, .retries = 20, .timeout = 3,
                            .progress = fail_over_meanwhile, .progress_context = &t));
    assert_ok(client, add_one(client));
    proxy_break(t.proxy, PROXY_HOLD_REPLY, 1);
    t.is_set = true;
    assert_ok(client, add_one(client));
    assert_false(t.is_set);
    assert_sum(t.onlooker, 2);
    scd_client_destroy(client);
    scd_client_destroy(t.onlooker);
    proxy_stop(t.proxy);
}

static void a_silent_daemon_does_not_hold_up_the_search(void **state)
{
    const pair *p = *state;
    scd_client *client = client_open(p->both.text, NULL);
    REQUIRE(kill(p->leader.pid, SIGSTOP) == 0 && waitpid(p->leader.pid, NULL, WUNTRACED) > 0);
    assert_sum(client, 0);
    promote(p);
    assert_ok(client, add_one(client));
    scd_client_destroy(client);
}

static void a_reader_leaves_a_former_leader_that_still_answers(void **state)
{
    const pair *p = *state;
    scd_client *client = client_open(p->both.text, NULL);
    AWAIT(says(client, "\"role\":\"leader\""));
    promote(p);
    AWAIT(says(client, "\"term\":2"));
    scd_client_destroy(client);
}

static void a_wiped_daemon_at_the_leaders_address_gets_no_call(void **state)
{
    pair *p = *state;
    scd_client *client = client_open(p->both.text, OPTIONS(scd_client_options, .retries = 3));
    assert_ok(client, add_one(client));
    kill_daemon(&p->leader);
    p->leader = start_in(p, "empty", p->leader_url.text);
    promote(p);
    assert_ok(client, add_one(client));
    assert_sum(client, 2);
    scd_client_destroy(client);
}

static void a_writers_position_gives_a_reader_its_writes(void **state)
{
    const pair *p = *state;
    test_proxy *proxy = proxy_start(p->standby.url);
    scd_client *writer = client_open(p->leader.url, NULL);
    scd_client *reader = client_open(proxy_url(proxy), NULL);
    assert_ok(writer, scd_set_standby(writer, NULL, true));
    for (int32_t count = 1; count < 30; count++) {
        assert_ok(writer, add_one(writer));
        scd_client_set_min_position(reader, scd_client_position(writer));
        assert_sum(reader, count);
    }
    assert_contains(proxy_report(proxy).last_request,
                    FORMAT("Scatterd-Min-Position: %" PRIu64 "\r", scd_client_position(writer)));
    assert_true(scd_client_position(reader) >= scd_client_position(writer));
    scd_client_destroy(reader);
    scd_client_destroy(writer);
    proxy_stop(proxy);
}

static void nothing_is_guessed(void **state)
{
    const pair *p = *state;
    scd_client *client = client_open(p->both.text, NULL);
    assert_status(client, scd_promote(client), SCD_ERR_INVALID);
    assert_status(client, scd_set_standby(client, NULL, false), SCD_ERR_INVALID);
    assert_contains(scd_last_reply(client)->message, "one daemon");
    scd_client_destroy(client);

    test_daemon stranger = DAEMON_START("--workers", "1");
    client = NULL;
    double deadline = now() + PATIENCE_SECONDS;
    do { /* a search does not wait long for a second answer */
        scd_client_destroy(client);
        client = client_open(FORMAT("%s,%s", p->leader.url, stranger.url), NULL);
    } while (scd_info(client) == SCD_OK && now() < deadline);
    assert_contains(scd_last_reply(client)->message, "both lead in term 1");
    scd_client_destroy(client);
    daemon_stop(&stranger);

    const scd_client_options *gap = OPTIONS(scd_client_options, .url = ",unix:a");
    assert_int_equal(scd_client_create(gap, &client), SCD_ERR_INVALID);
    scd_client_destroy(client);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_pair, stop_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_leader_is_searched_for_once_and_only_among_several),
        TEST(a_call_goes_through_a_fail_over_without_retries),
        TEST(a_call_whose_reply_is_lost_in_a_fail_over_applies_once),
        TEST(a_silent_daemon_does_not_hold_up_the_search),
        TEST(a_reader_leaves_a_former_leader_that_still_answers),
        TEST(a_wiped_daemon_at_the_leaders_address_gets_no_call),
        TEST(a_writers_position_gives_a_reader_its_writes),
        TEST(nothing_is_guessed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
