/* Every function of the C client, against a daemon that behaves. */
#include "support/fixture.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

static const float table[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static void put_table(scd_client *client, const char *name)
{
    assert_ok(client, scd_put(client, name, scd_host(SC_FLOAT32, SHAPE(3, 4), table), NULL));
}

static void tensors_go_up_and_come_down(void **state)
{
    scd_client *client = client_of(state);
    put_table(client, "t");
    assert_int_equal(scd_last_reply(client)->http, 201);
    assert_int_equal(scd_last_reply(client)->tensor->bytes, sizeof table);

    scd_buffer buffer = {0};
    assert_ok(client, scd_get(client, "t", &buffer, NULL));
    assert_string_equal(scd_last_reply(client)->tensor->name, "t");
    assert_int_equal(buffer.layout.dtype, SC_FLOAT32);
    assert_int_equal(buffer.layout.rank, 2);
    assert_int_equal(buffer.layout.shape[1], 4);
    assert_int_equal(buffer.bytes, sizeof table);
    assert_memory_equal(buffer.data, table, sizeof table);

    void *first = buffer.data;
    assert_ok(client, scd_put(client, "t", scd_host(SC_INT8, 0, NULL, "\7"), NULL));
    assert_ok(client, scd_get(client, "t", &buffer, NULL));
    assert_true(buffer.data == first && buffer.bytes == 1 && *(char *)first == 7);
    assert_ok(client, scd_put(client, "t", scd_host(SC_INT8, SHAPE(2, 0), NULL), NULL));
    assert_ok(client, scd_get(client, "t", &buffer, NULL));
    assert_true(buffer.layout.rank == 2 && buffer.bytes == 0);
    free(buffer.data);

    assert_ok(client, scd_delete(client, "t", NULL));
    buffer = (scd_buffer){0};
    assert_status(client, scd_get(client, "t", &buffer, NULL), SCD_ERR_MISSING);
    assert_int_equal(scd_last_reply(client)->http, 404);
    assert_null(buffer.data);
}

static void a_small_buffer_is_not_overrun(void **state)
{
    scd_client *client = client_of(state);
    put_table(client, "t");
    float room[12] = {[11] = -1};
    scd_buffer buffer = {.data = room, .capacity = 11 * sizeof *room};
    assert_status(client, scd_get(client, "t", &buffer, NULL), SCD_ERR_REPLY);
    assert_true(room[11] == -1);

    scd_executor *executor;
    assert_ok(client, scd_gather_nd_get_workspace_size(client, scd_stored("t"),
                                                       scd_filled(SC_INT32, SHAPE(0), NULL),
                                                       scd_into(&buffer), NULL, NULL, &executor));
    assert_status(client, scd_execute(client, scd_none(), 0, executor, NULL, NULL),
                  SCD_ERR_INVALID);
    buffer.capacity = sizeof room;
    assert_ok(client, scd_execute(client, scd_none(), 0, executor, NULL, NULL));
    assert_memory_equal(room, table, sizeof table);
    assert_ok(client, scd_executor_destroy(client, executor));
}

static void every_kind_of_upload_takes_options(void **state)
{
    scd_client *client = client_of(state);
    char longest[16000] = {0};
    memset(longest, '"', sizeof longest - 1);
    const scd_pair pairs[] = {{"a&b=c", "é \"+%41\n"}, {"long", longest}};
    const scd_operand kinds[] = {
        scd_host(SC_INT16, SHAPE(2), (int16_t[]){5, 5}),
        scd_filled(SC_INT16, SHAPE(2), &(int16_t){5}),
        scd_host(SC_INT16, SHAPE(2), (int16_t[]){5, 5}),
        scd_json("{\"dtype\": \"int16\", \"data\": [5, 5]}"),
    };
    for (size_t i = 0; i < SC_COUNT_OF(kinds); i++) {
        size_t count = i < 2 ? 2 : 1; /* the long one fits in no query */
        assert_ok(client, scd_put(client, NULL, kinds[i],
                                  OPTIONS(scd_tensor_options, .metadata = pairs,
                                          .metadata_count = count, .ttl = 1234.5)));
        assert_ok(client, scd_stat(client, scd_last_reply(client)->tensor->name, NULL));
        const scd_tensor_info *info = scd_last_reply(client)->tensor;
        assert_int_equal(info->metadata_count, count);
        assert_string_equal(info->metadata[0].key, pairs[0].key);
        assert_string_equal(info->metadata[0].value, pairs[0].value);
        assert_string_equal(info->metadata[count - 1].value, pairs[count - 1].value);
        EXPECT_VALUES(raw_of(state), info->name, "[5, 5]");
    }
    assert_ok(client, scd_put(client, "brief", kinds[0], OPTIONS(scd_tensor_options, .ttl = 0.05)));
    AWAIT(raw_ask(raw_of(state), "GET /v1/tensors?prefix=brief") &&
          !raw_member(raw_of(state), "tensors.0"));
}

static void conditions_and_keys_reach_the_daemon(void **state)
{
    scd_client *client = client_of(state);
    scd_operand zero = scd_filled(SC_INT8, SHAPE(1), NULL);
    const scd_tensor_options *create = OPTIONS(scd_tensor_options, .if_absent = true);
    assert_ok(client, scd_put(client, "once", zero, create));
    short_text first = short_format("%s", scd_last_reply(client)->etag);
    assert_status(client, scd_put(client, "once", zero, create), SCD_ERR_INVALID);
    assert_int_equal(scd_last_reply(client)->http, 412);

    const scd_tensor_options *unchanged = OPTIONS(scd_tensor_options, .if_match = first.text);
    assert_ok(client, scd_write(client, "once", 0, "x", 1, unchanged));
    assert_status(client, scd_delete(client, "once", unchanged), SCD_ERR_INVALID);

    const scd_tensor_options *keyed = OPTIONS(scd_tensor_options, .idempotency_key = "delete-once");
    assert_ok(client, scd_delete(client, "once", keyed));
    assert_ok(client, scd_delete(client, "once", keyed));
}

static scd_status add_one(scd_client *client, const scd_call_options *options)
{
    return scd_scatter(client, scd_stored("n"), 0, scd_filled(SC_INT32, SHAPE(1), NULL),
                       scd_json("1"), SC_REDUCE_ADD, scd_inplace(), options);
}

static void calls_and_executors_take_conditions(void **state)
{
    scd_client *client = client_of(state);
    assert_ok(client, scd_put(client, "n", scd_filled(SC_INT8, SHAPE(1), NULL), NULL));
    short_text first = short_format("%s", scd_last_reply(client)->etag);
    const scd_call_options *unchanged = OPTIONS(scd_call_options, .if_match = first.text);
    assert_ok(client, add_one(client, unchanged));
    short_text second = short_format("%s", scd_last_reply(client)->etag);
    assert_status(client, add_one(client, unchanged), SCD_ERR_INVALID);
    assert_int_equal(scd_last_reply(client)->http, 412);
    assert_status(client, add_one(client, OPTIONS(scd_call_options, .if_none_match = second.text)),
                  SCD_ERR_INVALID);

    scd_executor *executor;
    assert_ok(client, scd_scatter_get_workspace_size(
                          client, scd_stored("n"), 0, scd_filled(SC_INT32, SHAPE(1), NULL),
                          scd_json("10"), SC_REDUCE_ADD, scd_inplace(), NULL, NULL, &executor));
    assert_status(client, scd_execute(client, scd_none(), 0, executor, NULL, unchanged),
                  SCD_ERR_INVALID);
    assert_ok(client, scd_execute(client, scd_none(), 0, executor, NULL,
                                  OPTIONS(scd_call_options, .if_match = second.text)));
    assert_ok(client, scd_executor_destroy(client, executor));
    EXPECT_VALUES(raw_of(state), "n", "[11]");
}

static scd_status plan_adding(scd_client *client, const scd_call_options *options,
                              scd_executor **executor)
{
    return scd_scatter_get_workspace_size(client, scd_stored("n"), 0,
                                          scd_filled(SC_INT32, SHAPE(1), NULL), scd_json("1"),
                                          SC_REDUCE_ADD, scd_inplace(), options, NULL, executor);
}

static void a_condition_of_phase_one_holds_for_the_run(void **state)
{
    scd_client *client = client_of(state);
    assert_ok(client, scd_put(client, "n", scd_filled(SC_INT8, SHAPE(1), NULL), NULL));
    const scd_page *page;
    assert_ok(client, scd_list(client, "n", NULL, 1, &page));
    assert_ok(client, scd_stat(client, "n", NULL));
    assert_string_equal(page->tensors[0]->etag, scd_last_reply(client)->etag);
    assert_string_equal(page->tensors[0]->etag, scd_last_reply(client)->tensor->etag);

    scd_executor *unchanged, *absent;
    scd_call_options options = {
        .size = sizeof options, .repeatable = true, .if_match = page->tensors[0]->etag};
    assert_ok(client, plan_adding(client, &options, &unchanged));
    scd_page_destroy(page);
    assert_ok(client,
              plan_adding(client, OPTIONS(scd_call_options, .if_none_match = "*"), &absent));
    assert_ok(client, scd_execute(client, scd_none(), 0, unchanged, NULL, NULL));
    scd_executor *stale[] = {unchanged, absent};
    for (size_t i = 0; i < SC_COUNT_OF(stale); i++) {
        assert_status(client, scd_execute(client, scd_none(), 0, stale[i], NULL, NULL),
                      SCD_ERR_INVALID);
        assert_int_equal(scd_last_reply(client)->http, 412);
        scd_executor_destroy(client, stale[i]);
    }
    EXPECT_VALUES(raw_of(state), "n", "[1]");
}

#define assert_forbidden(client, call, option)                                                     \
    do {                                                                                           \
        assert_status(client, call, SCD_ERR_INVALID);                                              \
        assert_string_equal(scd_last_reply(client)->field, option);                                \
    } while (0)

static void an_option_that_cannot_be_obeyed_is_refused(void **state)
{
    scd_client *client = client_of(state);
    assert_ok(client, scd_put(client, "n", scd_filled(SC_INT8, SHAPE(1), NULL), NULL));
    const scd_tensor_options *absent = OPTIONS(scd_tensor_options, .if_absent = true);
    const scd_tensor_options *passing = OPTIONS(scd_tensor_options, .ttl = 5);
    const scd_tensor_options *noted =
        OPTIONS(scd_tensor_options, .metadata = &(scd_pair){"k", "v"}, .metadata_count = 1);
    assert_forbidden(client, scd_write(client, "n", 0, "x", 1, absent), "if_absent");
    assert_forbidden(client, scd_delete(client, "n", absent), "if_absent");
    assert_forbidden(client, scd_resize(client, "n", 2, scd_none(), NULL, passing), "ttl");
    assert_forbidden(client, scd_write_rows(client, "n", 0, scd_json("[1]"), noted), "metadata");
    assert_forbidden(client, scd_rename(client, "n", "m", noted), "metadata");
    assert_ok(client, scd_stat(client, "n", passing));

    scd_stream *stream;
    scd_executor *executor;
    assert_ok(client, scd_stream_create(client, &stream));
    const scd_call_options *queued = OPTIONS(scd_call_options, .stream = stream);
    const scd_call_options *skipping = OPTIONS(scd_call_options, .exclude_self = true);
    assert_forbidden(client, plan_adding(client, queued, &executor), "stream");
    assert_ok(client, plan_adding(client, NULL, &executor));
    assert_forbidden(client, scd_execute(client, scd_none(), 0, executor, NULL, queued), "stream");
    assert_forbidden(client, scd_execute(client, scd_none(), 0, executor, NULL, skipping),
                     "exclude_self");
    scd_executor_destroy(client, executor);
    scd_stream_destroy(client, stream);
    EXPECT_VALUES(raw_of(state), "n", "[0]");
}

static void rows_are_read_and_written(void **state)
{
    scd_client *client = client_of(state);
    assert_ok(client, scd_put(client, "r", scd_filled(SC_UINT16, SHAPE(4, 2), NULL), NULL));
    const scd_operand kinds[] = {
        scd_host(SC_UINT16, SHAPE(1, 2), (uint16_t[]){1, 2}),
        scd_filled(SC_UINT16, SHAPE(1, 2), &(uint16_t){3}),
        scd_json("{\"dtype\": \"uint16\", \"data\": [[4, 5]]}"),
    };
    for (size_t i = 0; i < SC_COUNT_OF(kinds); i++)
        assert_ok(client, scd_write_rows(client, "r", i + 1, kinds[i], NULL));
    assert_status(client, scd_write_rows(client, "r", 4, kinds[0], NULL), SCD_ERR_INVALID);
    assert_status(client,
                  scd_write_rows(client, "r", 0, scd_host(SC_INT16, SHAPE(1, 2), "abcd"), NULL),
                  SCD_ERR_INVALID);

    uint16_t room[6];
    scd_buffer buffer = {.data = room, .capacity = sizeof room};
    assert_ok(client, scd_read_rows(client, "r", 1, UINT64_MAX, &buffer, NULL));
    assert_memory_equal(room, ((uint16_t[]){1, 2, 3, 3, 4, 5}), sizeof room);
    assert_ok(client, scd_read_rows(client, "r", 0, 1, &buffer, NULL));
    assert_true(buffer.layout.shape[0] == 1 && buffer.bytes == 4 && room[0] == 0);
    assert_status(client, scd_read_rows(client, "r", 3, 5, &buffer, NULL), SCD_ERR_INVALID);
}

static void a_table_is_drawn_grown_and_renamed(void **state)
{
    scd_client *client = client_of(state);
    const char *fives = "{\"normal\": [5, 0], \"seed\": 1}";
    assert_ok(client, scd_put(client, "draft", scd_random(SC_FLOAT32, SHAPE(1), fives), NULL));
    assert_ok(client, scd_resize(client, "draft", 2, scd_none(), NULL, NULL));
    assert_ok(client, scd_resize(client, "draft", 3, scd_scalar(SC_INT32, &(int){7}), NULL, NULL));
    assert_ok(client, scd_resize(client, "draft", 4, scd_none(), fives, NULL));
    assert_status(client, scd_resize(client, "draft", 5, scd_stored("x"), NULL, NULL),
                  SCD_ERR_INVALID);
    assert_ok(client, scd_rename(client, "draft", "final", NULL));
    assert_string_equal(scd_last_reply(client)->tensor->name, "final");
    EXPECT_VALUES(raw_of(state), "final", "[5,0,7,5]");

    assert_ok(client,
              scd_segment_reduce(client, scd_stored("final"), scd_json("[0, 2, 3]"),
                                 scd_json("[2, 0, 3]"), scd_random(SC_FLOAT32, SHAPE(3), fives),
                                 SC_REDUCE_ADD, scd_stored("bags"), NULL));
    assert_ok(client,
              scd_index_reduce(client, scd_stored("bags"), 0, scd_json("[1]"), scd_stored("final"),
                               scd_json("[2]"), scd_none(), SC_REDUCE_ADD, scd_inplace(), NULL));
    assert_ok(client, scd_index_select(client, scd_stored("bags"), 0, scd_json("[1, 0]"),
                                       scd_stored("swapped"), NULL));
    EXPECT_VALUES(raw_of(state), "swapped", "[32,60]");
}

static void a_rename_gives_a_ttl_or_clears_it(void **state)
{
    scd_client *client = client_of(state);
    put_table(client, "aging.a");
    const scd_tensor_options *negative = OPTIONS(scd_tensor_options, .ttl = -1);
    assert_forbidden(client, scd_rename(client, "aging.a", "aging.b", negative), "ttl");

    /* An export leaves out what has a ttl. */
    FILE *file = tmpfile();
    assert_ok(client,
              scd_rename(client, "aging.a", "aging.b", OPTIONS(scd_tensor_options, .ttl = 3600)));
    assert_status(client, scd_export(client, "aging.", fileno(file)), SCD_ERR_MISSING);
    assert_ok(client, scd_rename(client, "aging.b", "aging.c", NULL));
    assert_ok(client, scd_export(client, "aging.", fileno(file)));
    fclose(file);
}

static void an_export_goes_to_a_descriptor(void **state)
{
    scd_client *client = client_of(state);
    put_table(client, "saved.t");
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_status(client, scd_export(client, "typo.", ends[1]), SCD_ERR_MISSING);
    assert_ok(client, scd_export(client, "saved.", ends[1]));
    char file[512] = "";
    ssize_t size = read(ends[0], file, sizeof file - 1);
    uint64_t header;
    memcpy(&header, file, sizeof header);
    assert_int_equal(size, sizeof header + header + sizeof table);
    assert_non_null(strstr(file + sizeof header, "\"saved.t\""));
    assert_memory_equal(file + sizeof header + header, table, sizeof table);

    assert_status(client, scd_export(client, NULL, ends[0]), SCD_ERR_RESOURCE);
    close(ends[0]);
    close(ends[1]);
}

static void ranges_are_read_and_written(void **state)
{
    scd_client *client = client_of(state);
    float part[3];
    put_table(client, "t");
    assert_ok(client, scd_write(client, "t", 40, (float[]){-1, -2}, 8, NULL));
    assert_ok(client, scd_read(client, "t", 36, part, sizeof part, NULL));
    assert_memory_equal(part, ((float[]){9, -1, -2}), sizeof part);
    assert_ok(client, scd_read(client, "t", 48, NULL, 0, NULL));
    assert_ok(client, scd_write(client, "t", 48, NULL, 0, NULL));

    static const uint64_t outside[] = {37, 48, 49, UINT64_MAX - 3};
    for (size_t i = 0; i < SC_COUNT_OF(outside); i++) {
        assert_status(client, scd_read(client, "t", outside[i], part, 12, NULL), SCD_ERR_INVALID);
        assert_status(client, scd_write(client, "t", outside[i], part, 12, NULL), SCD_ERR_INVALID);
    }
    assert_status(client, scd_read(client, "t", 49, NULL, 0, NULL), SCD_ERR_INVALID);
}

static void a_page_outlives_later_calls(void **state)
{
    scd_client *client = client_of(state);
    for (int i = 0; i < 5; i++)
        put_table(client, FORMAT("listed.%d", i));
    int pages = 0;
    int seen = 0;
    const scd_page *page = NULL;
    do {
        const scd_page *before = page;
        assert_ok(client, scd_list(client, "listed.", before ? before->next : NULL, 2, &page));
        scd_page_destroy(before);
        for (size_t i = 0; i < page->count; i++) {
            assert_ok(client, scd_delete(client, page->tensors[i]->name, NULL));
            assert_string_equal(page->tensors[i]->name, FORMAT("listed.%d", seen++));
        }
        pages++;
    } while (page->next);
    scd_page_destroy(page);
    assert_int_equal(seen, 5);
    assert_int_equal(pages, 3);
}

static void operands_and_results_of_every_kind(void **state)
{
    scd_client *client = client_of(state);
    raw_conn *c = raw_of(state);
    scd_operand index = scd_host(SC_INT64, SHAPE(3), (int64_t[]){0, -1, 0});
    const scd_call_options *wrap = OPTIONS(scd_call_options, .bounds = SC_BOUNDS_WRAP);
    put_table(client, "t");

    scd_operand column = scd_view("t", SC_FLOAT32, SHAPE(3), (int64_t[]){4}, 1);
    assert_ok(client, scd_gather(client, column, 0, index, scd_none(), wrap));
    assert_contains(scd_last_reply(client)->text, "[1,9,1]");
    assert_ok(client, scd_gather(client, column, 0, index, scd_stored("picked"), wrap));
    assert_string_equal(scd_last_reply(client)->tensor->name, "picked");
    assert_ok(client, scd_gather(client, column, 0, scd_host(SC_UINT8, SHAPE(2), "\377\1"),
                                 scd_none(), OPTIONS(scd_call_options, .bounds = SC_BOUNDS_CLIP)));
    assert_contains(scd_last_reply(client)->text, "[9,5]");

    assert_ok(client, scd_scatter(client, scd_filled(SC_FLOAT32, SHAPE(3), &(float){100}), 0, index,
                                  scd_stored("picked"), SC_REDUCE_ADD, column,
                                  OPTIONS(scd_call_options, .bounds = SC_BOUNDS_SKIP,
                                          .exclude_self = true)));
    assert_ok(client, scd_scatter_nd(client, scd_stored("t"),
                                     scd_json("{\"dtype\": \"int32\", \"data\": [0, 3]}"),
                                     scd_host(SC_FLOAT32, 0, NULL, &(float){-2}), SC_REDUCE_MUL,
                                     scd_inplace(), NULL));
    EXPECT_VALUES(c, "t", "[0, 2, 2, -6, 4, 100, 6, 7, 8, 100, 10, 11]");

    assert_status(client, scd_gather(client, column, 0, index, scd_none(), NULL), SCD_ERR_INVALID);
    assert_string_equal(scd_last_reply(client)->field, "index");
    assert_contains(scd_last_reply(client)->message, "index[1] is -1");
}

static void a_scalar_keeps_its_value_in_a_wider_dtype(void **state)
{
    scd_client *client = client_of(state);
    const struct {
        scd_operand scalar;
        double parts[2];
    } rows[] = {
        {scd_scalar(SC_FLOAT32, &(float){0.1F}), {0.1F, 0}},
        {scd_scalar(SC_FLOAT64, &(double){-INFINITY}), {-INFINITY, 0}},
        {scd_scalar(SC_FLOAT16, &(uint16_t){0x3555}), {0.333251953125, 0}},
        {scd_scalar(SC_BFLOAT16, &(uint16_t){0x3eab}), {0.333984375, 0}},
        {scd_scalar(SC_INT8, &(int8_t){-3}), {-3, 0}},
        {scd_scalar(SC_COMPLEX64, (float[]){0.1F, 0.2F}), {0.1F, 0.2F}},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        double parts[2];
        scd_buffer out = {.data = parts, .capacity = sizeof parts};
        assert_ok(client, scd_scatter(client, scd_filled(SC_COMPLEX128, SHAPE(1), NULL), 0,
                                      scd_filled(SC_INT32, SHAPE(1), NULL), rows[i].scalar,
                                      SC_REDUCE_NONE, scd_into(&out), NULL));
        assert_memory_equal(parts, rows[i].parts, sizeof parts);
    }
}

static void two_phases_on_a_stream_with_a_workspace(void **state)
{
    scd_client *client = client_of(state);
    STORE(raw_of(state), "p", "int32", "[1, 2, 0]");
    scd_operand p = scd_stored("p");
    uint64_t size;
    scd_executor *executor;
    scd_stream *stream;
    assert_ok(client, scd_gather_get_workspace_size(client, p, 0, p, p,
                                                    OPTIONS(scd_call_options, .repeatable = true),
                                                    &size, &executor));
    const scd_executor_info *info = scd_executor_describe(executor);
    assert_true(size > 0 && info->workspace_size == size && info->cores == 1 && *info->mode);
    assert_true(info->output.dtype == SC_INT32 && info->output.shape[0] == 3);
    assert_ok(client, scd_executor_stat(client, executor));

    assert_ok(client, scd_put(client, "w", scd_filled(SC_UINT8, SHAPE((int64_t)size), NULL), NULL));
    assert_ok(client, scd_stream_create(client, &stream));
    for (int run = 0; run < 3; run++)
        assert_ok(client, scd_execute(client, scd_stored("w"), size, executor, stream, NULL));
    assert_int_equal(scd_last_reply(client)->http, 202);
    assert_status(client, scd_execute(client, scd_none(), size - 1, executor, NULL, NULL),
                  SCD_ERR_INVALID);
    assert_status(client, scd_gather(client, p, 0, p, p, OPTIONS(scd_call_options, .workspace = p)),
                  SCD_ERR_INVALID);
    assert_ok(client, scd_gather(client, p, 0, scd_filled(SC_INT32, SHAPE(3), &(int32_t){3}), p,
                                 OPTIONS(scd_call_options, .stream = stream)));
    assert_ok(client, scd_stream_stat(client, stream));
    assert_status(client, scd_stream_synchronize(client, stream), SCD_ERR_INVALID);
    assert_ok(client, scd_stream_destroy(client, stream));
    EXPECT_VALUES(raw_of(state), "p", "[2, 0, 1]");

    short_text id = short_format("%s", info->id);
    assert_ok(client, scd_executor_destroy(client, executor));
    EXPECT(raw_of(state), 404, "GET /v1/executors/%s", id.text);
}

static void any_operator_is_called_by_name(void **state)
{
    scd_client *client = client_of(state);
    scd_input inputs[] = {
        {"input", scd_filled(SC_INT32, SHAPE(2), &(int32_t){7})},
        {"indices", scd_host(SC_INT32, SHAPE(2, 1), (int32_t[]){1, 1})},
        {"updates", scd_host(SC_INT32, SHAPE(2), (int32_t[]){3, 4})},
    };
    scd_attr attrs[] = {{"reduce", SC_STRING("prod")}, {"include_self", SC_BOOLEAN(false)}};
    scd_op_call call = {sizeof call, "scatter_nd", inputs, 3, attrs, 2, scd_none()};
    assert_ok(client, scd_call(client, &call, NULL));
    assert_contains(scd_last_reply(client)->text, "[7,12]");

    scd_executor *executor;
    assert_ok(client, scd_scatter_nd_get_workspace_size(
                          client, inputs[0].operand, inputs[1].operand, inputs[2].operand,
                          SC_REDUCE_ADD, scd_none(), NULL, NULL, &executor));
    assert_ok(client, scd_execute(client, scd_none(), 0, executor, NULL, NULL));
    assert_contains(scd_last_reply(client)->text, "[7,14]");
    assert_status(client, scd_execute(client, scd_none(), 0, executor, NULL, NULL),
                  SCD_ERR_INVALID);
    assert_ok(client, scd_executor_destroy(client, executor));

    attrs[0].value = (sc_value)SC_FLOAT(1.5);
    assert_status(client, scd_call_get_workspace_size(client, &call, NULL, NULL, &executor),
                  SCD_ERR_INVALID);
    assert_contains(scd_last_reply(client)->message, "1.5");
    assert_null(executor);
    attrs[0].value = (sc_value){SC_VALUE_INTS, {.ints = {(int64_t[]){1, 2}, 2}}};
    assert_status(client, scd_call(client, &call, NULL), SCD_ERR_INVALID);
    assert_contains(scd_last_reply(client)->message, "array");
    call.op = "../tensors";
    assert_status(client, scd_call(client, &call, NULL), SCD_ERR_MISSING);
}

static void the_daemon_is_asked_about_itself(void **state)
{
    scd_client *client = client_of(state);
    assert_ok(client, scd_health(client));
    assert_ok(client, scd_ready(client));
    assert_ok(client, scd_info(client));
    assert_contains(scd_last_reply(client)->text, scd_version());
    assert_ok(client, scd_ops(client, NULL));
    assert_contains(scd_last_reply(client)->text, "GatherNd");
    assert_ok(client, scd_ops(client, "gather"));
    assert_null(strstr(scd_last_reply(client)->text, "GatherNd"));
    put_table(client, "t");
    assert_ok(client, scd_fetch(client, "/v1/tensors/t?format=raw"));
    assert_int_equal(scd_last_reply(client)->text_size, sizeof table);
    assert_memory_equal(scd_last_reply(client)->text, table, sizeof table);
}

static void a_snapshot_is_there_after_a_crash(void **state)
{
    short_text folder = scratch_create();
    for (int start = 0; start < 2; start++) {
        test_daemon daemon = DAEMON_START("--data-dir", folder.text);
        scd_client *client = client_open(daemon.url, NULL);
        assert_status(client, scd_stat(client, "t", NULL), start ? SCD_OK : SCD_ERR_MISSING);
        put_table(client, "t");
        assert_ok(client, scd_snapshot(client));
        scd_client_destroy(client);
        daemon_finish(&daemon, SIGKILL, NULL);
    }
    scratch_remove(folder.text);
    assert_int_not_equal(scd_snapshot(client_of(state)), SCD_OK);
}

#define assert_unsent(client, call, status)                                                        \
    (assert_status(client, call, status), assert_int_equal(scd_last_reply(client)->http, 0))

static void bad_arguments_are_refused_before_sending(void **state)
{
    scd_client *client = client_of(state);
    scd_operand fine = scd_filled(SC_INT32, SHAPE(1), NULL);
    const struct {
        scd_operand operand;
        scd_status status;
    } rows[] = {
        {scd_stored(NULL), SCD_ERR_MISSING},
        {scd_json(NULL), SCD_ERR_MISSING},
        {scd_scalar(SC_INT32, NULL), SCD_ERR_MISSING},
        {scd_host(SC_INT32, SHAPE(1), NULL), SCD_ERR_MISSING},
        {scd_view("t", SC_INT32, 1, NULL, NULL, 0), SCD_ERR_MISSING},
        {scd_host(SC_INT32, SHAPE(-1), table), SCD_ERR_INVALID},
        {scd_host(SC_INT32, SHAPE(INT64_MAX, 2), table), SCD_ERR_INVALID},
        {scd_filled(SC_INT32, SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1), NULL), SCD_ERR_INVALID},
        {scd_filled((sc_dtype)SC_DTYPE_COUNT, SHAPE(1), NULL), SCD_ERR_INVALID},
        {scd_inplace(), SCD_ERR_INVALID},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        assert_unsent(client, scd_gather(client, rows[i].operand, 0, fine, scd_none(), NULL),
                      rows[i].status);
    assert_unsent(client, scd_gather(client, fine, 0, fine, fine, NULL), SCD_ERR_INVALID);
    assert_unsent(client, scd_gather(client, fine, 0, fine, scd_into(NULL), NULL), SCD_ERR_MISSING);
    assert_unsent(client, scd_put(client, "t", scd_stored("t"), NULL), SCD_ERR_INVALID);
    assert_unsent(client, scd_delete(client, "../streams", NULL), SCD_ERR_INVALID);
    assert_unsent(client, scd_delete(client, NULL, NULL), SCD_ERR_MISSING);
    assert_unsent(client, scd_delete(client, "t", OPTIONS(scd_tensor_options, .if_match = "")),
                  SCD_ERR_INVALID);
    assert_unsent(client,
                  scd_delete(client, "t", OPTIONS(scd_tensor_options, .if_match = "*\r\nA: b")),
                  SCD_ERR_INVALID);
    assert_unsent(client, scd_fetch(client, "v1"), SCD_ERR_INVALID);
    assert_unsent(client, scd_call(client, NULL, NULL), SCD_ERR_MISSING);
    assert_unsent(client, scd_execute(client, scd_none(), 0, NULL, NULL, NULL), SCD_ERR_MISSING);
    assert_unsent(client, scd_stream_synchronize(client, NULL), SCD_ERR_MISSING);
    assert_unsent(client, scd_list(client, NULL, NULL, 0, NULL), SCD_ERR_MISSING);
    assert_unsent(NULL, scd_health(NULL), SCD_ERR_MISSING);
}

static void structs_of_other_versions_are_refused(void **state)
{
    scd_client *client = client_of(state);
    put_table(client, "t");
    struct {
        scd_tensor_options known;
        int64_t added;
    } newer = {.known.size = sizeof newer};
    assert_unsent(client, scd_stat(client, "t", &newer.known), SCD_ERR_INVALID);

    scd_tensor_options older = {.size = offsetof(scd_tensor_options, if_absent), .if_absent = true};
    assert_unsent(client, scd_put(client, "t", scd_filled(SC_INT8, 0, NULL, NULL), &older),
                  SCD_ERR_INVALID);
    assert_unsent(client, scd_stat(client, "t", &(scd_tensor_options){0}), SCD_ERR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_go_up_and_come_down),
        cmocka_unit_test(a_small_buffer_is_not_overrun),
        cmocka_unit_test(every_kind_of_upload_takes_options),
        cmocka_unit_test(conditions_and_keys_reach_the_daemon),
        cmocka_unit_test(calls_and_executors_take_conditions),
        cmocka_unit_test(a_condition_of_phase_one_holds_for_the_run),
        cmocka_unit_test(an_option_that_cannot_be_obeyed_is_refused),
        cmocka_unit_test(rows_are_read_and_written),
        cmocka_unit_test(a_table_is_drawn_grown_and_renamed),
        cmocka_unit_test(a_rename_gives_a_ttl_or_clears_it),
        cmocka_unit_test(an_export_goes_to_a_descriptor),
        cmocka_unit_test(ranges_are_read_and_written),
        cmocka_unit_test(a_page_outlives_later_calls),
        cmocka_unit_test(operands_and_results_of_every_kind),
        cmocka_unit_test(a_scalar_keeps_its_value_in_a_wider_dtype),
        cmocka_unit_test(two_phases_on_a_stream_with_a_workspace),
        cmocka_unit_test(any_operator_is_called_by_name),
        cmocka_unit_test(the_daemon_is_asked_about_itself),
        cmocka_unit_test(a_snapshot_is_there_after_a_crash),
        cmocka_unit_test(bad_arguments_are_refused_before_sending),
        cmocka_unit_test(structs_of_other_versions_are_refused),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
