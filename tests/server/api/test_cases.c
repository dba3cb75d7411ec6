/* The requests in cases/, each with its right answer, through every way of making a call. */
#include "support/fixture.h"

typedef void way_fn(raw_conn *c, const char *op, json_t *request);

static int send_json(raw_conn *c, const char *line, const json_t *value)
{
    char *body = json_dumps(value, JSON_COMPACT);
    REQUIRE(body);
    raw_exchange(c, line, body, strlen(body));
    free(body);
    return c->status;
}

static void in_one_call(raw_conn *c, const char *op, json_t *request)
{
    send_json(c, FORMAT("POST /v1/ops/%s?format=values", op), request);
}

static void in_two_phases(raw_conn *c, const char *op, json_t *request)
{
    if (send_json(c, FORMAT("POST /v1/ops/%s/workspace-size", op), request) == 201)
        raw_ask(c, "POST /v1/executors/%s/execute?format=values", raw_string(c, "executor").text);
}

/* One that cannot be stored stays inline, to be refused there. */
static void store_operands(raw_conn *c, json_t *request)
{
    for (void *at = json_object_iter(request); at; at = json_object_iter_next(request, at)) {
        const char *field = json_object_iter_key(at);
        json_t *operand = json_object_iter_value(at);
        if (json_object_get(operand, "dtype") &&
            send_json(c, FORMAT("PUT /v1/tensors/%s", field), operand) / 100 == 2)
            json_object_iter_set_new(request, at, json_string(field));
    }
}

static void into_a_stored_tensor(raw_conn *c, const char *op, json_t *request)
{
    store_operands(c, request);
    raw_ask(c, "DELETE /v1/tensors/result");
    json_object_set_new(request, "out", json_string("result"));
    in_one_call(c, op, request);
}

static void in_place(raw_conn *c, const char *op, json_t *request)
{
    store_operands(c, request);
    if (strncmp(op, "Scatter", strlen("Scatter")) == 0)
        json_object_set_new(request, "inplace", json_true());
    in_two_phases(c, op, request);
}

static bool answers_rightly(const raw_conn *c, const json_t *test)
{
    json_t *error = json_object_get(test, "error");
    if (!error)
        return c->status == 200 &&
               json_covers(raw_member(c, "output"), json_object_get(test, "output"));
    json_t *field = json_object_get(error, "field");
    return c->status == json_integer_value(json_object_get(error, "http")) &&
           json_equal(raw_member(c, "code"), json_object_get(error, "code")) &&
           json_string_length(raw_member(c, "error")) > 0 &&
           (!field || json_equal(raw_member(c, "field"), field));
}

static int count_failures(raw_conn *c, const char *file, way_fn *way)
{
    json_t *tests = json_load_file(FORMAT("%s/%s", CASES_FOLDER, file), 0, NULL);
    REQUIRE(json_array_size(tests) > 0);
    int failures = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        json_t *test = json_array_get(tests, i);
        way(c, json_string_value(json_object_get(test, "op")), json_object_get(test, "request"));
        if (answers_rightly(c, test))
            continue;
        print_error("%s: %d %s\n", json_string_value(json_object_get(test, "name")), c->status,
                    c->body);
        failures++;
    }
    json_decref(tests);
    return failures;
}

static void check(void **state, way_fn *way)
{
    static const char *const files[] = {"scatter.json", "family.json", "input.json"};
    int failures = 0;
    for (size_t i = 0; i < SC_COUNT_OF(files); i++)
        failures += count_failures(raw_of(state), files[i], way);
    assert_int_equal(failures, 0);
}

static void one_call(void **state)
{
    check(state, in_one_call);
}

static void two_phases(void **state)
{
    check(state, in_two_phases);
}

static void stored_operands_and_result(void **state)
{
    check(state, into_a_stored_tensor);
}

static void updated_in_place(void **state)
{
    check(state, in_place);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_call),
        cmocka_unit_test(two_phases),
        cmocka_unit_test(stored_operands_and_result),
        cmocka_unit_test(updated_in_place),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
