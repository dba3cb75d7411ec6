/* The tensor routes: names, rows, ranges, listing, versions and expiry. */
#include "support/fixture.h"

#include <stdatomic.h>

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

static void rows_are_downloaded_as_a_tensor(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const ranges[][2] = {
        {"1:3", "{'shape': [2, 2], 'bytes': 8, 'data': [3, 4, 5, 6]}"},
        {"%3A1", "{'shape': [1, 2], 'data': [1, 2]}"},
        {"2:", "{'shape': [1, 2], 'data': [5, 6]}"},
        {":", "{'shape': [3, 2], 'data': [1, 2, 3, 4, 5, 6]}"},
        {"3:", "{'shape': [0, 2], 'data': []}"},
    };
    STORE(c, "rows", "int16", "[[1, 2], [3, 4], [5, 6]]");
    for (size_t i = 0; i < SC_COUNT_OF(ranges); i++) {
        EXPECT(c, 200, "GET /v1/tensors/rows?format=values&rows=%s", ranges[i][0]);
        EXPECT_JSON(c, "%s", ranges[i][1]);
    }
    EXPECT(c, 200, "GET /v1/tensors/rows?format=meta&rows=1:");
    EXPECT_JSON(c, "{'shape': [2, 2]}");

    static const char *const refused[] = {
        "", "1", "2:1", "0:4", "4:", "-1:", ":-1", "0:2:1", "a:b", ":18446744073709551615"};
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++)
        EXPECT_ERROR(c, 400, INVALID, refused[i], "GET /v1/tensors/rows?rows=%s", refused[i]);
    EXPECT(c, 200, "PUT /v1/tensors/rows {'dtype': 'int8', 'shape': [], 'fill': 1}");
    EXPECT_ERROR(c, 400, INVALID, "0-d", "GET /v1/tensors/rows?rows=:");
    EXPECT_ERROR(c, 400, INVALID, "0-d", "PATCH /v1/tensors/rows?row=0&shape= x");
    EXPECT(c, 200, "PUT /v1/tensors/rows {'dtype': 'int8', 'shape': [0, 2], 'fill': 1}");
    EXPECT(c, 200, "GET /v1/tensors/rows?rows=0:0");
    EXPECT(c, 200, "PATCH /v1/tensors/rows?row=0&shape=0,2");
}

static void many_rows_go_in_and_come_out(void **state)
{
    enum { ROWS = 3000, WIDTH = 100, FIRST = 777 };
    static int32_t cells[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++)
        cells[i] = i + 1;
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "PUT /v1/tensors/tall {'dtype': 'int32', 'shape': [5000, 100], 'fill': 0}");
    raw_exchange(c, "PATCH /v1/tensors/tall?row=777&dtype=int32&shape=3000,100", cells,
                 sizeof cells);
    EXPECT_JSON(c, "{'shape': [5000, 100]}");
    EXPECT(c, 200, "GET /v1/tensors/tall?format=raw&rows=%d:%d", FIRST, FIRST + ROWS);
    EXPECT_HEADER(c, "Scatterd-Shape", "3000,100");
    assert_int_equal(c->size, sizeof cells);
    assert_memory_equal(c->body, cells, sizeof cells);

    raw_with(c, "Range: bytes=396-403");
    EXPECT(c, 206, "GET /v1/tensors/tall?format=raw&rows=%d:", FIRST - 1);
    assert_memory_equal(c->body, ((int32_t[]){0, 1}), 8);
}

/* Sends the last reply's body on. */
static void forward(raw_conn *c, const char *line)
{
    char body[512];
    REQUIRE(c->size <= sizeof body);
    raw_exchange(c, line, memcpy(body, c->body, c->size), c->size);
}

