#include "engine/announce.h"

#include "plan/copy.h"

enum { PAGE = 4096 };

/* Which groups of adjacent keys have an update. */
typedef struct key_map {
    const sc_call *call;
    sc_kept_fn *kept;
    void *argument;
    int64_t tasks;
    int shift;
    atomic_bool marks[1 << SC_MAP_BITS];
} key_map;

static void mark_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    key_map *map = argument;
    int shift = map->shift;
    for (sc_range rest = sc_part(map->call->problem->count, map->tasks, (int64_t)task);
         rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_KEY_BLOCK);
        uint32_t buffer[SC_KEY_BLOCK];
        const uint32_t *keys = map->kept(map->argument, block, buffer);
        /* A mark is read first, so that the cores can share its cache line. */
#pragma GCC unroll 8
        for (int64_t i = 0; i < block.count; i++)
            if (keys[i] != SC_SKIP &&
                !atomic_load_explicit(&map->marks[keys[i] >> shift], memory_order_relaxed))
                atomic_store_explicit(&map->marks[keys[i] >> shift], true, memory_order_relaxed);
    }
}

static void announce_by_map(const sc_call *call, sc_writes *writes, sc_kept_fn *kept,
                            void *argument)
{
    const sc_problem *problem = call->problem;
    key_map map = {.call = call,
                   .kept = kept,
                   .argument = argument,
                   .tasks = sc_tasks_for(call->compute, call->strategy->traffic, problem->count),
                   .shift = (int)sc_max(sc_bits_for(problem->span) - SC_MAP_BITS, 0)};
    sc_run_tasks(call, map.tasks, mark_part, &map);
    for (sc_range rest = {0, problem->span}; rest.count > 0;) {
        sc_range keys = sc_take(&rest, INT64_C(1) << map.shift);
        if (map.marks[keys.first >> map.shift])
            sc_writes_add(writes, keys.first * sc_key_bytes(problem),
                          (keys.count - 1) * sc_key_bytes(problem) + sc_row_bytes(problem));
    }
}

/* Whether an even spread would change every row, or if they are short, every page. */
static bool is_dense(const sc_problem *problem, bool exact)
{
    uint64_t pages = sc_bytes_of_keys(problem, problem->span) / PAGE;
    return problem->count > 1 << SC_MAP_BITS && (uint64_t)problem->count >= pages &&
           (problem->count >= problem->span || (!exact && sc_row_bytes(problem) < SC_CACHE_LINE));
}

/* Hot keys come again and again, so those seen lately are dropped first, without a branch. */
static void announce_each(const sc_problem *problem, sc_writes *writes, sc_kept_fn *kept,
                          void *argument)
{
    uint32_t recent[SC_RECENT_KEYS];
    for (size_t i = 0; i < SC_RECENT_KEYS; i++)
        recent[i] = SC_SKIP;
    for (sc_range rest = {0, problem->count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_KEY_BLOCK);
        uint32_t buffer[SC_KEY_BLOCK], fresh[SC_KEY_BLOCK];
        const uint32_t *keys = kept(argument, block, buffer);
        int64_t count = 0;
        for (int64_t i = 0; i < block.count; i++) {
            uint32_t key = keys[i], *seen = &recent[key % SC_RECENT_KEYS];
            fresh[count] = key;
            count += (key != *seen) & (key != SC_SKIP);
            *seen = key;
        }
        for (int64_t i = 0; i < count; i++)
            sc_writes_add(writes, fresh[i] * sc_key_bytes(problem), sc_row_bytes(problem));
    }
}

void sc_announce_keys(const sc_call *call, sc_writes *writes, sc_kept_fn *kept, void *argument)
{
    if (is_dense(call->problem, call->compute->exact_writes))
        announce_by_map(call, writes, kept, argument);
    else
        announce_each(call->problem, writes, kept, argument);
}

void sc_store_changes(const sc_call *call, int64_t offset, const char *from, int64_t size)
{
    if (sc_is_watched(call))
        sc_copy_changed_lines(call->target, offset, from, size);
    else
        memcpy(call->target + offset, from, size);
}
