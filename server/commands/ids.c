#include "server/commands/ids.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "base/split_mix.h"

#include <inttypes.h>

enum {
    PADDING_ROW = ST_NO_ROW - 1,
    FOUND = 1024, /* ids that one task finds */
    COPIED = 512, /* rows that one task makes */
};

/* Reading an index */

static inline uint64_t widened(sc_dtype dtype, const char *index, int64_t offset)
{
    const void *all = index;
    switch (dtype) {
    case SC_INT8:
        return (uint64_t)((const int8_t *)all)[offset];
    case SC_INT16:
        return (uint64_t)((const int16_t *)all)[offset];
    case SC_INT32:
        return (uint64_t)((const int32_t *)all)[offset];
    case SC_UINT8:
        return ((const uint8_t *)all)[offset];
    case SC_UINT16:
        return ((const uint16_t *)all)[offset];
    case SC_UINT32:
        return ((const uint32_t *)all)[offset];
    default:
        return ((const uint64_t *)all)[offset];
    }
}

static int64_t offset_of(const sc_layout *layout, int64_t position)
{
    int64_t offset = 0;
    for (int axis = layout->rank - 1; axis >= 0; position /= layout->shape[axis--])
        offset += position % layout->shape[axis] * layout->strides[axis];
    return offset;
}

/* Gives the elements as 64 bits each, in row-major order: where they lie, or else in `copy`. */
static bool widen(st_memory *memory, const sc_layout *layout, const void *index, st_buffer *copy,
                  const uint64_t **wide, wire_fault *fault)
{
    bool is_dense = sc_layout_is_dense(layout);
    int64_t count = sc_layout_elements(layout);
    *wide = index;
    if (is_dense && sc_dtypes[layout->dtype].size == sizeof(uint64_t))
        return true;
    if (!st_buffer_resize(memory, copy, sc_saturating_mul(count, sizeof(uint64_t)), fault))
        return false;
    uint64_t *out = copy->data;
    sc_dtype dtype = layout->dtype;
    for (int64_t i = 0; i < count; i++)
        out[i] = widened(dtype, index, is_dense ? i : offset_of(layout, i));
    *wide = out;
    return true;
}

bool st_index_check(st_memory *memory, const char *field, const sc_layout *layout,
                    const void *index, int64_t size, wire_fault *fault)
{
    st_buffer copy = {0};
    const uint64_t *wide;
    bool is_valid = widen(memory, layout, index, &copy, &wide, fault);
    for (int64_t i = 0, count = sc_layout_elements(layout); is_valid && i < count; i++)
        is_valid = wide[i] < (uint64_t)size ||
                   WIRE_FAIL(fault, WIRE_INVALID, field,
                             "%s[%" PRId64 "] is %" PRId64 ", but it must be in [0, %" PRId64 ")",
                             field, i, (int64_t)wide[i], size);
    st_buffer_release(memory, &copy);
    return is_valid;
}

/* Finding */

static void in_parallel(const st_ids *self, int64_t count, int64_t piece, sc_task_fn *task,
                        void *argument)
{
    sc_runtime_parallel_for(self->runtime, (size_t)sc_ceil_div(count, piece), task, argument);
}

typedef struct finding {
    const st_ids *ids;
    _Atomic int64_t missing, padded;
} finding;

static void find_some(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    finding *job = argument;
    const st_ids *self = job->ids;
    int64_t first = (int64_t)task * FOUND, count = sc_min(FOUND, self->count - first), padded = 0;
    const uint64_t *ids = self->ids + first;
    int32_t *rows = (int32_t *)self->rows.data + first;
    int64_t missing = (int64_t)st_id_map_find(&st_keyed_of(self->table)->map, ids, count, rows);
    for (int64_t i = 0; self->has_padding && i < count; i++) {
        bool is_padding = ids[i] == self->padding_id;
        missing -= is_padding & (rows[i] == ST_NO_ROW);
        padded += is_padding;
        rows[i] = is_padding ? PADDING_ROW : rows[i];
    }
    job->missing += missing;
    job->padded += padded;
}

bool st_ids_find(st_ids *self, const sc_layout *layout, const void *index, wire_fault *fault)
{
    st_memory *memory = self->table->memory;
    self->count = sc_layout_elements(layout);
    if (!widen(memory, layout, index, &self->widened, &self->ids, fault) ||
        !st_buffer_resize(memory, &self->rows, self->count * sizeof(int32_t), fault))
        return false;
    finding job = {.ids = self};
    in_parallel(self, self->count, FOUND, find_some, &job);
    self->missing = job.missing;
    self->padded = job.padded;
    return true;
}

/* Initial values */

static void write_initial(const st_tensor *table, const uint64_t *ids, int64_t count, char *out)
{
    const wire_table_settings *settings = &st_keyed_of(table)->settings;
    sc_dtype dtype = table->layout.dtype;
    int64_t size = sc_layout_row_bytes(&table->layout), element = sc_dtypes[dtype].size;
    if (settings->random.row_step)
        wire_random_rows(&settings->random, dtype, size / element, ids, count, out);
    else
        wire_repeat((wire_span){settings->element, element}, out, count * size);
}

