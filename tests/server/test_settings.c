/* What the HTTP layer decides without a socket: options, addresses, ranges and targets. */
#include "base/checked.h"
#include "server/common/quantity.h"
#include "server/http/access.h"
#include "server/http/range.h"
#include "server/http/target.h"
#include "server/net/listener.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define REFUSED UINT64_MAX

static void quantities_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        bool (*parse)(const char *text, uint64_t *value);
        const char *text;
        uint64_t value;
    } cases[] = {
        {quantity_parse_count, "007", 7},
        {quantity_parse_count, "9223372036854775807", INT64_MAX},
        {quantity_parse_count, "9223372036854775808", REFUSED},
        {quantity_parse_count, "-1", REFUSED},
        {quantity_parse_count, "1K", REFUSED},
        {quantity_parse_count, "", REFUSED},
        {quantity_parse_size, "512M", 512 << 20},
        {quantity_parse_size, "1.5gib", UINT64_C(3) << 29},
        {quantity_parse_size, "2Gi", UINT64_C(2) << 30},
        {quantity_parse_size, "0.9999999T", UINT64_C(1) << 40},
        {quantity_parse_size, "8388608T", REFUSED},
        {quantity_parse_size, "4X", REFUSED},
        {quantity_parse_size, "1.G", REFUSED},
        {quantity_parse_duration, "0.25", 250},
        {quantity_parse_duration, "0.00000001", 1},
        {quantity_parse_duration, "250ms", 250},
        {quantity_parse_duration, "1.5m", 90000},
        {quantity_parse_duration, "1e3", REFUSED},
    };
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        uint64_t value;
        assert_int_equal(cases[i].parse(cases[i].text, &value) ? value : REFUSED, cases[i].value);
    }
}

static void flags_go_before_variables_and_those_before_defaults(void **state)
{
    (void)state;
    server_options options;
    wire_fault fault;
    assert_true(options_parse(&options, LIST("--workers=3", "--allow-anonymous", "--grace", "2"),
                              LIST("SCATTERD_WORKERS=9", "SCATTERD_MAX_MEMORY=64M",
                                   "SCATTERD_LISTEN=", "SCATTERD_URL=x", "SCATTERD_TOKEN=t"),
                              &fault));
    assert_int_equal(options.workers, 3);
    assert_true(options.allow_anonymous);
    assert_int_equal(options.grace_ms, 2000);
    assert_int_equal(options.max_memory, 64 << 20);
    assert_int_equal(options.idempotency_memory, 32 << 20);
    assert_string_equal(options.listen, "127.0.0.1:8470");
    assert_string_equal(options.token, "t");

    assert_false(options_parse(&options, LIST("--workers"), LIST(""), &fault));
    assert_non_null(strstr(fault.message, "needs a value"));
    assert_false(options_parse(&options, LIST(NULL), LIST("SCATTERD_ALLOW_ANONYMOUS=2"), &fault));
    assert_true(options_parse(&options, LIST("--help", "--wrong"), LIST(""), &fault));
    assert_true(options.help);
}

static void the_help_names_every_limit(void **state)
{
    (void)state;
    char *help;
    size_t size;
    FILE *out = open_memstream(&help, &size);
    options_print_help(out);
    fclose(out);
    for (char *at = strchr(help, '-'); at; at = strchr(at, '-'))
        *at = '_';
    option_limit limit;
    size_t count = 0;
    for (; options_limit_at(&(server_options){0}, count, &limit); count++)
        assert_non_null(strstr(help, limit.name));
    assert_true(count >= 16);
    free(help);
}

