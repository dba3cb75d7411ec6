#include "server/store/table.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <inttypes.h>
#include <unistd.h>

enum { LONGEST_ROW = 1 << 30 }; /* of a keyed table, so that no size in bytes overflows */

/* Any part */

sc_layout st_part_layout(const sc_layout *table, wire_part part)
{
    sc_layout layout = {SC_INT64, 1, .shape = {st_part_has_rows(part) ? table->shape[0] : 1}};
    if (part == WIRE_ADAGRAD || part == WIRE_ADAM_M || part == WIRE_ADAM_V)
        layout = *table;
    if (wire_is_optimisers_part(part) && st_part_has_rows(part))
        layout.dtype = table->dtype == SC_FLOAT64 ? SC_FLOAT64 : SC_FLOAT32;
    if (part == WIRE_SETTINGS)
        layout.dtype = SC_UINT8;
    return sc_layout_densified(&layout);
}

bool st_part_fits(const sc_layout *table, wire_part part, const sc_layout *layout,
                  wire_fault *fault)
{
    const sc_dtype_info *dtype = &sc_dtypes[table->dtype];
    bool can_step = dtype->kind == SC_KIND_FLOAT && dtype->size > 1;
    if (table->rank == 0 || (wire_is_optimisers_part(part) && !can_step))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "a tensor of %s %s cannot have the part %s",
                         dtype->name, sc_shape_text_of(table->rank, table->shape).text,
                         wire_part_names[part]);
    sc_layout wanted = st_part_layout(table, part);
    if (part == WIRE_SETTINGS)
        wanted.shape[0] = layout->shape[0];
    return (layout->dtype == wanted.dtype && sc_layout_same_shape(layout, &wanted)) ||
           WIRE_FAIL(fault, WIRE_INVALID, layout->dtype == wanted.dtype ? "shape" : "dtype",
                     "the part %s of this table must be %s %s, not %s %s", wire_part_names[part],
                     sc_dtypes[wanted.dtype].name, sc_shape_text_of(wanted.rank, wanted.shape).text,
                     sc_dtypes[layout->dtype].name,
                     sc_shape_text_of(layout->rank, layout->shape).text);
}

static st_tensor *create_zeros(st_memory *memory, sc_layout layout, wire_fault *fault)
{
    st_buffer buffer = {0};
    st_tensor *tensor = st_buffer_zeros(memory, &buffer, sc_layout_bytes(&layout), fault)
                            ? st_tensor_create(memory, &layout, &buffer, NULL, 0, fault)
                            : NULL;
    st_buffer_release(memory, &buffer);
    return tensor;
}

st_tensor *st_part_create(const st_tensor *table, wire_part part, wire_fault *fault)
{
    return create_zeros(table->memory, st_part_layout(&table->layout, part), fault);
}

/* Keyed tables */

static const wire_part keyed_parts[] = {WIRE_IDS, WIRE_LAST_WRITE, WIRE_WRITES, WIRE_SETTINGS};

static st_tensor *create_settings(const st_tensor *table, const wire_table_settings *settings,
                                  wire_fault *fault)
{
    wire_text text = {.allocator = st_memory_allocator(table->memory)};
    wire_settings_write(settings, table->layout.dtype, &text);
    sc_layout layout = {SC_UINT8, 1, {(int64_t)text.size}, {1}};
    st_tensor *tensor = !text.failed || WIRE_FAIL_MEMORY(fault, "the table's settings")
                            ? create_zeros(table->memory, layout, fault)
                            : NULL;
    if (tensor)
        memcpy(tensor->buffer.data, text.at, text.size);
    wire_text_release(&text);
    return tensor;
}

bool st_table_make_keyed(st_tensor *table, const wire_table_settings *settings, wire_fault *fault)
{
    for (const wire_part *at = keyed_parts; at < keyed_parts + SC_COUNT_OF(keyed_parts); at++) {
        st_tensor *part = *at == WIRE_SETTINGS ? create_settings(table, settings, fault)
                                               : st_part_create(table, *at, fault);
        if (!st_tensor_attach(table, *at, part, fault))
            return false;
    }
    return st_table_open(table, fault);
}

static bool check_last_writes(const st_parts *parts, int64_t rows, wire_fault *fault)
{
    const uint64_t *last = parts->of[WIRE_LAST_WRITE]->buffer.data;
    uint64_t writes = *(const uint64_t *)parts->of[WIRE_WRITES]->buffer.data;
    bool is_past = false;
    for (int64_t row = 0; row < rows; row++)
        is_past |= last[row] > writes;
    return !is_past ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "a row's last write is past the count of writes");
}

static bool build_map(st_id_map *map, const uint64_t *ids, int64_t rows, wire_fault *fault)
{
    enum { PIECE = 4096 };
    if (getentropy(&map->seed, sizeof map->seed) != 0)
        return WIRE_FAIL(fault, WIRE_BUG, NULL, "the system gives no random numbers");
    bool is_built = st_id_map_reserve(map, ids, (size_t)rows, fault);
    int32_t next = 0, found[PIECE];
    for (int64_t first = 0; is_built && first < rows; first += PIECE)
        is_built = st_id_map_add(map, ids + first, (size_t)sc_min(PIECE, rows - first), found,
                                 &next, fault);
    return is_built && (next == rows || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                                                  "its part ids has an id more than once"));
}

static bool open_keyed(st_tensor *table, wire_fault *fault)
{
    st_parts *parts = table->parts;
    for (const wire_part *at = keyed_parts; at < keyed_parts + SC_COUNT_OF(keyed_parts); at++)
        if (!parts->of[*at])
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is keyed, but lacks the part %s",
                             wire_part_names[*at]);
    int64_t row = sc_layout_row_bytes(&table->layout), rows = table->layout.shape[0];
    if (row == 0 || row > LONGEST_ROW)
        return WIRE_FAIL(fault, WIRE_INVALID, "shape",
                         "a row has %" PRId64 " bytes, but that of a keyed table has 1 to %d", row,
                         LONGEST_ROW);
    st_keyed *keyed = parts->keyed = st_memory_zeroed(table->memory, sizeof *keyed, fault);
    if (!keyed)
        return false;
    keyed->map.memory = table->memory;
    const st_buffer *text = &parts->of[WIRE_SETTINGS]->buffer;
    return wire_settings_read((wire_span){text->data ? text->data : "", text->size},
                              table->layout.dtype, st_memory_allocator(table->memory),
                              &keyed->settings, fault) &&
           check_last_writes(parts, rows, fault) &&
           build_map(&keyed->map, parts->of[WIRE_IDS]->buffer.data, rows, fault);
}

bool st_table_open(st_tensor *table, wire_fault *fault)
{
    st_parts *parts = table->parts;
    if (!parts || parts->keyed)
        return true;
    for (wire_part part = WIRE_IDS; part < WIRE_PARTS; part++)
        if (parts->of[part] && !st_part_fits(&table->layout, part, &parts->of[part]->layout, fault))
            return false;
    const st_tensor *writes = parts->of[WIRE_WRITES];
    if (writes && *(const uint64_t *)writes->buffer.data > INT64_MAX / 2)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its count of writes is out of range");
    bool is_keyed = parts->of[WIRE_IDS] || parts->of[WIRE_LAST_WRITE] || parts->of[WIRE_SETTINGS];
    return !is_keyed || open_keyed(table, fault);
}

void st_keyed_destroy(st_memory *memory, st_keyed *keyed)
{
    if (keyed)
        st_id_map_release(&keyed->map);
    st_memory_free(memory, keyed);
}
