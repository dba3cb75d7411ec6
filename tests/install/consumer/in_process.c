/* An outside program on libscatter. */
#include <scatter/scatter.h>

#include <stdio.h>
#include <stdlib.h>

static void check(sc_status status, const sc_error *error)
{
    if (status != SC_OK) {
        fprintf(stderr, "%s\n", error->message);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    float table[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    const int64_t index[] = {0, 0, 2, 1, 0, 2};
    const float src[] = {-1, -2, -3, -4, -5, -6};
    const sc_layout table_layout = {SC_FLOAT32, 2, {3, 4}, {4, 1}};
    const sc_layout index_layout = {SC_INT64, 2, {2, 3}, {3, 1}};
    const sc_layout src_layout = {SC_FLOAT32, 2, {2, 3}, {3, 1}};
    const sc_arg args[] = {{"dim", SC_INT(1)}, {"reduce", SC_STRING("add")}};
    const sc_request request = {.size = sizeof request,
                                .inputs = {&table_layout, &index_layout, &src_layout},
                                .args = args,
                                .arg_count = 2,
                                .inplace = true};

    sc_error error;
    sc_runtime *runtime;
    sc_plan *plan;
    check(sc_runtime_create(NULL, &runtime, &error), &error);
    check(sc_plan_create(runtime, sc_op_find(runtime, "Scatter"), &request, &plan, &error), &error);
    sc_binding binding = {.size = sizeof binding, .inputs = {table, index, src}, .output = table};
    binding.workspace_size = sc_plan_describe(plan)->workspace_size;
    binding.workspace = malloc(binding.workspace_size);
    check(sc_execute(plan, &binding, &error), &error);

    for (size_t i = 0; i < 12; i++)
        printf("%c%g", i ? ',' : '[', table[i]);
    puts("]");
    free(binding.workspace);
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
    return EXIT_SUCCESS;
}