static void only_loopback_is_open_without_being_asked(void **state)
{
    (void)state;
    static const struct {
        const char *address;
        access_reach reach;
    } cases[] = {
        {"127.0.0.1:0", REACH_LOOPBACK}, {"127.9.9.9:1", REACH_LOOPBACK},
        {"[::1]:1", REACH_LOOPBACK},     {"unix:s", REACH_UNIX},
        {"0.0.0.0:1", REACH_NETWORK},    {":1", REACH_NETWORK},
        {"[::]:1", REACH_NETWORK},       {"192.0.2.1:1", REACH_NETWORK},
    };
    http_listener listener;
    http_access access;
    wire_fault fault;
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        server_options options = {.listen = cases[i].address};
        assert_true(listener_resolve(&listener, options.listen, &fault));
        assert_int_equal(listener.reach, cases[i].reach);
        assert_int_equal(access_init(&access, &options, listener.reach, &fault),
                         listener.reach != REACH_NETWORK);
        options.token = "t";
        assert_true(access_init(&access, &options, listener.reach, &fault));
        access_release(&access);
    }
    assert_false(listener_resolve(&listener, "127.0.0.1:65536", &fault));
    assert_false(listener_resolve(&listener, "unix:", &fault));

    /* On a network any Host is fine, but a page under such a name is still not our own. */
    server_options open = {.listen = "0.0.0.0:1", .allow_anonymous = true};
    assert_true(access_init(&access, &open, REACH_NETWORK, &fault));
    assert_true(access_check_browser(&access, "node.test:1", NULL, &fault));
    assert_false(access_check_browser(&access, "node.test:1", "http://node.test:1", &fault));
}

static void ranges_select_what_http_says(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        uint64_t total;
        http_range range;
    } cases[] = {
        {"bytes=2-4", 10, {RANGE_PART, 2, 3}},
        {"Bytes=2-", 10, {RANGE_PART, 2, 8}},
        {"bytes=9-99999999999999999999999", 10, {RANGE_PART, 9, 1}},
        {"bytes=-3", 10, {RANGE_PART, 7, 3}},
        {"bytes=-30", 10, {RANGE_PART, 0, 10}},
        {"bytes=10-", 10, {RANGE_UNSATISFIABLE, 0, 0}},
        {"bytes=5-2", 10, {RANGE_UNSATISFIABLE, 0, 0}},
        {"bytes=-0", 10, {RANGE_UNSATISFIABLE, 0, 0}},
        {"bytes=0-", 0, {RANGE_UNSATISFIABLE, 0, 0}},
        {"bytes=-5", 0, {RANGE_WHOLE, 0, 0}},
        {"bytes=0-1,4-5", 10, {RANGE_WHOLE, 0, 10}},
        {"bytes=-", 10, {RANGE_WHOLE, 0, 10}},
        {"bytes=", 10, {RANGE_WHOLE, 0, 10}},
        {"rows=0-1", 10, {RANGE_WHOLE, 0, 10}},
    };
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        http_range range = range_select(cases[i].header, cases[i].total);
        assert_int_equal(range.kind, cases[i].range.kind);
        assert_int_equal(range.offset, cases[i].range.offset);
        assert_int_equal(range.size, cases[i].range.size);
    }
}

static void targets_are_split_and_decoded(void **state)
{
    (void)state;
    http_target target;
    wire_fault fault;
    char text[] = "/a+b/c%2Fd?x=1+2%3D&&y&z=a=b";
    assert_true(target_parse(&target, text, &fault));
    assert_int_equal(target.segment_count, 2);
    assert_string_equal(target.segments[0], "a+b");
    assert_string_equal(target.segments[1], "c/d");
    assert_string_equal(target_parameter(&target, "x"), "1 2=");
    assert_string_equal(target_parameter(&target, "y"), "");
    assert_string_equal(target_parameter(&target, "z"), "a=b");

    char refused[][32] = {"", "*", "/%", "/%4", "/?%g0", "/////////", "/?a&b&c&d&e&f&g&h&i"};
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++)
        assert_false(target_parse(&target, refused[i], &fault));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_as_people_write_them),
        cmocka_unit_test(flags_go_before_variables_and_those_before_defaults),
        cmocka_unit_test(the_help_names_every_limit),
        cmocka_unit_test(only_loopback_is_open_without_being_asked),
        cmocka_unit_test(ranges_select_what_http_says),
        cmocka_unit_test(targets_are_split_and_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
