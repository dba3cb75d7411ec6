/* Both phases of a scatter in this process, with libscatter. */
#include <scatter/scatter.h>

#include <stdio.h>
#include <stdlib.h>

static sc_status add_counts(sc_runtime *runtime, float *counts, sc_error *error)
{
    const int64_t index[] = {3, 0, 3};
    const float src[] = {1, 2, 4};

    /* Phase one sees only layouts: dtype, rank, shape and strides. */
    sc_layout counts_layout = {SC_FLOAT32, 1, {4}, {1}};
    sc_layout index_layout = {SC_INT64, 1, {3}, {1}};
    sc_layout src_layout = {SC_FLOAT32, 1, {3}, {1}};
    sc_arg args[] = {{"dim", SC_INT(0)}, {"reduce", SC_STRING("add")}};
    sc_request request = {.size = sizeof request,
                          .inputs = {&counts_layout, &index_layout, &src_layout},
                          .args = args,
                          .arg_count = 2,
                          .inplace = true};
    sc_plan *plan;
    sc_status status =
        sc_plan_create(runtime, sc_op_find(runtime, "Scatter"), &request, &plan, error);
    if (status != SC_OK)
        return status;

    /* Phase two brings the data and the workspace, and may be repeated. */
    uint64_t workspace_size = sc_plan_describe(plan)->workspace_size;
    sc_binding binding = {.size = sizeof binding,
                          .inputs = {counts, index, src},
                          .output = counts,
                          .workspace = malloc(workspace_size),
                          .workspace_size = workspace_size};
    status = sc_execute(plan, &binding, error);
    free(binding.workspace);
    sc_plan_destroy(plan);
    return status;
}

int main(void)
{
    sc_runtime *runtime;
    sc_error error;
    float counts[4] = {0};
    sc_status status = sc_runtime_create(NULL, &runtime, &error);
    if (status == SC_OK)
        status = add_counts(runtime, counts, &error);
    sc_runtime_destroy(runtime);

    if (status != SC_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%g %g %g %g\n", counts[0], counts[1], counts[2], counts[3]);
    return 0;
}
