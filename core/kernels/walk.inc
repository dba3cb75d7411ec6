/*
 * The loops that read an index themselves, and check it as they go. Where a row is a cell or a few,
 * making its key in a pass of its own would take half as long again.
 */

#ifndef SC_BUILD_COMPACT

/* A walk gets through its operands so fast that it has to prefetch them from further off. */
enum { WALK_AHEAD = 2 * SC_READ_AHEAD };

/* A place in a walk. The cells and counts are those of its lane. */
typedef struct walker {
    const u64 *indices;
    char *values, *cells;
    i32 *counts;
    const void *next_cells;
    const u64 *far_end; /* of the groups that prefetch a later group's rows */
    int untested;       /* see is_settled */
} walker;

INLINE void gather_some(const walker *at, const u32 *keys, size_t count, size_t size, bool streams)
{
    UNROLLED for (size_t j = 0; j < count; j++)
    {
        const char *row = at->cells + keys[j] * size;
        if (streams)
            stream_piece(at->values + j * size, load(row, size), size);
        else
            memcpy(at->values + j * size, row, size);
    }
}

/* False, with none applied, if a count would reach 0. */
INLINE bool apply_some(reduction how, walker *at, const u32 *keys, size_t count, size_t size)
{
    if (how.counts && !count_keys(at->counts, keys, count))
        return false;
    if (how.settles && size == how.element && count > 2 &&
        is_settled(how, &at->untested, at->cells, keys, at->values, count))
        return true;
    const char *values = at->values;
    vector wide[GROUP * sizeof(f32) / VECTOR];
    if (how.widen && size == how.element) {
        size_t all = count * size, piece = all < VECTOR ? all : VECTOR;
        UNROLLED for (size_t done = 0; done < all; done += piece)
        {
            wide[done / VECTOR] = load_wide(how.widen, values + done / 2, piece);
        }
        values = (const char *)wide;
        how = widened(how);
    }
    UNROLLED for (size_t j = 0; j < count; j++)
        apply_row(how, at->cells, keys[j], values + j * narrow_size(how.widen, size), size);
    return true;
}

/* Takes so many positions, unless one of them is for the general loops. */
INLINE bool step_on(reduction how, const sc_walk *all, walker *at, size_t count, size_t size)
{
    u32 keys[GROUP];
    UNROLLED for (size_t j = 0; j < count; j++)
    {
        u64 index = at->indices[j];
        if (__builtin_expect(index >= all->limit, 0))
            return false;
        keys[j] = (u32)index;
    }
    if (!how.combine)
        gather_some(at, keys, count, size, all->streams);
    else if (!apply_some(how, at, keys, count, size))
        return false;
    at->indices += count;
    at->values += count * narrow_size(how.widen, size);
    return true;
}

INLINE void prefetch_group(reduction how, const sc_walk *all, walker *at, size_t size)
{
    __builtin_prefetch(sc_ahead(at->indices, WALK_AHEAD));
    if (!all->streams)
        sc_prefetch(sc_ahead(at->values, WALK_AHEAD), GROUP * narrow_size(how.widen, size));
    sc_prefetch(at->next_cells, all->next_cells.size);
    at->next_cells = sc_ahead(at->next_cells, all->next_cells.size);
    if (at->indices >= at->far_end)
        return;
    UNROLLED for (size_t j = 0; j < GROUP; j++)
        prefetch_short(sc_ahead(at->cells, at->indices[SHORT_ROWS_AHEAD + j] * size), size);
}

INLINE bool walk_lane(reduction how, const sc_walk *all, walker *at, size_t count, size_t size)
{
    for (const u64 *end = at->indices + count / GROUP * GROUP; at->indices < end;) {
        prefetch_group(how, all, at, size);
        if (!step_on(how, all, at, GROUP, size))
            return false;
    }
    if (count % GROUP == 0 || size > how.element)
        return count % GROUP == 0;
    prefetch_group(how, all, at, size);
    return (!(count & 4) || step_on(how, all, at, 4, size)) &&
           (!(count & 2) || step_on(how, all, at, 2, size)) &&
           (!(count & 1) || step_on(how, all, at, 1, size));
}