/* Its present rows come first, so that the missing ones can be made in one go. */
static void gather_some(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    enum { AHEAD = 16, LINE = 64, MOST_PREFETCHED = 4 * LINE };
    const st_ids *self = argument;
    const char *table = self->table->buffer.data;
    char *out = self->gathered.data;
    int32_t *rows = self->rows.data;
    int64_t size = sc_layout_row_bytes(&self->table->layout), missing = 0;
    int64_t next = (int64_t)task * COPIED, first = next, end = sc_min(first + COPIED, self->count);
    for (int64_t i = first; i < end; i++) {
        int32_t later = i + AHEAD < end ? rows[i + AHEAD] : ST_NO_ROW;
        for (int64_t offset = 0; later >= 0 && offset < sc_min(size, MOST_PREFETCHED);
             offset += LINE)
            __builtin_prefetch(table + later * size + offset);
        if (rows[i] < 0)
            continue;
        memcpy(out + next * size, table + rows[i] * size, (size_t)size);
        rows[i] = (int32_t)next++;
    }
    uint64_t ids[COPIED];
    for (int64_t i = first; i < end; i++) {
        if (rows[i] != ST_NO_ROW)
            continue;
        rows[i] = (int32_t)(next + missing);
        ids[missing++] = self->ids[i];
    }
    if (missing > 0)
        write_initial(self->table, ids, missing, out + next * size);
}

bool st_ids_gather(st_ids *self, wire_fault *fault)
{
    if (self->count > INT32_MAX)
        return WIRE_FAIL(fault, WIRE_TOO_LARGE, NULL,
                         "a look-up in a keyed table takes at most %d ids", INT32_MAX);
    int64_t size = self->count * sc_layout_row_bytes(&self->table->layout);
    if (!st_buffer_resize(self->table->memory, &self->gathered, size, fault))
        return false;
    in_parallel(self, self->count, COPIED, gather_some, self);
    self->missing = 0;
    return true;
}

/* Adding */

bool st_ids_fit(const st_ids *self, wire_fault *fault)
{
    const st_keyed *keyed = st_keyed_of(self->table);
    int64_t limit = keyed->settings.keyed.max_rows;
    if (limit == 0 || self->count - self->padded <= limit)
        return true;
    st_id_map seen = {keyed->map.memory, .seed = keyed->map.seed};
    int32_t distinct = 0, rows[FOUND];
    int padding = self->padded > 0;
    bool fits = st_id_map_add(&seen, &self->padding_id, padding, rows, &distinct, fault);
    for (int64_t first = 0; fits && first < self->count; first += FOUND)
        fits =
            st_id_map_add(&seen, self->ids + first, sc_min(FOUND, self->count - first), rows,
                          &distinct, fault) &&
            (distinct - padding <= limit ||
             WIRE_FAIL(fault, WIRE_INVALID, "index",
                       "index has more distinct ids than the table's max_rows, %" PRId64, limit));
    st_id_map_release(&seen);
    return fits;
}

/* docs/tables.md fixes the draw. */
static bool is_admitted(uint64_t id, double admit, uint64_t key)
{
    return admit == 1 || (double)(sc_split_mix(key, id) >> 11) * 0x1p-53 < admit;
}

/* Adds the ids at some positions. Each new one is moved up to follow those before it. */
static bool add_some(st_ids *self, const int64_t *positions, int64_t count, wire_fault *fault)
{
    uint64_t *new_ids = self->new_ids.data, *wanted = new_ids + self->added;
    int32_t rows[FOUND], old = (int32_t)self->table->layout.shape[0];
    int32_t next = old + (int32_t)self->added;
    for (int64_t i = 0; i < count; i++)
        wanted[i] = self->ids[positions[i]];
    bool is_added =
        st_id_map_add(&st_keyed_of(self->table)->map, wanted, count, rows, &next, fault);
    for (int64_t i = 0; old + self->added < next; i++)
        if (rows[i] == old + self->added)
            new_ids[self->added++] = wanted[i];
    for (int64_t i = 0; is_added && i < count; i++)
        ((int32_t *)self->rows.data)[positions[i]] = rows[i];
    self->missing -= count;
    return is_added;
}

bool st_ids_add(st_ids *self, double admit, int64_t writes, wire_fault *fault)
{
    if (self->missing == 0)
        return true;
    const int32_t *rows = self->rows.data;
    uint64_t key = sc_split_mix(1, (uint64_t)writes);
    bool is_added = st_buffer_resize(self->table->memory, &self->new_ids,
                                     self->missing * sizeof(uint64_t), fault);
    for (int64_t i = 0; is_added && i < self->count;) {
        int64_t positions[FOUND], count = 0;
        for (; i < self->count && count < FOUND; i++)
            if (rows[i] == ST_NO_ROW && is_admitted(self->ids[i], admit, key))
                positions[count++] = i;
        is_added = add_some(self, positions, count, fault);
    }
    return is_added;
}

void st_ids_withdraw(st_ids *self)
{
    st_id_map *map = &st_keyed_of(self->table)->map;
    if (self->added == 0)
        return;
    st_id_map_set(map, ST_ALL_IDS, self->new_ids.data, (size_t)self->added, NULL);
    st_id_map_trim(map, 100);
    self->added = 0;
}

static void stage_some(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const st_ids *self = argument;
    st_tensor *table = self->table;
    int64_t first = (int64_t)task * COPIED, count = sc_min(COPIED, self->added - first);
    int64_t row = table->layout.shape[0] + first;
    const uint64_t *ids = (const uint64_t *)self->new_ids.data + first;
    memcpy((uint64_t *)st_tensor_part(table, WIRE_IDS)->buffer.data + row, ids,
           count * sizeof *ids);
    write_initial(table, ids, count,
                  st_tensor_at(table, row * sc_layout_row_bytes(&table->layout)));
}

void st_ids_stage(const st_ids *self)
{
    in_parallel(self, self->added, COPIED, stage_some, (void *)self);
}

void st_ids_release(st_ids *self)
{
    st_buffer *buffers[] = {&self->rows, &self->new_ids, &self->gathered, &self->widened};
    for (size_t i = 0; i < SC_COUNT_OF(buffers); i++)
        st_buffer_release(self->table->memory, buffers[i]);
}
