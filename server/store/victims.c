#include "server/store/victims.h"

#include "base/checked.h"
#include "base/layout.h"
#include "proto/number/powers.h"

#include <assert.h>
#include <stdlib.h>

enum {
    SCANNED = 1 << 16, /* rows that one task reads; whole words of a bitmap */
    BIN_BITS = 12,
    MOVED = 1 << 12, /* rows that one task moves */
};

static void *data_of(const st_victims *self, wire_part part)
{
    return st_tensor_part(self->table, part)->buffer.data;
}

static bool allocate_rows(const st_victims *self, st_buffer *buffer, int64_t count,
                          wire_fault *fault)
{
    return st_buffer_resize(self->table->memory, buffer, count * sizeof(int32_t), fault);
}

/* Once the list is made. */
static bool find_movers(st_victims *self, wire_fault *fault)
{
    const int32_t *victims = self->list.data;
    int64_t left = self->rows - self->count;
    while (self->holes < self->count && victims[self->holes] < left)
        self->holes++;
    if (!allocate_rows(self, &self->movers, self->holes, fault))
        return false;
    int32_t *movers = self->movers.data;
    for (int64_t row = left, next = self->holes, found = 0; found < self->holes; row++) {
        bool goes = next < self->count && victims[next] == row;
        movers[found] = (int32_t)row;
        found += !goes;
        next += goes;
    }
    return true;
}

/* By name */

