/*
 * What is left alone expires, and what is used does not. Survival is never timed: something is used
 * until a witness with the same life, which was made after it, has gone.
 */
#include "support/fixture.h"

#define LIFE "2"
#define ONE "{'dtype': 'int32', 'data': [0]}"
#define CALL "'self': " ONE ", 'dim': 0, 'index': " ONE

static int start(void **state)
{
    return FIXTURE_START(state, "--workers", "2", "--expiry", LIFE);
}

/* The list renews nothing. */
static bool is_listed(raw_conn *c, const char *prefix)
{
    EXPECT(c, 200, "GET /v1/tensors?prefix=%s", prefix);
    return json_array_size(raw_member(c, "tensors")) > 0;
}

typedef struct handles {
    short_text executor;
    short_text stream;
} handles;

static handles create_handles(raw_conn *c, const char *call)
{
    handles made;
    EXPECT(c, 201, "POST /v1/ops/Gather/workspace-size {%s, 'repeatable': true}", call);
    made.executor = raw_string(c, "executor");
    EXPECT(c, 201, "POST /v1/streams");
    made.stream = raw_string(c, "stream");
    return made;
}

static bool outlast_witness(raw_conn *c, const handles *used)
{
    EXPECT(c, 200, "GET /v1/tensors/read?format=meta");
    EXPECT(c, 200, "PATCH /v1/tensors/written?offset=0 x");
    EXPECT(c, 200, "POST /v1/ops/Gather {'self': 'operand', 'dim': 0, 'index': " ONE "}");
    EXPECT(c, 200, "POST /v1/executors/%s/execute", used->executor.text);
    EXPECT(c, 200, "POST /v1/streams/%s/synchronize", used->stream.text);
    pause_for(0.05);
    return !is_listed(c, "witness");
}

static void only_what_is_idle_expires(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const names[] = {"read", "written", "operand", "bound", "cleared", "idle"};
    for (size_t i = 0; i < SC_COUNT_OF(names); i++)
        EXPECT(c, 201, "PUT /v1/tensors/%s?ttl=" LIFE " " ONE, names[i]);
    EXPECT(c, 200, "PUT /v1/tensors/cleared " ONE);
    EXPECT(c, 200, "POST /v1/ops/Gather {" CALL ", 'out': 'idle.out', 'ttl': " LIFE "}");
    EXPECT(c, 201, "POST /v1/tensors?ttl=" LIFE " " ONE);
    short_text picked = raw_string(c, "name");
    EXPECT(c, 201, "POST /v1/tensors " ONE);
    short_text for_an_hour = raw_string(c, "name");

    handles used = create_handles(c, "'self': 'bound', 'dim': 0, 'index': " ONE);
    handles idle = create_handles(c, CALL);
    EXPECT(c, 201, "POST /v1/ops/Gather/workspace-size {" CALL "}");
    short_text spent = raw_string(c, "executor");
    EXPECT(c, 200, "POST /v1/executors/%s/execute", spent.text);

    EXPECT(c, 201, "PUT /v1/tensors/witness?ttl=3 " ONE);
    AWAIT(outlast_witness(c, &used));

    assert_true(is_listed(c, "cleared"));
    assert_true(is_listed(c, for_an_hour.text));
    assert_false(is_listed(c, "idle"));
    EXPECT(c, 404, "GET /v1/tensors/%s", picked.text);
    EXPECT_ERROR(c, 404, MISSING, "executor", "GET /v1/executors/%s", idle.executor.text);
    EXPECT_ERROR(c, 404, MISSING, "stream", "POST /v1/streams/%s/synchronize", idle.stream.text);
    AWAIT(raw_ask(c, "POST /v1/executors/%s/execute", spent.text) == 404);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_is_idle_expires),
    };
    return cmocka_run_group_tests(tests, start, fixture_teardown);
}
