/*
 * Adds updates to a stored tensor in aclnn's two phases, and prints the result. The daemon is the
 * one at $SCATTERD_URL.
 *
 *     cc two_phases.c $(pkg-config --cflags --libs scatterd-client)
 */
#include <scatterd/client.h>

#include <stdio.h>
#include <stdlib.h>

static void check(scd_client *client, scd_status status)
{
    if (status == SCD_OK)
        return;
    fprintf(stderr, "error %d: %s\n", status, scd_last_reply(client)->message);
    scd_client_destroy(client);
    exit(EXIT_FAILURE);
}

int main(void)
{
    const int64_t table_shape[] = {3, 4};
    const int64_t update_shape[] = {2, 3};
    const float table[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    const int64_t index[] = {0, 0, 2, 1, 0, 2};
    const float src[] = {-1, -2, -3, -4, -5, -6};

    scd_client *client;
    scd_status created = scd_client_create(NULL, &client);
    check(client, created);
    check(client, scd_put(client, "example", scd_host(SC_FLOAT32, 2, table_shape, table), NULL));

    float result[12];
    scd_buffer out = {.data = result, .capacity = sizeof result};
    uint64_t workspace_size;
    scd_executor *executor;
    check(client, scd_scatter_get_workspace_size(
                      client, scd_stored("example"), 1, scd_host(SC_INT64, 2, update_shape, index),
                      scd_host(SC_FLOAT32, 2, update_shape, src), SC_REDUCE_ADD, scd_into(&out),
                      NULL, &workspace_size, &executor));
    check(client, scd_execute(client, scd_none(), workspace_size, executor, NULL, NULL));

    for (size_t i = 0; i < 12; i++)
        printf("%c%g", i ? ',' : '[', result[i]);
    puts("]");

    scd_executor_destroy(client, executor);
    check(client, scd_delete(client, "example", NULL));
    scd_client_destroy(client);
    return EXIT_SUCCESS;
}
