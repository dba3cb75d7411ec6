/* Keyed tables and imports, through the C client. */
#include "support/fixture.h"

#include <unistd.h>

/* Rows are ones at first, and that of the id 2^64 - 1 is made threes. */
static void set_up(scd_client *client)
{
    assert_ok(client, scd_put(client, "t", scd_filled(SC_FLOAT32, SHAPE(0, 1), &(float){1}),
                              OPTIONS(scd_tensor_options, .keyed = "{\"max_rows\": 50}")));
    assert_ok(client,
              scd_index_reduce(client, scd_stored("t"), 0, scd_json("[-1]"), scd_json("[[2]]"),
                               scd_none(), scd_none(), SC_REDUCE_ADD, scd_inplace(), NULL));
}

static void assert_rows(scd_client *client, const char *name, const scd_call_options *options,
                        const float *expected)
{
    const uint64_t ids[] = {UINT64_MAX, 5};
    float rows[2];
    scd_buffer out = {.data = rows, .capacity = sizeof rows};
    assert_ok(client,
              scd_index_select(client, scd_stored(name), 0, scd_host(SC_UINT64, SHAPE(2), ids),
                               scd_into(&out), options));
    assert_memory_equal(rows, expected, sizeof rows);
}

static void a_look_up_may_leave_out_missing_ids_or_padding(void **state)
{
    scd_client *client = client_of(state);
    set_up(client);
    assert_rows(client, "t", NULL, (float[]){3, 1});
    assert_rows(client, "t", OPTIONS(scd_call_options, .missing = SC_MISSING_SKIP),
                (float[]){3, 0});
    assert_rows(client, "t",
                OPTIONS(scd_call_options, .has_padding = true, .padding_id = UINT64_MAX),
                (float[]){0, 1});
}

static void an_import_in_pieces_brings_a_keyed_table(void **state)
{
    scd_client *client = client_of(state);
    set_up(client);
    char bytes[4096];
    FILE *file = tmpfile();
    assert_ok(client, scd_export(client, "t", fileno(file)));
    size_t size = (size_t)pread(fileno(file), bytes, sizeof bytes, 0);
    assert_in_range(size, 8, sizeof bytes - 1);
    fclose(file);

    const scd_bytes pieces[] = {{bytes, 5}, {bytes + 5, size - 5}};
    assert_int_not_equal(scd_import(client, "copy.", pieces, 1, NULL), SCD_OK);
    assert_ok(client, scd_import(client, "copy.", pieces, 2, NULL));
    assert_rows(client, "copy.t", NULL, (float[]){3, 1});
    assert_ok(client, scd_stat(client, "copy.t", NULL));
    const scd_tensor_info *info = scd_last_reply(client)->tensor;
    assert_true(info->is_keyed && info->max_rows == 50 && info->layout.shape[0] == 1);
    assert_string_equal(info->parts[0], "ids");
    assert_null(info->parts[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_look_up_may_leave_out_missing_ids_or_padding),
        cmocka_unit_test(an_import_in_pieces_brings_a_keyed_table),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