static void rows_are_overwritten_by_any_upload_body(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "grid", "int16", "[[1, 2], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0]]");
    EXPECT(c, 200, "GET /v1/tensors/grid?rows=:1&format=npy");
    forward(c, "PATCH /v1/tensors/grid?row=1");
    EXPECT(c, 200, "GET /v1/tensors/grid?rows=:1");
    forward(c, "PATCH /v1/tensors/grid?row=2");
    EXPECT(c, 200, "PATCH /v1/tensors/grid?row=3 {'dtype': 'int16', 'shape': [1, 2], 'fill': 7}");
    EXPECT(c, 200, "PATCH /v1/tensors/grid?row=4&shape=1,2 AABB");
    EXPECT(c, 200, "PATCH /v1/tensors/grid?row=5 {'dtype': 'int16', 'data': [[8, 9]]}");

    static const char *const refused[][2] = {
        {"row=5 {'dtype': 'int16', 'data': [[0, 0], [0, 0]]}", "5:7"},
        {"row=9223372036854775807&shape=1,2 AABB", "past the end"},
        {"row=0 {'dtype': 'int32', 'data': [[0, 0]]}", "int32"},
        {"row=0&dtype=float16&shape=1,2 AABB", "float16"},
        {"row=0 {'dtype': 'int16', 'data': [[0, 0, 0]]}", "[1, 3]"},
        {"row=0 {'dtype': 'int16', 'data': [0, 0]}", "[2]"},
        {"row=0 {'dtype': 'int16', 'data': [[0, 0], [0, 1e9]]}", "1e9"},
        {"row=-1&shape=1,2 AABB", "-1"},
        {"row=0&offset=0&shape=1,2 AABB", "not both"},
        {"dtype=int16&shape=1,2 AABB", "?row="},
    };
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++)
        EXPECT_ERROR(c, 400, INVALID, refused[i][1], "PATCH /v1/tensors/grid?%s", refused[i][0]);
    EXPECT_VALUES(c, "grid", "[1, 2, 1, 2, 1, 2, 7, 7, 16705, 16962, 8, 9]");
    EXPECT(c, 404, "PATCH /v1/tensors/absent?row=0 " ONE);
}

static void an_encoded_tensor_is_not_taken_for_raw_bytes(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const encoded[] = {
        "{'dtype':'float32','data':[1,2,3,4]}",
        "\xef\xbb\xbf\r\n {'data': 'AACAPw==', 'dtype': 'float32'}\r\n",
        "{'dtype': 'float32', 'shape': [4], 'fill': 1}",
        "{dtype:float32,data:[1,2,3,4]}",
        "[[1.5, -2e3], [NaN, 4]]\n",
    };
    static const char utf16[] = "\xff\xfe{\0\"\0d\0a\0t\0a\0\"\0:\0[\0]\0}\0\n";
    EXPECT(c, 201, "PUT /v1/tensors/floats {'dtype': 'float32', 'shape': [999], 'fill': 0}");
    EXPECT(c, 201, "PUT /v1/tensors/octets {'dtype': 'uint8', 'shape': [999], 'fill': 0}");
    EXPECT(c, 200, "GET /v1/tensors/floats?format=meta");
    short_text etag = raw_header(c, "ETag");
    for (size_t i = 0; i < SC_COUNT_OF(encoded); i++) {
        EXPECT_ERROR(c, 400, INVALID, "?row=", "PATCH /v1/tensors/floats?offset=4 %s", encoded[i]);
        EXPECT(c, 200, "PATCH /v1/tensors/octets %s", encoded[i]);
    }
    raw_exchange(c, "PATCH /v1/tensors/floats", utf16, sizeof utf16);
    EXPECT_REFUSAL(c, 400, INVALID, "?row=");
    EXPECT(c, 200, "GET /v1/tensors/floats?rows=:2&format=npy");
    raw_with(c, "Content-Type: application/octet-stream");
    forward(c, "PATCH /v1/tensors/floats");
    EXPECT_REFUSAL(c, 400, INVALID, ".npy");
    EXPECT_ERROR(c, 400, INVALID, "?shape=", "PUT /v1/tensors/floats?dtype=int32&shape=2 [10, 20]");

    static const char *const raw[] = {
        "PATCH /v1/tensors/floats", "PATCH /v1/tensors/floats?row=0&shape=1",
        "PUT /v1/tensors/floats?dtype=uint8&shape=4", "PUT /v1/tensors/floats?dtype=int8"};
    for (size_t i = 0; i < SC_COUNT_OF(raw); i++) {
        raw_with(c, "Content-Type: Text/CSV; charset=utf-8");
        EXPECT_ERROR(c, 400, INVALID, "scatterctl", "%s 1,2\n", raw[i]);
    }
    raw_with(c, "If-Match: %s", etag.text);
    EXPECT(c, 200, "GET /v1/tensors/floats");
}

