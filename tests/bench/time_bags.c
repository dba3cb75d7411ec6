/*
 * Usage: time_bags ROUNDS ITEMS... Prints the least microseconds that a request takes for each
 * number of items, where 0 stands for one call without a batch. An item is a bag from one of 26
 * tables, whose every cell is 1. A batch is put together anew for each request, as a server's would
 * be.
 */
#include <scatterd/client.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TABLES = 26, ROWS = 1000, WIDTH = 16, BAG = 12, MOST_ITEMS = 1024, ITEMS_PER_TURN = 2000 };

static char names[TABLES][32];
static int64_t ids[MOST_ITEMS][BAG];
static float bags[MOST_ITEMS][WIDTH];
static scd_buffer buffers[MOST_ITEMS];

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static bool look_up(scd_client *client, long item, scd_batch *batch)
{
    static const int64_t offsets[] = {0, BAG};
    bags[item][0] = 0;
    buffers[item] = (scd_buffer){.data = bags[item], .capacity = sizeof bags[item]};
    return !scd_segment_reduce(
        client, scd_stored(names[item % TABLES]), scd_host(SC_INT64, 1, (int64_t[]){2}, offsets),
        scd_host(SC_INT64, 1, (int64_t[]){BAG}, ids[item]), scd_none(), SC_REDUCE_ADD,
        scd_into(&buffers[item]),
        &(scd_call_options){.size = sizeof(scd_call_options), .batch = batch});
}

static bool request(scd_client *client, scd_batch *batch, long items)
{
    if (items == 0)
        return look_up(client, 0, NULL) && bags[0][0] == BAG;
    scd_batch_clear(batch);
    for (long item = 0; item < items; item++)
        look_up(client, item, batch);
    return !scd_batch_run(client, batch, NULL) && bags[items - 1][0] == BAG;
}

/* The mean of some requests in a row, or a negative number. */
static double take_turn(scd_client *client, scd_batch *batch, long items)
{
    long count = ITEMS_PER_TURN / (items + 10) + 3;
    double start = microseconds();
    for (long i = 0; i < count; i++)
        if (items > MOST_ITEMS || !request(client, batch, items))
            return -1;
    return (microseconds() - start) / (double)count;
}

static bool set_up(scd_client *client)
{
    for (long i = 0; i < (long)MOST_ITEMS * BAG; i++)
        ids[i / BAG][i % BAG] = i * 7919 % ROWS;
    bool stored = true;
    for (int t = 0; t < TABLES && stored; t++) {
        snprintf(names[t], sizeof names[t], "table%d", t);
        stored = !scd_put(client, names[t],
                          scd_filled(SC_FLOAT32, 2, (int64_t[]){ROWS, WIDTH}, &(float){1}), NULL);
    }
    return stored;
}

int main(int argc, char **argv)
{
    enum { MOST_SIZES = 8 };
    scd_client *client;
    scd_batch *batch = NULL;
    int sizes = argc - 2;
    double least[MOST_SIZES] = {0};
    bool is_right = !scd_client_create(NULL, &client) && !scd_batch_create(&batch) && sizes > 0 &&
                    sizes <= MOST_SIZES && set_up(client);
    for (long round = 0; is_right && round < strtol(argv[1], NULL, 10); round++) {
        for (int i = 0; i < sizes && is_right; i++) {
            double took = take_turn(client, batch, strtol(argv[2 + i], NULL, 10));
            least[i] = round == 0 || took < least[i] ? took : least[i];
            is_right = took >= 0;
        }
    }
    for (int i = 0; i < sizes && is_right; i++)
        printf("%.1f\n", least[i]);
    if (!is_right)
        fprintf(stderr, "time_bags: a wrong result. %s\n", scd_last_reply(client)->message);
    scd_batch_destroy(batch);
    scd_client_destroy(client);
    return !is_right;
}
