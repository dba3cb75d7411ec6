/*
 * Usage: serve_bags REQUESTS. Each request takes one bag from each of 26 tables, in which the rows
 * that it names count the steps of training. It prints how many requests saw two different steps,
 * and how many saw a later step than the request before.
 */
#include <scatterd/client.h>

#include <stdio.h>
#include <stdlib.h>

enum { TABLES = 26, WIDTH = 16, BAG = 4, COUNTING_ROWS = 8 };

static int32_t ids[TABLES][BAG];
static float bags[TABLES][WIDTH];
static scd_buffer buffers[TABLES];

static bool add_look_ups(scd_client *client, scd_batch *batch)
{
    static const int64_t offsets[] = {0, BAG};
    const scd_call_options options = {.size = sizeof options, .batch = batch};
    bool added = true;
    for (int t = 0; t < TABLES; t++) {
        char name[32];
        snprintf(name, sizeof name, "table%d", t);
        buffers[t] = (scd_buffer){.data = bags[t], .capacity = sizeof bags[t]};
        added &= !scd_segment_reduce(client, scd_stored(name),
                                     scd_host(SC_INT64, 1, (int64_t[]){2}, offsets),
                                     scd_host(SC_INT32, 1, (int64_t[]){BAG}, ids[t]), scd_none(),
                                     SC_REDUCE_MEAN, scd_into(&buffers[t]), &options);
    }
    return added;
}

static bool is_torn(void)
{
    bool differs = false;
    for (int t = 0; t < TABLES; t++)
        for (int cell = 0; cell < WIDTH; cell++)
            differs |= bags[t][cell] != bags[0][0];
    return differs;
}

static bool serve(scd_client *client, const scd_batch *batch, long requests)
{
    long torn = 0, later = 0;
    for (long request = 0; request < requests; request++) {
        for (int t = 0; t < TABLES; t++)
            for (int i = 0; i < BAG; i++)
                ids[t][i] = (int32_t)((request + (long)t * i) % COUNTING_ROWS);
        float before = bags[0][0];
        if (scd_batch_run(client, batch, NULL))
            return false;
        torn += is_torn();
        later += bags[0][0] > before;
    }
    return printf("%ld %ld\n", torn, later) > 0;
}

int main(int argc, char **argv)
{
    scd_client *client;
    scd_batch *batch = NULL;
    bool served = !scd_client_create(NULL, &client) && !scd_batch_create(&batch) && argc == 2 &&
                  add_look_ups(client, batch) && serve(client, batch, strtol(argv[1], NULL, 10));
    if (!served)
        fprintf(stderr, "serve_bags: %s\n", scd_last_reply(client)->message);
    scd_batch_destroy(batch);
    scd_client_destroy(client);
    return !served;
}