static void text_and_other_files_are_not_taken_for_raw_bytes(void **state)
{
#define BODY(text, advice)                                                                         \
    {                                                                                              \
        (text), sizeof(text) - 1, (advice)                                                         \
    }
    static const struct {
        const char *bytes;
        size_t size;
        const char *advice;
    } bodies[] = {
        BODY("1,2\n3,4\n", "scatterctl put"),
        BODY("1.5 -2.5e3", "scatterctl put"),
        BODY("x,y0,1.52,35", "scatterctl put"),
        BODY("from;to\r\n0;1\r\n", "scatterctl put"),
        BODY("\xff\xfe"
             "1\0,\0002\0\n\0003\0,\0004\0\n\0",
             "scatterctl put"),
        BODY("'{dtype:int16,data:[1,2]}'", "JSON"),
        BODY("{\"Dtype\":\"int16\",\"Data\":[1, 2]", "JSON"),
        BODY("\x93NUMPY\1v{'descr': '<i2'}", "--data-binary"),
        BODY("PK\3\4PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", "scatterctl import"),
        BODY("\10\0\0\0\0\0\0\0{\"a\":{}}", "scatterctl import"),
        BODY("\x1f\x8b\10\0\0\0\0\0\0\3\3\0\0\0\0\0\0\0\0\0", "unpack"),
    };
#undef BODY
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "PUT /v1/tensors/shorts {'dtype': 'int16', 'shape': [99], 'fill': 0}");
    for (size_t i = 0; i < SC_COUNT_OF(bodies); i++) {
        char put[80];
        snprintf(put, sizeof put, "PUT /v1/tensors/shorts?dtype=int16&shape=%zu",
                 bodies[i].size / 2);
        raw_exchange(c, put, bodies[i].bytes, bodies[i].size);
        EXPECT_REFUSAL(c, 400, INVALID, bodies[i].advice);
        raw_exchange(c, "PATCH /v1/tensors/shorts", bodies[i].bytes, bodies[i].size);
        EXPECT_REFUSAL(c, 400, INVALID, bodies[i].advice);
        raw_with(c, "Content-Type: application/octet-stream");
        raw_exchange(c, "PATCH /v1/tensors/shorts", bodies[i].bytes, bodies[i].size);
        assert_int_equal(c->status, 200);
    }
    raw_with(c, "Content-Type: multipart/form-data; boundary=x");
    EXPECT_ERROR(c, 400, INVALID, "a form", "PATCH /v1/tensors/shorts --x--");
}

