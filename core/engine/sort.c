#include "engine/sort.h"

#include "engine/mode.h"

enum { MOVES_AT_ONCE = 8 };

/* The pass in progress. */
typedef struct sort_pass {
    const sc_sort *sort;
    sc_slots counts; /* for each part, by digit */
    sc_move *from, *to;
    int shift;
    int64_t mask;
} sort_pass;

sc_sort sc_sort_plan(int64_t count, int64_t keys, unsigned cores)
{
    int64_t parts = cores == 1 ? 1 : sc_clamp(count / SC_FEW_MOVES, 1, 2 * (int64_t)cores);
    int bits = sc_bits_for(keys);
    /* The counters should not outnumber the moves. */
    int64_t widest = sc_clamp(sc_bits_for(count / parts) - 1, 4, SC_WIDEST_DIGIT);
    int64_t passes = count <= SC_FEW_MOVES ? 0 : sc_ceil_div(bits, widest);
    return (sc_sort){count, parts, (int)passes, passes ? (int)sc_ceil_div(bits, passes) : 0};
}

sc_slots sc_sort_carve(const sc_sort *sort, sc_arena *scratch)
{
    return sc_arena_slots(scratch, sort->parts, INT64_C(1) << sort->digit_bits, sizeof(int64_t));
}

static void count_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sort_pass *pass = argument;
    int64_t *counts = sc_slot(pass->counts, task), mask = pass->mask;
    sc_range part = sc_sort_part(pass->sort, task);
    const sc_move *moves = pass->from + part.first;
    int shift = pass->shift;
    memset(counts, 0, pass->counts.size);
    for (int64_t i = 0; i < part.count; i++) {
        sc_prefetch(sc_ahead(moves + i, SC_READ_AHEAD), 1);
        counts[moves[i].key >> shift & mask]++;
    }
}

static void counts_to_starts(const sort_pass *pass)
{
    for (int64_t digit = 0, total = 0; digit <= pass->mask; digit++) {
        for (unsigned part = 0; part < pass->sort->parts; part++) {
            int64_t *count = (int64_t *)sc_slot(pass->counts, part) + digit;
            total += *count;
            *count = total - *count;
        }
    }
}

static void move_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sort_pass *pass = argument;
    int64_t *next = sc_slot(pass->counts, task), mask = pass->mask;
    sc_range part = sc_sort_part(pass->sort, task);
    const sc_move *moves = pass->from + part.first;
    sc_move *to = pass->to;
    int shift = pass->shift;
    /* A group's places are worked out before any is written to, as in the kernels. */
    for (int64_t first = 0; first < part.count; first += MOVES_AT_ONCE) {
        int64_t count = sc_min(MOVES_AT_ONCE, part.count - first), places[MOVES_AT_ONCE];
        for (int64_t i = 0; i < count; i++) {
            sc_prefetch(sc_ahead(moves + first + i, SC_READ_AHEAD), 1);
            places[i] = next[moves[first + i].key >> shift & mask]++;
        }
        for (int64_t i = 0; i < count; i++) {
            sc_prefetch(sc_ahead(to + places[i], SC_CACHE_LINE), 1);
            to[places[i]] = moves[first + i];
        }
    }
}

static void insertion_sort(sc_move *moves, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        sc_move move = moves[i];
        int64_t at = i;
        for (; at > 0 && moves[at - 1].key > move.key; at--)
            moves[at] = moves[at - 1];
        moves[at] = move;
    }
}

static bool parts_follow_each_other(const sc_sort *sort, const sc_move *moves)
{
    for (int64_t part = 1; part < sort->parts; part++) {
        const sc_move *first = moves + sc_sort_part(sort, part).first;
        if (first[0].key < first[-1].key)
            return false;
    }
    return true;
}

sc_move *sc_sort_moves(const sc_compute *compute, const sc_sort *sort, sc_slots counts,
                       sc_move *moves, sc_move *spare, bool parts_in_order)
{
    if (parts_in_order && parts_follow_each_other(sort, moves))
        return moves;
    if (sort->count <= SC_FEW_MOVES)
        insertion_sort(moves, sort->count);

    sort_pass pass = {sort, counts, moves, .mask = (INT64_C(1) << sort->digit_bits) - 1};
    for (int done = 0; done < sort->passes; done++) {
        pass.shift = done * sort->digit_bits;
        pass.to = pass.from == moves ? spare : moves;
        compute->parallel_for(compute, sort->parts, count_part, &pass);
        counts_to_starts(&pass);
        compute->parallel_for(compute, sort->parts, move_part, &pass);
        pass.from = pass.to;
    }
    return pass.from;
}
