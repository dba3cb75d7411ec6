/* The memory budget: what counts against it, and what a slow reader costs a writer. */
#include "support/fixture.h"

#define TABLE (64 * MIB)

static int start(void **state)
{
    return FIXTURE_START(state, "--workers", "2", "--max-memory", "96M");
}

static int fill(raw_conn *c, const char *name, int64_t bytes, char value)
{
    return raw_ask(c, "PUT /v1/tensors/%s {'dtype': 'uint8', 'shape': [%" PRId64 "], 'fill': %d}",
                   name, bytes, value);
}

static void await_empty(raw_conn *c)
{
    AWAIT(memory_used(c) < MIB);
}

static void expect_byte(raw_conn *c, int64_t offset, const char *value)
{
    raw_with(c, "Range: bytes=%" PRId64 "-%" PRId64, offset, offset);
    EXPECT(c, 206, "GET /v1/tensors/table?format=raw");
    assert_string_equal(c->body, value);
}

/* Starts to download the table, and stops reading. */
static raw_conn *stall(void **state)
{
    raw_conn *reader = raw_open(url_of(state));
    raw_send_head(reader, "GET /v1/tensors/table?format=raw", -1);
    assert_int_equal(raw_read_head(reader), 200);
    return reader;
}

static void expect_old_table(raw_conn *reader)
{
    assert_int_equal(raw_read_body(reader), 200);
    assert_int_equal(reader->size, TABLE);
    assert_int_equal(strspn(reader->body, "o"), TABLE);
    raw_close(reader);
}

static void tensors_count_until_they_are_deleted(void **state)
{
    raw_conn *c = raw_of(state);
    assert_int_equal(fill(c, "table", TABLE, 'o'), 201);
    assert_in_range(memory_used(c), TABLE, TABLE + 4 * MIB);
    fill(c, "second", TABLE, 0);
    EXPECT_REFUSAL(c, 507, RESOURCE, "memory");
    EXPECT(c, 404, "GET /v1/tensors/second");

    raw_with(c, "Expect: 100-continue");
    raw_send_head(c, FORMAT("PUT /v1/tensors/second?dtype=uint8&shape=%" PRId64, TABLE), TABLE);
    raw_read(c);
    EXPECT_REFUSAL(c, 507, RESOURCE, "memory");
    raw_hang_up(c);

    EXPECT(c, 204, "DELETE /v1/tensors/table");
    assert_int_equal(fill(c, "second", TABLE, 0), 201);
    EXPECT(c, 204, "DELETE /v1/tensors/second");
    await_empty(c);
}

static void a_call_without_memory_changes_nothing(void **state)
{
    raw_conn *c = raw_of(state);
    static const char call[] = "'input': 'table', 'indices': {'dtype': 'int32', 'data': [[0]]},"
                               " 'updates': {'dtype': 'uint8', 'data': [110]}";
    assert_int_equal(fill(c, "table", TABLE, 'o'), 201);
    EXPECT_ERROR(c, 507, RESOURCE, "memory", "POST /v1/ops/ScatterNd {%s}", call);
    EXPECT_ERROR(c, 507, RESOURCE, "memory", "POST /v1/ops/ScatterNd {%s, 'out': 'copy'}", call);
    EXPECT(c, 404, "GET /v1/tensors/copy");
    EXPECT_ERROR(c, 507, RESOURCE, "memory",
                 "POST /v1/ops/ScatterNd {'input': 'table', 'updates': 'table', 'reduce': 'add',"
                 " 'indices': {'dtype': 'int32', 'shape': [0], 'data': []}, 'inplace': true}");
    expect_byte(c, 0, "o");

    EXPECT(c, 200, "POST /v1/ops/ScatterNd {%s, 'inplace': true}", call);
    expect_byte(c, 0, "n");
    EXPECT(c, 204, "DELETE /v1/tensors/table");
    await_empty(c);
}

