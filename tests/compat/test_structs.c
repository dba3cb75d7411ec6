/*
 * Every versioned struct, as a released program passes it. Each lies right before an inaccessible
 * page and has rubbish in its tail padding, so a library that reads a newer field from it fails.
 */
#include <scatter/scatter.h>
#include <scatterd/client.h>

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

_Static_assert(SC_DTYPE_COUNT == 12, "these are the released headers");

static void *fenced(const void *value, size_t size, size_t used)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    memset(pages, 0xff, page);
    return memcpy(pages + page - size, value, used);
}

/* `last` names the struct's last field. */
#define FENCED(type, last, ...)                                                                    \
    (type *)fenced(&(type){__VA_ARGS__}, sizeof(type),                                             \
                   offsetof(type, last) + sizeof(__typeof__(((type *)0)->last)))
#define VERSIONED(type, last, ...) FENCED(type, last, .size = sizeof(type), __VA_ARGS__)

static const int64_t places[] = {3, 0, 3};
static const float updates[] = {1, 2, 4};
static const float sums[] = {2, 0, 0, 5};

static void libscatter_takes_released_structs(void **state)
{
    (void)state;
    sc_error *error = FENCED(sc_error, message, .status = SC_OK);
    sc_runtime *runtime;
    assert_int_equal(
        sc_runtime_create(VERSIONED(sc_runtime_options, allocator, .workers = 3), &runtime, error),
        SC_OK);
    assert_int_equal(sc_runtime_workers(runtime), 3);

    const sc_layout layouts[] = {
        {SC_FLOAT32, 1, {4}, {1}}, {SC_INT64, 1, {3}, {1}}, {SC_FLOAT32, 1, {3}, {1}}};
    const sc_arg args[] = {{"dim", SC_INT(0)}, {"reduce", SC_INT(SC_REDUCE_ADD)}};
    sc_request *request =
        VERSIONED(sc_request, disposable_output, .inputs = {&layouts[0], &layouts[1], &layouts[2]},
                  .args = args, .arg_count = 2, .inplace = true);
    sc_plan *plan;
    assert_int_equal(sc_plan_create(runtime, sc_op_find(runtime, "Scatter"), request, &plan, error),
                     SC_OK);
    const sc_plan_info *info = sc_plan_describe(plan);
    assert_memory_equal(&info->output, &layouts[0], sizeof layouts[0]);
    assert_int_equal(info->work, 3);

    float table[4] = {0};
    void *workspace = malloc(info->workspace_size + 1);
    sc_binding *binding =
        VERSIONED(sc_binding, will_write_context, .inputs = {table, places, updates},
                  .output = table, .workspace = workspace, .workspace_size = info->workspace_size);
    assert_int_equal(sc_execute(plan, binding, error), SC_OK);
    assert_memory_equal(table, sums, sizeof sums);

    binding->size -= sizeof(void *);
    assert_int_equal(sc_execute(plan, binding, error), SC_ERR_INVALID);
    assert_string_equal(error->field, "size");
    free(workspace);
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
}

static void libscatter_refuses_only_fields_that_it_lacks(void **state)
{
    (void)state;
    struct {
        sc_runtime_options known;
        char added[1024];
    } later = {.known = {.size = sizeof later, .workers = 1}};
    sc_runtime *runtime;
    assert_int_equal(sc_runtime_create(&later.known, &runtime, NULL), SC_OK);
    sc_runtime_destroy(runtime);
    later.added[1023] = 1;
    assert_int_equal(sc_runtime_create(&later.known, &runtime, NULL), SC_ERR_INVALID);
}

static void the_client_takes_released_structs(void **state)
{
    (void)state;
    scd_client *client;
    assert_int_equal(
        scd_client_create(VERSIONED(scd_client_options, instance, .retries = 1), &client), SCD_OK);

    const scd_pair note = {"unit", "metres"};
    scd_tensor_options *options = VERSIONED(scd_tensor_options, idempotency_key, .if_absent = true,
                                            .metadata = &note, .metadata_count = 1);
    const int64_t three = 3, four = 4;
    assert_int_equal(scd_put(client, "t", scd_filled(SC_FLOAT32, 1, &four, NULL), options), SCD_OK);
    assert_string_equal(scd_last_reply(client)->tensor->metadata[0].value, "metres");
    scd_put(client, "t", scd_filled(SC_FLOAT32, 1, &four, NULL), options);
    assert_int_equal(scd_last_reply(client)->http, 412);

    const scd_input inputs[] = {{"self", scd_stored("t")},
                                {"index", scd_host(SC_INT64, 1, &three, places)},
                                {"src", scd_host(SC_FLOAT32, 1, &three, updates)}};
    const scd_attr attrs[] = {{"dim", SC_INT(0)}, {"reduce", SC_INT(SC_REDUCE_ADD)}};
    scd_op_call *call =
        VERSIONED(scd_op_call, out, .op = "Scatter", .inputs = inputs, .input_count = 3,
                  .attrs = attrs, .attr_count = 2, .out = scd_inplace());
    scd_call_options *how = VERSIONED(scd_call_options, idempotency_key, .bounds = SC_BOUNDS_SKIP);
    scd_executor *executor;
    assert_int_equal(scd_call_get_workspace_size(client, call, how, NULL, &executor), SCD_OK);
    assert_int_equal(scd_executor_describe(executor)->output.shape[0], 4);
    assert_int_equal(scd_execute(client, scd_none(), 0, executor, NULL, how), SCD_OK);
    scd_executor_destroy(client, executor);

    scd_buffer *buffer = FENCED(scd_buffer, layout, .data = NULL);
    assert_int_equal(scd_get(client, "t", buffer, options), SCD_OK);
    assert_int_equal(buffer->bytes, sizeof sums);
    assert_memory_equal(buffer->data, sums, sizeof sums);
    free(buffer->data);
    scd_client_destroy(client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libscatter_takes_released_structs),
        cmocka_unit_test(libscatter_refuses_only_fields_that_it_lacks),
        cmocka_unit_test(the_client_takes_released_structs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
