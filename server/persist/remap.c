#include "server/persist/remap.h"

#include "base/checked.h"
#include "server/store/table.h"

enum { ID = sizeof(uint64_t) };

/* A keyed table whose ids change. */
typedef struct remapped {
    st_id_map *map;
    const st_tensor *ids;
    wire_text rows; /* as int32_t: those that are overwritten, then those that come or go */
    size_t overwritten;
    bool grows;
} remapped;

static size_t tables_of(const st_remap *self, remapped **tables)
{
    *tables = (remapped *)(void *)self->tables.at;
    return self->tables.size / sizeof **tables;
}

/* As the commit will leave it. NULL if there is no such part. */
static const sc_layout *layout_of(const st_claim *claim, wire_part part)
{
    const st_tensor *tensor = st_transaction_tensor(claim, part);
    for (const st_change *change = claim->last_change; change; change = change->earlier)
        if (change->kind == ST_CHANGE_RESIZE && change->tensor == tensor)
            return &change->layout;
    return tensor ? &tensor->layout : NULL;
}

static bool parts_agree(const st_claim *claim, wire_fault *fault)
{
    st_tensor *table = st_transaction_tensor(claim, WIRE_WHOLE);
    for (wire_part part = WIRE_IDS; part < WIRE_PARTS; part++) {
        const sc_layout *layout = layout_of(claim, part);
        bool is_for_life = part == WIRE_IDS || part == WIRE_LAST_WRITE || part == WIRE_SETTINGS ||
                           (part == WIRE_WRITES && st_keyed_of(table));
        if (is_for_life && st_transaction_tensor(claim, part) != st_tensor_part(table, part))
            return st_fail_record(fault);
        if (layout && !st_part_fits(layout_of(claim, WIRE_WHOLE), part, layout, fault))
            return false;
    }
    return true;
}

static void list_rows(wire_text *rows, uint64_t first, uint64_t end)
{
    for (uint64_t row = first; row < end; row++)
        wire_text_append(rows, &(int32_t){(int32_t)row}, sizeof(int32_t));
}

/* Lists the rows, and collects the ids that they get. */
static bool list_write(remapped *table, st_write write, uint64_t kept, wire_text *incoming)
{
    for (st_range range; st_ranges_next(&write.ranges, &range); write.data += range.size) {
        if (range.offset % ID != 0 || range.size % ID != 0 || range.offset + range.size > kept * ID)
            return false;
        list_rows(&table->rows, range.offset / ID, (range.offset + range.size) / ID);
        wire_text_append(incoming, write.data, range.size);
    }
    return true;
}

static bool list_changes(remapped *table, const st_step *step, const sc_layout *layout,
                         wire_text *incoming)
{
    if (!table->ids || !layout)
        return false;
    int64_t old = table->ids->layout.shape[0], rows = layout->shape[0], kept = sc_min(old, rows);
    st_write *writes;
    for (size_t i = 0, count = st_step_writes(step, &writes); i < count; i++)
        if (writes[i].change->tensor == table->ids && !list_write(table, writes[i], kept, incoming))
            return false;
    table->overwritten = table->rows.size / sizeof(int32_t);
    table->grows = rows > old;
    list_rows(&table->rows, kept, sc_max(old, rows));
    if (table->grows)
        wire_text_append(incoming, st_tensor_at(table->ids, old * ID), (rows - old) * ID);
    return rows <= INT32_MAX;
}

static bool prepare_keyed(st_remap *self, const st_step *step, const st_claim *claim)
{
    st_tensor *tensor = st_transaction_tensor(claim, WIRE_WHOLE);
    wire_fault *fault = step->replay->fault;
    wire_text incoming = {.allocator = st_memory_allocator(tensor->memory)};
    remapped table = {&st_keyed_of(tensor)->map, st_tensor_part(tensor, WIRE_IDS),
                      .rows = incoming};
    bool is_ready =
        (list_changes(&table, step, layout_of(claim, WIRE_IDS), &incoming) ||
         st_fail_record(fault)) &&
        ((!incoming.failed && !table.rows.failed &&
          wire_text_reserve(&self->tables, sizeof table)) ||
         WIRE_FAIL_MEMORY(fault, "a table's new ids")) &&
        st_id_map_expect(table.map, (const void *)incoming.at, incoming.size / ID, fault);
    wire_text_release(&incoming);
    if (is_ready)
        wire_text_append(&self->tables, &table, sizeof table);
    else
        wire_text_release(&table.rows);
    return is_ready;
}

bool st_remap_prepare(st_remap *self, const st_step *step)
{
    wire_fault *fault = step->replay->fault;
    for (const st_claim *claim = step->transaction->claims.first; claim; claim = claim->next) {
        st_tensor *table = claim->last_change ? st_transaction_tensor(claim, WIRE_WHOLE) : NULL;
        if (!table)
            continue;
        bool is_new = table != st_claim_tensor(claim);
        if ((is_new && !st_table_open(table, fault)) || !parts_agree(claim, fault) ||
            (st_keyed_of(table) && !prepare_keyed(self, step, claim)))
            return wire_fail_within(fault, claim->name);
    }
    return true;
}

static void change_maps(const st_remap *self, bool adds)
{
    remapped *tables;
    for (size_t i = 0, count = tables_of(self, &tables); i < count; i++) {
        const remapped *table = &tables[i];
        size_t rows =
            table->grows == adds ? table->rows.size / sizeof(int32_t) : table->overwritten;
        (adds ? st_id_map_add_rows : st_id_map_drop_rows)(table->map, table->ids->buffer.data,
                                                          (const void *)table->rows.at, rows);
        if (adds && !table->grows && table->rows.size > 0)
            st_id_map_trim(table->map, ST_LOOSE_PERCENT);
    }
}

void st_remap_drop(const st_remap *self)
{
    change_maps(self, false);
}

void st_remap_add(const st_remap *self)
{
    change_maps(self, true);
}

void st_remap_release(st_remap *self)
{
    remapped *tables;
    for (size_t i = 0, count = tables_of(self, &tables); i < count; i++)
        wire_text_release(&tables[i].rows);
    wire_text_release(&self->tables);
}
