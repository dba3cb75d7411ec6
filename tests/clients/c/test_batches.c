/* Batches, through the C client. */
#include "support/fixture.h"

static const float table[] = {0, 1, 2, 3, 4, 5};

static scd_batch *set_up(scd_client *client)
{
    scd_batch *batch;
    assert_int_equal(scd_batch_create(&batch), SCD_OK);
    assert_ok(client, scd_put(client, "a", scd_host(SC_FLOAT32, SHAPE(3, 2), table), NULL));
    assert_ok(client, scd_put(client, "b", scd_host(SC_FLOAT32, SHAPE(6), table), NULL));
    return batch;
}

static void look_ups_fill_their_buffers_at_each_run(void **state)
{
    scd_client *client = client_of(state);
    scd_batch *batch = set_up(client);
    short_text etag = short_format("%s", scd_last_reply(client)->etag);
    const scd_call_options *joining = OPTIONS(scd_call_options, .batch = batch);
    int32_t ids[2];
    float bag[2];
    scd_buffer own = {.data = bag, .capacity = sizeof bag}, given[40] = {0};
    scd_operand index = scd_host(SC_INT32, SHAPE(2), ids);
    assert_ok(client, scd_segment_reduce(client, scd_stored("a"), scd_json("[0, 2]"), index,
                                         scd_none(), SC_REDUCE_ADD, scd_into(&own), joining));
    for (size_t i = 0; i < SC_COUNT_OF(given); i++)
        assert_ok(client, scd_index_select(client, scd_stored("b"), 0, index, scd_into(&given[i]),
                                           joining));

    for (int32_t first = 0; first < 2; first++) {
        ids[0] = first, ids[1] = 2;
        assert_ok(client, scd_batch_run(client, batch, NULL));
        assert_true(bag[0] == table[2 * first] + 4 && bag[1] == table[2 * first] + 6);
        assert_memory_equal(given[39].data, ((float[]){table[first], 2}), sizeof bag);
    }
    const scd_reply *reply = scd_last_reply(client);
    assert_int_equal(reply->output_count, 41);
    assert_int_equal(own.layout.rank, 2);
    assert_string_equal(reply->outputs[40]->etag, etag.text);
    assert_int_equal(strlen(reply->text), reply->text_size);

    own.capacity--;
    assert_status(client, scd_batch_run(client, batch, NULL), SCD_ERR_REPLY);
    for (size_t i = 0; i < SC_COUNT_OF(given); i++)
        free(given[i].data);
    scd_batch_destroy(batch);
}

static void add_seven(scd_client *client, scd_batch *batch, const char *indices)
{
    assert_ok(client, scd_scatter_nd(client, scd_stored("b"), scd_json(indices), scd_json("7"),
                                     SC_REDUCE_ADD, scd_inplace(),
                                     OPTIONS(scd_call_options, .batch = batch)));
}

static void changes_take_effect_together_and_once(void **state)
{
    scd_client *client = client_of(state);
    scd_batch *batch = set_up(client);
    const scd_tensor_options *joining = OPTIONS(scd_tensor_options, .batch = batch);
    assert_ok(client, scd_delete(client, "a", joining));
    add_seven(client, batch, "[6]");
    assert_status(client, scd_batch_run(client, batch, NULL), SCD_ERR_INVALID);
    assert_int_equal(scd_last_reply(client)->call, 1);

    scd_batch_clear(batch);
    assert_ok(client, scd_put(client, "old", scd_filled(SC_INT8, SHAPE(1), NULL), NULL));
    assert_int_equal(scd_last_reply(client)->call, -1);
    assert_ok(client, scd_rename(client, "a", "c", joining));
    assert_ok(client, scd_delete(client, "old", joining));
    add_seven(client, batch, "[0]");
    for (int repeat = 0; repeat < 2; repeat++) {
        assert_ok(client, scd_batch_run(client, batch, "key"));
        const scd_tensor_info *const *outputs = scd_last_reply(client)->outputs;
        assert_string_equal(outputs[0]->name, "c");
        assert_null(outputs[1]);
        assert_string_equal(outputs[2]->etag, outputs[0]->etag);
    }
    EXPECT_VALUES(raw_of(state), "b", "[7, 1, 2, 3, 4, 5]");
    scd_batch_destroy(batch);
}

static void an_item_that_could_not_be_added_fails_the_batch(void **state)
{
    scd_client *client = client_of(state);
    scd_batch *batch = set_up(client);
    const scd_tensor_options *joining = OPTIONS(scd_tensor_options, .batch = batch);
    assert_ok(client, scd_delete(client, "a", joining));
    assert_status(client, scd_rename(client, "b", NULL, joining), SCD_ERR_MISSING);
    assert_status(client, scd_batch_run(client, batch, NULL), SCD_ERR_MISSING);
    assert_int_equal(scd_last_reply(client)->call, 1);
    assert_ok(client, scd_stat(client, "a", NULL));

    scd_executor *executor;
    assert_status(client, scd_stat(client, "a", joining), SCD_ERR_INVALID);
    assert_status(client,
                  scd_gather_nd_get_workspace_size(
                      client, scd_stored("a"), scd_json("[0]"), scd_none(),
                      OPTIONS(scd_call_options, .batch = batch), NULL, &executor),
                  SCD_ERR_INVALID);
    assert_status(client, scd_batch_run(client, NULL, NULL), SCD_ERR_MISSING);
    scd_batch_destroy(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(look_ups_fill_their_buffers_at_each_run),
        cmocka_unit_test(changes_take_effect_together_and_once),
        cmocka_unit_test(an_item_that_could_not_be_added_fails_the_batch),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