INLINE size_t walk_lanes(reduction how, const sc_walk *shared, size_t size, bool streams)
{
    sc_walk all = *shared; /* which the stores, unlike `shared`, are known not to change */
    all.streams = streams;
    all.limit = (u32)all.limit; /* It fits; a compiler that knows so need not cut keys short. */
    size_t far = all.far ? sc_max((i64)all.count - SHORT_ROWS_AHEAD - GROUP + 1, 0) : 0;
    walker at = {all.indices,          all.values,        all.cells, all.counts,
                 all.next_cells.first, all.indices + far, 0};
    const void *next_lane = sc_ahead(at.next_cells, -(all.done / GROUP * all.next_cells.size));
    for (size_t left = all.count, count = all.lane_length - all.done; left > 0;
         count = all.lane_length) {
        count = count < left ? count : left;
        if (!walk_lane(how, &all, &at, count, size))
            break;
        left -= count;
        at.cells = (char *)sc_ahead(at.cells, all.lane_step * size);
        at.counts = (i32 *)sc_ahead(at.counts, all.lane_step * sizeof *at.counts);
        at.next_cells = next_lane = sc_ahead(next_lane, all.swept_step);
    }
    return at.indices - all.indices;
}

#define DEFINE_WALK(name, elements)                                                                \
    FLATTEN static size_t name##_walk##elements(const sc_walk *all)                                \
    {                                                                                              \
        return walk_lanes(name##_how, all, (elements)*name##_how.element, false);                  \
    }
#define DEFINE_CELL_WALK(name) DEFINE_WALK(name, 1)
#define DEFINE_ROW_WALKS(name)                                                                     \
    DEFINE_WALK(name, 1)                                                                           \
    DEFINE_WALK(name, 2) DEFINE_WALK(name, 3) DEFINE_WALK(name, 4) DEFINE_WALK(name, 8)

#define DEFINE_GATHER_WALK(size)                                                                   \
    FLATTEN static size_t gather_walk##size(const sc_walk *all)                                    \
    {                                                                                              \
        reduction copies = {.element = (size)};                                                    \
        return (size) >= 4 && all->streams && (uintptr_t)all->values % (size) == 0                 \
                   ? walk_lanes(copies, all, size, true)                                           \
                   : walk_lanes(copies, all, size, false);                                         \
    }

/* Only the commonest reductions have walks, since each takes a while to compile. */
/* clang-format off */
DEFINE_GATHER_WALK(2) DEFINE_GATHER_WALK(4) DEFINE_GATHER_WALK(8) DEFINE_GATHER_WALK(16)
DEFINE_CELL_WALK(replace_u16) DEFINE_CELL_WALK(replace_u32) DEFINE_CELL_WALK(replace_u64)
DEFINE_CELL_WALK(add_u32) DEFINE_CELL_WALK(add_u64)
DEFINE_ROW_WALKS(add_f16) DEFINE_ROW_WALKS(add_f32) DEFINE_ROW_WALKS(add_f64)
DEFINE_ROW_WALKS(mean_f16) DEFINE_ROW_WALKS(mean_f32) DEFINE_ROW_WALKS(mean_f64)
DEFINE_ROW_WALKS(max_f16) DEFINE_ROW_WALKS(max_f32) DEFINE_ROW_WALKS(max_f64)
DEFINE_CELL_WALK(min_f16) DEFINE_CELL_WALK(min_f32) DEFINE_CELL_WALK(min_f64)
DEFINE_CELL_WALK(add_bf16) DEFINE_CELL_WALK(mean_bf16) DEFINE_CELL_WALK(max_bf16)
DEFINE_CELL_WALK(min_bf16)

#define CELL_WALK(which, name) .walk[SC_REDUCE_##which][1] = name##_walk1,
#define ROW_WALKS(which, name) .walk[SC_REDUCE_##which] = \
    {[1] = name##_walk1, name##_walk2, name##_walk3, name##_walk4, [8] = name##_walk8},
#define GATHER_WALKS .gather_walk = \
    {[2] = gather_walk2, [4] = gather_walk4, [8] = gather_walk8, [16] = gather_walk16},
/* clang-format on */

#else

#define CELL_WALK(which, name)
#define ROW_WALKS(which, name)
#define GATHER_WALKS

#endif