static void raw_bytes_that_only_resemble_an_encoding_are_written(void **state)
{
    raw_conn *c = raw_of(state);
    static const int32_t tokens[] = {'{', 'd', 'a', 't', 'a', '}'};
    EXPECT(c, 201, "PUT /v1/tensors/alike {'dtype': 'int32', 'shape': [999], 'fill': 0}");
    assert_int_equal(raw_exchange(c, "PATCH /v1/tensors/alike", tokens, sizeof tokens), 200);
    EXPECT(c, 200, "PATCH /v1/tensors/alike {ab}");
    EXPECT(c, 200, "PATCH /v1/tensors/alike []");
    EXPECT(c, 200, "PATCH /v1/tensors/alike 1,22");
    EXPECT(c, 200, "PATCH /v1/tensors/alike 12341234");
    EXPECT(c, 200, "PATCH /v1/tensors/alike \x93NUMPY and so on");
    raw_with(c, "Content-Type: application/octet-stream");
    EXPECT(c, 200, "PATCH /v1/tensors/alike [12]");
    EXPECT(c, 200, "GET /v1/tensors/alike?format=raw&rows=:1");
    assert_string_equal(c->body, "[12]");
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
        "PATCH /v1/tensors/guarded?row=0&shape=1 x",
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

#define BUMP                                                                                       \
    "'self': 'count', 'dim': 0, 'index': 'zero', 'src': 1, 'reduce': 'add', 'inplace': true"

static void a_condition_guards_what_a_call_writes_or_else_reads_first(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "count", "int32", "[0]");
    STORE(c, "zero", "int32", "[0]");
    EXPECT(c, 201, "POST /v1/ops/Scatter/workspace-size {" BUMP "}");
    const char *const calls[][2] = {
        {FORMAT("POST /v1/executors/%s/execute", raw_string(c, "executor").text), "count"},
        {"POST /v1/ops/Scatter {" BUMP "}", "count"},
        {"POST /v1/ops/Gather {'self': 'zero', 'dim': 0, 'index': 'count', 'out': 'zero', "
         "'bounds': 'skip'}",
         "zero"},
        {"POST /v1/ops/Gather {'self': 'count', 'dim': 0, 'index': 'zero', 'out': 'count'}",
         "count"},
        {"POST /v1/ops/Gather {'self': 'count', 'dim': 0, 'index': 'zero'}", "count"},
        {"POST /v1/ops/Gather {'self': " ONE ", 'dim': 0, 'index': 'zero'}", "zero"},
        {"POST /v2/models/Gather/infer {'parameters': {'self': 'count', 'dim': 0, 'index': "
         "'zero'}}",
         "count"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(calls); i++) {
        short_text current = etag_of(c, calls[i][1]);
        raw_with(c, "If-Match: \"nope\"");
        EXPECT_ERROR(c, 412, INVALID, calls[i][1], "%s", calls[i][0]);
        raw_with(c, "If-None-Match: %s", current.text);
        EXPECT_ERROR(c, 412, INVALID, calls[i][1], "%s", calls[i][0]);
        raw_with(c, "If-Match: %s", current.text);
        EXPECT(c, 200, "%s", calls[i][0]);
        short_text replied = raw_header(c, "ETag");
        assert_string_equal(FORMAT("%s", etag_of(c, calls[i][1]).text),
                            i < 4 ? replied.text : current.text);
    }
    EXPECT_VALUES(c, "count", "[2]");

    for (int again = 0; again < 2; again++) {
        raw_with(c, "If-None-Match: *");
        EXPECT(c, again ? 412 : 200,
               "POST /v1/ops/Gather {'self': 'count', 'dim': 0, 'index': 'zero', 'out': 'made'}");
    }
    raw_with(c, "If-Match: \"nope\"");
    EXPECT_ERROR(c, 412, INVALID, "only tensors", "GET /v1/export");
    raw_with(c, "If-Match: *");
    EXPECT_ERROR(c, 412, INVALID, "no stored tensor",
                 "POST /v1/ops/Gather {'self': " ONE
                 ", 'dim': 0, 'index': {'dtype': 'int32', 'data': [0]}}");

    EXPECT(c, 201, "POST /v1/streams");
    short_text stream = raw_string(c, "stream");
    raw_with(c, "If-Match: *");
    EXPECT_ERROR(c, 400, INVALID, "stream", "POST /v1/ops/Scatter {" BUMP ", 'stream': '%s'}",
                 stream.text);
    raw_with(c, "If-Match: *");
    EXPECT_ERROR(c, 400, INVALID, "execute", "POST /v1/ops/Scatter/workspace-size {" BUMP "}");
    EXPECT(c, 204, "DELETE /v1/streams/%s", stream.text);
    EXPECT_VALUES(c, "count", "[2]");
}

enum { RIVALS = 8, RACES = 50 };

typedef struct race {
    const char *url;
    atomic_int wins;
} race;

/* Adds 1 only to the version that it has read, and so knows the value that it must get. */
static void compare_and_add(void *context, int thread)
{
    (void)thread;
    race *all = context;
    raw_conn *c = raw_open(all->url);
    for (int i = 0; i < RACES; i++) {
        REQUIRE(raw_ask(c, "GET /v1/tensors/count?format=values") == 200);
        int64_t seen = raw_integer(c, "data.0");
        raw_with(c, "If-Match: %s", raw_header(c, "ETag").text);
        bool won = raw_ask(c, "POST /v1/ops/Scatter?format=values {" BUMP "}") == 200;
        REQUIRE(won ? raw_integer(c, "output.data.0") == seen + 1 : c->status == 412);
        all->wins += won;
    }
    raw_close(c);
}

static void of_calls_with_one_condition_only_one_writes(void **state)
{
    race all = {.url = url_of(state)};
    STORE(raw_of(state), "count", "int32", "[0]");
    STORE(raw_of(state), "zero", "int32", "[0]");
    run_threads(RIVALS, compare_and_add, &all);
    assert_in_range(all.wins, RACES, RIVALS * RACES);
    EXPECT_VALUES(raw_of(state), "count", FORMAT("[%d]", all.wins));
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
        cmocka_unit_test(rows_are_downloaded_as_a_tensor),
        cmocka_unit_test(many_rows_go_in_and_come_out),
        cmocka_unit_test(rows_are_overwritten_by_any_upload_body),
        cmocka_unit_test(an_encoded_tensor_is_not_taken_for_raw_bytes),
        cmocka_unit_test(text_and_other_files_are_not_taken_for_raw_bytes),
        cmocka_unit_test(raw_bytes_that_only_resemble_an_encoding_are_written),
        cmocka_unit_test(the_list_comes_in_pages),
        cmocka_unit_test(every_write_changes_the_etag),
        cmocka_unit_test(conditions_guard_every_tensor_route),
        cmocka_unit_test(a_condition_guards_what_a_call_writes_or_else_reads_first),
        cmocka_unit_test(of_calls_with_one_condition_only_one_writes),
        cmocka_unit_test(bad_query_parameters_are_refused),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
