/* The tensor routes: names, ranges, listing, versions and expiry. */
#include "support/fixture.h"

#define ONE "{'dtype': 'int8', 'data': [1]}"

static void put_creates_then_replaces_and_delete_frees(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "PUT /v1/tensors/life " ONE);
    EXPECT(c, 200, "PUT /v1/tensors/life {'dtype': 'float64', 'data': [[1, 2]]}");
    EXPECT_JSON(c, "{'name': 'life', 'dtype': 'float64', 'shape': [1, 2], 'bytes': 16}");
    EXPECT(c, 204, "DELETE /v1/tensors/life");
    EXPECT_ERROR(c, 404, MISSING, "life", "GET /v1/tensors/life");
    EXPECT_ERROR(c, 404, MISSING, "life", "DELETE /v1/tensors/life");
    EXPECT_ERROR(c, 404, MISSING, "life", "PATCH /v1/tensors/life?offset=0 x");
}

static void post_picks_a_name(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "POST /v1/tensors " ONE);
    short_text first = raw_string(c, "name");
    EXPECT(c, 201, "POST /v1/tensors?dtype=uint8&shape=1 A");
    short_text second = raw_string(c, "name");
    EXPECT_VALUES(c, first.text, "[1]");
    EXPECT_VALUES(c, second.text, "[65]");
}

static void names_follow_the_pattern(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "PUT /v1/tensors/_A.b-9 " ONE);
    EXPECT(c, 201, "PUT /v1/tensors/%0128d " ONE, 0);
    EXPECT_ERROR(c, 400, INVALID, "128", "PUT /v1/tensors/%0129d " ONE, 0);
    static const char *const refused[] = {".a", "-a", "a%20b", "a:b", "%C3%A9", "%FF"};
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++)
        EXPECT_ERROR(c, 400, INVALID, "name", "PUT /v1/tensors/%s " ONE, refused[i]);
    assert_in_range(raw_ask(c, "PUT /v1/tensors/cut%%00off " ONE), 400, 404);
    EXPECT(c, 404, "GET /v1/tensors/cut");
}

static void metadata_stays_until_the_tensor_is_replaced(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201,
           "PUT /v1/tensors/noted {'dtype': 'int8', 'data': [1], 'metadata': {'k': 'é\\n'}}");
    EXPECT(c, 200, "PATCH /v1/tensors/noted?offset=0 x");
    EXPECT(c, 200, "GET /v1/tensors/noted");
    EXPECT_JSON(c, "{'metadata': {'k': 'é\\n'}}");
    EXPECT(c, 200, "PUT /v1/tensors/noted " ONE);
    EXPECT(c, 200, "GET /v1/tensors/noted");
    assert_int_equal(json_object_size(raw_member(c, "metadata")), 0);
}

static void raw_downloads_honour_ranges(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const ranges[][3] = {
        {"2-4", "234", "bytes 2-4/10"},
        {"7-", "789", "bytes 7-9/10"},
        {"-2", "89", "bytes 8-9/10"},
        {"8-99", "89", "bytes 8-9/10"},
    };
    EXPECT(c, 201, "PUT /v1/tensors/digits?dtype=uint8&shape=10 0123456789");
    for (size_t i = 0; i < SC_COUNT_OF(ranges); i++) {
        raw_with(c, "Range: bytes=%s", ranges[i][0]);
        EXPECT(c, 206, "GET /v1/tensors/digits?format=raw");
        assert_string_equal(c->body, ranges[i][1]);
        EXPECT_HEADER(c, "Content-Range", ranges[i][2]);
    }
    raw_with(c, "Range: bytes=10-");
    EXPECT_ERROR(c, 416, INVALID, "10", "GET /v1/tensors/digits?format=raw");
    EXPECT_HEADER(c, "Content-Range", "bytes */10");
}

static void patch_overwrites_bytes_inside_the_tensor(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "PUT /v1/tensors/patched?dtype=int16&shape=3 aabbcc");
    EXPECT(c, 200, "PATCH /v1/tensors/patched?offset=1 XY");
    EXPECT(c, 200, "PATCH /v1/tensors/patched?offset=5 Z");
    static const char *const outside[] = {"5", "7", "-1", "x", "18446744073709551615"};
    for (size_t i = 0; i < SC_COUNT_OF(outside); i++)
        EXPECT_ERROR(c, 400, INVALID, outside[i], "PATCH /v1/tensors/patched?offset=%s !!",
                     outside[i]);
    EXPECT(c, 200, "GET /v1/tensors/patched?format=raw");
    assert_string_equal(c->body, "aXYbcZ");
}