static int compare_rows(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

bool st_victims_named(st_victims *self, const int32_t *rows, int64_t count, wire_fault *fault)
{
    if (!allocate_rows(self, &self->list, count, fault))
        return false;
    int32_t *victims = self->list.data;
    int64_t listed = 0;
    for (int64_t i = 0; i < count; i++)
        if (rows[i] >= 0)
            victims[listed++] = rows[i];
    if (listed > 0)
        qsort(victims, (size_t)listed, sizeof *victims, compare_rows);
    for (int64_t i = 0; i < listed; i++)
        if (i == 0 || victims[i] != victims[self->count - 1])
            victims[self->count++] = victims[i];
    return find_movers(self, fault);
}

/*
 * By age. A row's key is its last write and then its id. The search narrows a range of keys, by
 * counting how many fall in each of its bins, until few enough are in it to be sorted. All rows
 * below the range go, and the first few in it.
 */

typedef struct candidate {
    uint64_t last_write, id;
    int64_t row;
} candidate;

typedef struct search {
    const uint64_t *last_writes, *ids;
    int64_t rows;
    uint64_t *marks; /* a bit for each row: at first that it is spared, in the end that it goes */
    wire_uint128 low;
    int bits; /* the range has 2^bits keys */
    _Atomic uint32_t bins[1 << BIN_BITS];
    candidate *candidates; /* NULL if the range is empty */
    _Atomic int64_t candidate_count;
} search;

static bool is_marked(const uint64_t *marks, int64_t row)
{
    return marks[row / 64] >> row % 64 & 1;
}

static void mark(uint64_t *marks, int64_t row)
{
    marks[row / 64] |= UINT64_C(1) << row % 64;
}

/* The last write that a key in the range can have, less that of its start. */
static uint64_t spread_of(const search *self)
{
    return self->bits > 64 ? (UINT64_C(1) << (self->bits - 64)) - 1 : 0;
}

static wire_uint128 key_of(const search *self, int64_t row)
{
    return (wire_uint128)self->last_writes[row] << 64 | self->ids[row];
}

/* While they can, the bins stand for whole writes, so that the ids need not be read. */
static int bin_shift(const search *self)
{
    return (int)sc_max(self->bits - BIN_BITS, self->bits > 64 ? 64 : 0);
}

static void count_bins(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    search *self = argument;
    uint32_t bins[1 << BIN_BITS] = {0};
    uint64_t first_write = (uint64_t)(self->low >> 64), spread = spread_of(self);
    int shift = bin_shift(self);
    int64_t row = (int64_t)task * SCANNED;
    for (int64_t end = sc_min(row + SCANNED, self->rows); row < end; row++) {
        uint64_t age = self->last_writes[row] - first_write;
        if (age > spread || is_marked(self->marks, row))
            continue;
        if (shift >= 64)
            bins[age >> (shift - 64)]++;
        else if ((key_of(self, row) - self->low) >> self->bits == 0)
            bins[(key_of(self, row) - self->low) >> shift]++;
    }
    for (size_t bin = 0; bin < SC_COUNT_OF(bins); bin++)
        if (bins[bin] > 0)
            self->bins[bin] += bins[bin];
}

static void scan(const st_victims *victims, sc_task_fn *task, search *self)
{
    sc_runtime_parallel_for(victims->runtime, (size_t)sc_ceil_div(self->rows, SCANNED), task, self);
}

/* Narrows the range to the bin of the `*wanted`th key in it. Returns how many keys that has. */
static int64_t narrow(const st_victims *victims, search *self, int64_t *wanted)
{
    for (size_t bin = 0; bin < SC_COUNT_OF(self->bins); bin++)
        atomic_init(&self->bins[bin], 0);
    scan(victims, count_bins, self);
    size_t bin = 0;
    for (; self->bins[bin] < *wanted; bin++)
        *wanted -= self->bins[bin];
    self->bits = bin_shift(self);
    self->low += (wire_uint128)bin << self->bits;
    return self->bins[bin];
}

/* For a row whose last write is in the range. Returns whether its key is below that. */
static bool weigh(search *self, int64_t row)
{
    wire_uint128 key = key_of(self, row);
    if (self->candidates && (key - self->low) >> self->bits == 0)
        self->candidates[self->candidate_count++] =
            (candidate){self->last_writes[row], self->ids[row], row};
    return key < self->low;
}

static void mark_below(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    search *self = argument;
    uint64_t first_write = (uint64_t)(self->low >> 64), spread = spread_of(self);
    int64_t first = (int64_t)task * SCANNED;
    for (int64_t end = sc_min(first + SCANNED, self->rows); first < end; first += 64) {
        uint64_t spared = self->marks[first / 64], below = 0;
        for (int64_t bit = 0, count = sc_min(64, end - first); bit < count; bit++) {
            uint64_t last_write = self->last_writes[first + bit];
            bool goes = last_write < first_write;
            if (last_write - first_write <= spread && !(spared >> bit & 1))
                goes = weigh(self, first + bit);
            below |= (uint64_t)goes << bit;
        }
        self->marks[first / 64] = below & ~spared;
    }
}

static int compare_candidates(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->last_write != b->last_write)
        return a->last_write < b->last_write ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static bool mark_oldest(const st_victims *victims, search *self, int64_t wanted, wire_fault *fault)
{
    enum { FEW = 1024, ROWS_PER_CANDIDATE = 512 }; /* that are read in the time of sorting one */
    int64_t count = self->rows;
    while (count > sc_max(FEW, self->rows / ROWS_PER_CANDIDATE))
        count = narrow(victims, self, &wanted);
    st_buffer candidates = {0};
    if (!st_buffer_resize(victims->table->memory, &candidates, count * sizeof(candidate), fault))
        return false;
    self->candidates = candidates.data;
    scan(victims, mark_below, self);
    qsort(self->candidates, (size_t)self->candidate_count, sizeof(candidate), compare_candidates);
    for (int64_t i = 0; i < wanted; i++)
        mark(self->marks, self->candidates[i].row);
    st_buffer_release(victims->table->memory, &candidates);
    return true;
}

static int64_t count_marks(const search *self)
{
    int64_t count = 0;
    for (int64_t word = 0; word * 64 < self->rows; word++)
        count += __builtin_popcountll(self->marks[word]);
    return count;
}

static bool list_marked(st_victims *victims, const search *self, wire_fault *fault)
{
    if (!allocate_rows(victims, &victims->list, count_marks(self), fault))
        return false;
    int32_t *list = victims->list.data;
    for (int64_t word = 0; word * 64 < self->rows; word++)
        for (uint64_t rest = self->marks[word]; rest; rest &= rest - 1)
            list[victims->count++] = (int32_t)(word * 64 + __builtin_ctzll(rest));
    return find_movers(victims, fault);
}

/* Its range has every key. */
static bool begin_search(const st_victims *victims, search *self, st_buffer *marks,
                         wire_fault *fault)
{
    uint64_t writes = *(const uint64_t *)data_of(victims, WIRE_WRITES);
    int64_t rows = victims->table->layout.shape[0];
    bool has_marks =
        st_buffer_zeros(victims->table->memory, marks, (rows / 64 + 1) * sizeof(uint64_t), fault);
    *self = (search){data_of(victims, WIRE_LAST_WRITE), data_of(victims, WIRE_IDS), rows,
                     marks->data, .bits = 128 - __builtin_clzll(writes | 1)};
    return has_marks;
}

bool st_victims_idle(st_victims *self, int64_t first, wire_fault *fault)
{
    search idle;
    st_buffer marks = {0};
    if (!begin_search(self, &idle, &marks, fault))
        return false;
    idle.low = (wire_uint128)sc_max(first, 0) << 64;
    idle.bits = 0;
    scan(self, mark_below, &idle);
    bool is_listed = list_marked(self, &idle, fault);
    st_buffer_release(self->table->memory, &marks);
    return is_listed;
}

bool st_victims_oldest(st_victims *self, int64_t keep, const int32_t *rows, int64_t count,
                       wire_fault *fault)
{
    search oldest;
    st_buffer marks = {0};
    if (!begin_search(self, &oldest, &marks, fault))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (rows[i] >= 0 && rows[i] < oldest.rows)
            mark(oldest.marks, rows[i]);
    int64_t wanted = sc_min(self->rows - keep, oldest.rows - count_marks(&oldest));
    bool is_listed = wanted <= 0 || (mark_oldest(self, &oldest, wanted, fault) &&
                                     list_marked(self, &oldest, fault));
    st_buffer_release(self->table->memory, &marks);
    return is_listed;
}

/* Removing */

static void announce_holes(const st_victims *self, st_change *change)
{
    const int32_t *holes = self->list.data;
    uint64_t size = (uint64_t)sc_layout_row_bytes(&change->tensor->layout);
    for (int64_t first = 0, end = 1; first < self->holes; first = end++) {
        while (end < self->holes && holes[end] == holes[end - 1] + 1)
            end++;
        st_change_will_write(change, holes[first] * size, (end - first) * size);
    }
}

static void move_rows(const st_victims *self, const st_tensor *tensor, int64_t first, int64_t end)
{
    enum { AHEAD = 8, LINE = 64, MOST_PREFETCHED = 4 * LINE };
    const int32_t *holes = self->list.data, *movers = self->movers.data;
    int64_t size = sc_layout_row_bytes(&tensor->layout);
    char *rows = tensor->buffer.data;
    for (int64_t i = first; i < end; i++) {
        const char *later = rows + holes[sc_min(i + AHEAD, end - 1)] * size;
        for (int64_t offset = 0; offset < sc_min(size, MOST_PREFETCHED); offset += LINE)
            __builtin_prefetch(later + offset, 1);
        memcpy(rows + holes[i] * size, rows + movers[i] * size, (size_t)size);
    }
}

/* Gives the ids of `rows` the rows `to`, or with NULL removes them. */
static void set_ids(const st_victims *self, st_id_share share, const int32_t *rows, int64_t count,
                    const int32_t *to)
{
    enum { PIECE = 1024 };
    const uint64_t *all = data_of(self, WIRE_IDS);
    for (int64_t first = 0; first < count; first += PIECE) {
        uint64_t ids[PIECE];
        int64_t size = sc_min(PIECE, count - first);
        for (int64_t i = 0; i < size; i++)
            ids[i] = all[rows[first + i]];
        st_id_map_set(&st_keyed_of(self->table)->map, share, ids, (size_t)size,
                      to ? to + first : NULL);
    }
}

typedef struct removal {
    const st_victims *victims;
    st_change *const *changes;
    unsigned shares; /* of the map, which are the first tasks */
} removal;

static void remove_some(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const removal *job = argument;
    const st_victims *self = job->victims;
    if (task < job->shares) {
        st_id_share share = {(unsigned)task, job->shares};
        set_ids(self, share, self->list.data, self->count, NULL);
        set_ids(self, share, self->movers.data, self->holes, self->list.data);
        return;
    }
    int64_t first = (int64_t)(task - job->shares) * MOVED;
    for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++)
        if (job->changes[part] && part != WIRE_IDS)
            move_rows(self, job->changes[part]->tensor, first, sc_min(first + MOVED, self->holes));
}

void st_victims_remove(const st_victims *self, st_change *const changes[WIRE_PARTS])
{
    enum { MOST_SHARES = 4 };
    if (self->count == 0)
        return;
    for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++)
        if (changes[part] && st_change_is_watched(changes[part]))
            announce_holes(self, changes[part]);
    int64_t shares =
        sc_clamp(sc_min(self->count / MOVED, sc_runtime_workers(self->runtime)), 1, MOST_SHARES);
    sc_runtime_parallel_for(self->runtime, (size_t)(shares + sc_ceil_div(self->holes, MOVED)),
                            remove_some, &(removal){self, changes, (unsigned)shares});
    move_rows(self, st_tensor_part(self->table, WIRE_IDS), 0, self->holes);
    st_id_map_trim(&st_keyed_of(self->table)->map, ST_LOOSE_PERCENT);
}

void st_victims_release(st_victims *self)
{
    st_buffer_release(self->table->memory, &self->list);
    st_buffer_release(self->table->memory, &self->movers);
}
