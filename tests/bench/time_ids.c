/*
 * Usage: time_ids COUNT ROUNDS. Prints the nanoseconds that the map of a keyed table, and then
 * Abseil's, take to add each of so many ids, and at best to find a present and a missing one.
 */
#include "abseil_map.h"
#include "base/checked.h"
#include "base/split_mix.h"
#include "server/store/id_map.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PIECE = 4096, PIECES_PER_ROUND = 32 };

static uint64_t ids[PIECE];
static int32_t our_rows[PIECE], their_rows[PIECE];

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static bool time_adding(st_id_map *map, int64_t count)
{
    double ours = 0, theirs = 0;
    for (int32_t next = 0; next < count;) {
        size_t size = (size_t)sc_min(PIECE, count - next);
        for (size_t i = 0; i < size; i++)
            ids[i] = sc_split_mix(1, next + i);
        double start = nanoseconds();
        if (!st_id_map_add(map, ids, size, our_rows, &next, &(wire_fault){0}))
            return false;
        double middle = nanoseconds();
        abseil_add(ids, size, their_rows);
        theirs += nanoseconds() - middle;
        ours += middle - start;
    }
    return printf("add %.1f %.1f\n", ours / (double)count, theirs / (double)count) > 0;
}

/* The ids are drawn from the `count` that come from number `first` on. */
static bool time_finding(const st_id_map *map, const char *name, int64_t first, int64_t count,
                         int64_t rounds)
{
    double ours = INFINITY, theirs = INFINITY;
    for (int64_t piece = 0; piece < rounds * PIECES_PER_ROUND; piece++) {
        for (size_t i = 0; i < PIECE; i++)
            ids[i] = sc_split_mix(1, first + sc_split_mix(piece, i) % count);
        double start = nanoseconds();
        st_id_map_find(map, ids, PIECE, our_rows);
        double middle = nanoseconds();
        abseil_find(ids, PIECE, their_rows);
        theirs = fmin(theirs, nanoseconds() - middle);
        ours = fmin(ours, middle - start);
        if (memcmp(our_rows, their_rows, sizeof our_rows) != 0)
            return false;
    }
    return printf("%s %.1f %.1f\n", name, ours / PIECE, theirs / PIECE) > 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    int64_t count = strtoll(argv[1], NULL, 10), rounds = strtoll(argv[2], NULL, 10);
    st_id_map map = {st_memory_create(UINT64_MAX), .seed = 1};
    bool is_right = map.memory && count > 0 && time_adding(&map, count) &&
                    time_finding(&map, "find", 0, count, rounds) &&
                    time_finding(&map, "miss", count, count, rounds);
    st_id_map_release(&map);
    st_memory_destroy(map.memory);
    return !is_right;
}