static void the_list_comes_in_pages(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const names[] = {"page.c", "page.a", "pagf", "page.b", "page"};
    for (size_t i = 0; i < SC_COUNT_OF(names); i++)
        STORE(c, names[i], "int16", "[1, 2]");
    EXPECT(c, 200, "GET /v1/tensors?prefix=page.&limit=2");
    EXPECT_JSON(c, "{'tensors': [{'name': 'page.a', 'dtype': 'int16', 'shape': [2], 'bytes': 4},"
                   " {'name': 'page.b'}]}");
    short_text next = raw_string(c, "next");
    EXPECT(c, 204, "DELETE /v1/tensors/page.b");
    EXPECT(c, 200, "GET /v1/tensors?prefix=page.&limit=2&after=%s", next.text);
    EXPECT_JSON(c, "{'tensors': [{'name': 'page.c'}], 'next': null}");
    EXPECT(c, 200, "GET /v1/tensors?prefix=nothing");
    EXPECT_JSON(c, "{'tensors': [], 'next': null}");
}

static short_text etag_of(raw_conn *c, const char *name)
{
    EXPECT(c, 200, "GET /v1/tensors/%s?format=meta", name);
    return raw_header(c, "ETag");
}

static void every_write_changes_the_etag(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const writes[] = {
        "PUT /v1/tensors/v " ONE,
        "PUT /v1/tensors/v " ONE,
        "PATCH /v1/tensors/v?offset=0 x",
        "POST /v1/ops/Scatter {'self': 'v', 'dim': 0, 'index': 'at', 'src': 1, 'inplace': true}",
        "POST /v1/ops/Gather {'self': " ONE ", 'dim': 0, 'index': 'at', 'out': 'v'}",
    };
    STORE(c, "at", "int32", "[0]");
    short_text tags[SC_COUNT_OF(writes)];
    for (size_t i = 0; i < SC_COUNT_OF(writes); i++) {
        assert_in_range(raw_ask(c, "%s", writes[i]), 200, 201);
        tags[i] = etag_of(c, "v");
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_string_not_equal(tags[i].text, tags[earlier].text);
    }
    EXPECT(c, 200, "POST /v1/ops/Scatter {'self': 'v', 'dim': 0, 'index': 'at', 'src': 2}");
    EXPECT(c, 200, "GET /v1/tensors/v");
    EXPECT_HEADER(c, "ETag", tags[SC_COUNT_OF(writes) - 1].text);

    EXPECT(c, 204, "DELETE /v1/tensors/v");
    STORE(c, "v", "int8", "[1]");
    short_text reborn = etag_of(c, "v");
    assert_string_not_equal(reborn.text, tags[0].text);
}

static void conditions_guard_every_tensor_route(void **state)
{
    raw_conn *c = raw_of(state);
    raw_with(c, "If-None-Match: *");
    EXPECT(c, 201, "PUT /v1/tensors/guarded " ONE);
    raw_with(c, "If-None-Match: *");
    EXPECT_ERROR(c, 412, INVALID, "guarded",
                 "PUT /v1/tensors/guarded {'dtype': 'int8', 'data': [2]}");
    EXPECT_VALUES(c, "guarded", "[1]");

    static const char *const requests[] = {
        "GET /v1/tensors/guarded",
        ("PUT /v1/tensors/guarded " ONE),
        "PATCH /v1/tensors/guarded?offset=0 x",
        "DELETE /v1/tensors/guarded",
    };
    for (size_t i = 0; i < SC_COUNT_OF(requests); i++) {
        short_text current = etag_of(c, "guarded");
        raw_with(c, "If-Match: \"stale\"");
        EXPECT_ERROR(c, 412, INVALID, "", "%s", requests[i]);
        raw_with(c, "If-Match: %s", current.text);
        assert_in_range(raw_ask(c, "%s", requests[i]), 200, 204);
    }
    raw_with(c, "If-Match: *");
    EXPECT_ERROR(c, 412, INVALID, "", "PUT /v1/tensors/guarded " ONE);
}

static void bad_query_parameters_are_refused(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "q", "int8", "[1]");
    EXPECT_ERROR(c, 400, INVALID, "format", "GET /v1/tensors/q?fromat=raw");
    EXPECT_ERROR(c, 400, INVALID, "prefix", "GET /v1/tensors?prefx=q");
    EXPECT_ERROR(c, 400, INVALID, "-1", "PUT /v1/tensors/q?ttl=-1 " ONE);
    EXPECT_ERROR(c, 400, INVALID, "soon", "PUT /v1/tensors/q?ttl=soon " ONE);
    EXPECT_ERROR(c, 400, INVALID, "force", "DELETE /v1/tensors/q?force=1");
    EXPECT_VALUES(c, "q", "[1]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(put_creates_then_replaces_and_delete_frees),
        cmocka_unit_test(post_picks_a_name),
        cmocka_unit_test(names_follow_the_pattern),
        cmocka_unit_test(metadata_stays_until_the_tensor_is_replaced),
        cmocka_unit_test(raw_downloads_honour_ranges),
        cmocka_unit_test(patch_overwrites_bytes_inside_the_tensor),
        cmocka_unit_test(the_list_comes_in_pages),
        cmocka_unit_test(every_write_changes_the_etag),
        cmocka_unit_test(conditions_guard_every_tensor_route),
        cmocka_unit_test(bad_query_parameters_are_refused),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