static void a_broken_upload_is_given_back_and_replaces_nothing(void **state)
{
    raw_conn *c = raw_of(state);
    assert_int_equal(fill(c, "table", 1, 'o'), 201);
    raw_conn *writer = raw_open(url_of(state));
    char *half = calloc(TABLE / 2, 1);
    raw_send_head(writer, FORMAT("PUT /v1/tensors/table?dtype=uint8&shape=%" PRId64, TABLE), TABLE);
    assert_true(raw_send(writer, half, TABLE / 2));
    free(half);
    AWAIT(memory_used(c) >= TABLE / 2);
    raw_close(writer);
    await_empty(c);
    expect_byte(c, 0, "o");
    EXPECT(c, 204, "DELETE /v1/tensors/table");
}

static void a_spent_executor_holds_no_operands(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201,
           "POST /v1/ops/GatherNd/workspace-size {'indices': {'dtype': 'int32', 'data': [5]},"
           " 'input': {'dtype': 'uint8', 'shape': [%" PRId64 "], 'fill': 3}}",
           TABLE);
    EXPECT(c, 200, "POST /v1/executors/%s/execute?format=values", raw_string(c, "executor").text);
    EXPECT_JSON(c, "{'output': {'data': [3]}}");
    await_empty(c);
}

static void a_stalled_reader_neither_blocks_writers_nor_costs_a_copy(void **state)
{
    raw_conn *c = raw_of(state);
    assert_int_equal(fill(c, "table", TABLE, 'o'), 201);
    raw_conn *reader = stall(state);
    EXPECT(c, 200, "PATCH /v1/tensors/table?offset=%" PRId64 " n", TABLE - 1);
    EXPECT(c, 200,
           "POST /v1/ops/Scatter {'self': 'table', 'dim': 0, 'src': 110, 'inplace': true,"
           " 'index': {'dtype': 'int64', 'data': [0, 30000000, 60000000]}}");
    assert_in_range(memory_used(c), TABLE, TABLE + TABLE / 8);
    expect_byte(c, TABLE - 1, "n");
    expect_byte(c, 60000000, "n");

    expect_old_table(reader);
    EXPECT(c, 204, "DELETE /v1/tensors/table");
    await_empty(c);
}

static void a_download_outlives_its_tensor(void **state)
{
    raw_conn *c = raw_of(state);
    assert_int_equal(fill(c, "table", TABLE, 'o'), 201);
    raw_conn *reader = stall(state);
    EXPECT(c, 204, "DELETE /v1/tensors/table");
    assert_int_equal(fill(c, "table", 1, 'n'), 201);
    expect_old_table(reader);
    EXPECT(c, 204, "DELETE /v1/tensors/table");
    await_empty(c);
}

static void a_download_outlasts_a_write_of_more_than_memory_can_keep(void **state)
{
    raw_conn *c = raw_of(state);
    assert_int_equal(fill(c, "table", TABLE, 'o'), 201);
    assert_int_equal(fill(c, "row", 4096, 'n'), 201);
    raw_conn *reader = stall(state);
    EXPECT(c, 200,
           "POST /v1/ops/ScatterNd {'indices': {'dtype': 'int32', 'shape': [0], 'data': []},"
           " 'input': {'tensor': 'table', 'shape': [16384, 4096]}, 'inplace': true,"
           " 'updates': {'tensor': 'row', 'shape': [16384, 4096], 'strides': [0, 1]}}");
    expect_byte(c, TABLE - 1, "n");

    expect_old_table(reader);
    EXPECT(c, 204, "DELETE /v1/tensors/table");
    await_empty(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_count_until_they_are_deleted),
        cmocka_unit_test(a_call_without_memory_changes_nothing),
        cmocka_unit_test(a_broken_upload_is_given_back_and_replaces_nothing),
        cmocka_unit_test(a_spent_executor_holds_no_operands),
        cmocka_unit_test(a_stalled_reader_neither_blocks_writers_nor_costs_a_copy),
        cmocka_unit_test(a_download_outlives_its_tensor),
        cmocka_unit_test(a_download_outlasts_a_write_of_more_than_memory_can_keep),
    };
    return cmocka_run_group_tests(tests, start, fixture_teardown);
}
