/*
 * Adds one to both cells of the tensor "counts", by Scatter and by ScatterNd, until a call fails.
 * After each round it prints how many rounds have been answered.
 */
#include <scatterd/client.h>

#include <stdio.h>

static bool add_ones(scd_client *client)
{
    scd_operand counts = scd_stored("counts");
    scd_operand one = scd_scalar(SC_INT64, &(int64_t){1});
    scd_operand first = scd_host(SC_INT64, 1, (int64_t[]){1}, (int64_t[]){0});
    scd_operand second = scd_host(SC_INT64, 2, (int64_t[]){1, 1}, (int64_t[]){1});
    return !scd_scatter(client, counts, 0, first, one, SC_REDUCE_ADD, scd_inplace(), NULL) &&
           !scd_scatter_nd(client, counts, second, one, SC_REDUCE_ADD, scd_inplace(), NULL);
}

int main(void)
{
    scd_client *client;
    bool goes_on = !scd_client_create(NULL, &client) &&
                   !scd_put(client, "counts", scd_filled(SC_INT64, 1, (int64_t[]){2}, NULL), NULL);
    for (long rounds = 1; goes_on && add_ones(client); rounds++)
        goes_on = printf("%ld\n", rounds) > 0 && fflush(stdout) == 0;
    fprintf(stderr, "the writer stops: %s\n", scd_last_reply(client)->message);
    scd_client_destroy(client);
    return 0;
}
