#include "server/api/inference_fields.h"
#include "server/commands/state.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The tree is outside the budget, and a call holds it for as long as it waits. */
static void test_what_is_passed_over_is_not_kept(void **state)
{
    const char *json =
        "{\"id\":\"kept\",\"model_name\":[\"junk\"],\"model_version\":[\"junk\"],"
        "\"inputs\":[{\"name\":\"index\",\"datatype\":\"INT64\",\"shape\":[1],\"data\":[0],"
        "\"parameters\":{\"content_type\":[\"junk\"]}}],"
        "\"outputs\":[{\"name\":\"out\",\"parameters\":{\"headers\":[\"junk\"]}}],"
        "\"parameters\":{\"self\":\"x\",\"dim\":0,\"headers\":{\"junk\":1.5},"
        "\"priority\":[\"junk\"],\"timeout\":[\"junk\"]}}";
    wire_fault fault;
    call_fields fields = {.call.op = sc_op_find(st_state_runtime(*state), "Gather")};
    fields.document = wire_document_parse((wire_span){json, strlen(json)}, WIRE_DOCUMENT_INFERENCE,
                                          NULL, NULL, &fault);
    assert_non_null(fields.document);
    inference_options options;
    assert_true(inference_read(&fields, &options, &fault));
    assert_string_equal(options.id, "kept");

    char *left = json_dumps(wire_document_root(fields.document), 0);
    assert_null(strstr(left, "junk"));
    free(left);
    fields_release(&fields);
}

static int start(void **state)
{
    wire_fault fault;
    *state = st_state_create(&(st_limits){1 << 20, 1, 1, 1, 1, 1, 1, 1, 1}, 1, &fault);
    return *state == NULL;
}

static int stop(void **state)
{
    st_state_destroy(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_what_is_passed_over_is_not_kept)};
    return cmocka_run_group_tests(tests, start, stop);
}
