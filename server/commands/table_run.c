#include "server/commands/table_run.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/commands/ids.h"
#include "server/store/victims.h"

enum { VALUES = 2 }; /* the input of IndexReduce and the optimisers that has the messages */

struct st_table_run {
    const st_prepared *prepared;
    const st_table_use *use;
    st_tensor *table;
    sc_plan *plan;  /* NULL if that of phase one will do */
    int64_t writes; /* before this one */
    st_ids ids;
    st_victims victims;
    bool is_applied;

    st_change *counter, *last_writes;
    st_change *moves[WIRE_PARTS];
};

/* NULL unless the table has this part, and that has a row for each of the table's. */
static st_tensor *rows_of(st_tensor *tensor, wire_part part)
{
    return st_part_has_rows(part) ? tensor : NULL;
}

/* What an eviction leaves: ceil(0.9 * max_rows). */
static int64_t kept_of(int64_t max_rows)
{
    return max_rows - max_rows / 10;
}

st_table_cost st_table_foresee(const st_prepared *prepared, st_tensor *table)
{
    const st_table_use *use = &prepared->table;
    const st_slot *index = &prepared->slots[use->ids];
    int64_t ids = index->is_absent ? 0 : sc_min(sc_layout_elements(&index->layout), INT32_MAX);
    if (!st_use_writes_keyed(use))
        return (st_table_cost){.ids = ids};

    int64_t rows = table->layout.shape[0], limit = st_keyed_of(table)->settings.keyed.max_rows;
    bool evicts = use->counts_writes && limit > 0 && rows + ids > limit;
    int64_t moved = index->is_absent ? rows / 2 : evicts ? rows + ids - kept_of(limit) : 0;
    uint64_t size = 0;
    for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++) {
        const st_tensor *tensor = rows_of(st_tensor_part(table, part), part);
        size += tensor ? sc_layout_row_bytes(&tensor->layout) + ST_RANGE_COST : 0;
    }
    return (st_table_cost){ids, .scanned = moved > 0 ? 2 * sizeof(uint64_t) * rows : 0,
                           .written = sc_saturating_mul(moved + ids, size)};
}

/* Beginning */

/* The kernel is told to skip, which must not excuse a bad element in its other index. */
static bool check_sources(const st_table_run *run, const void *const *inputs, wire_fault *fault)
{
    const st_prepared *prepared = run->prepared;
    size_t input = prepared->op->input_count - 2;
    const st_slot *sources = &prepared->slots[input];
    return sources->is_absent || run->ids.missing + run->ids.padded == 0 ||
           st_index_check(run->table->memory, sources->field, &sources->layout, inputs[input],
                          prepared->slots[VALUES].layout.shape[0], fault);
}

static bool begin_write(st_table_run *run, bool skips_missing, const void *const *inputs,
                        wire_fault *fault)
{
    st_ids *ids = &run->ids;
    wire_keyed limits = st_keyed_of(run->table)->settings.keyed;
    double admit = run->use->action == ST_STEPS ? limits.admit : 1;
    if (!st_ids_fit(ids, fault) ||
        (!skips_missing && !st_ids_add(ids, admit, run->writes, fault)) ||
        !check_sources(run, inputs, fault))
        return false;
    run->victims.rows += ids->added;
    return limits.max_rows == 0 || run->victims.rows <= limits.max_rows ||
           st_victims_oldest(&run->victims, kept_of(limits.max_rows), ids->rows.data, ids->count,
                             fault);
}

static bool begin_keyed(st_table_run *run, const void *const *inputs, wire_fault *fault)
{
    const st_prepared *prepared = run->prepared;
    const st_slot *index = &prepared->slots[run->use->ids];
    st_ids *ids = &run->ids;
    if (index->is_absent)
        return st_victims_idle(&run->victims,
                               run->writes - st_prepared_attribute(prepared, "idle") + 1, fault);
    if (!st_ids_find(ids, &index->layout, inputs[run->use->ids], fault))
        return false;
    bool skips_missing = st_prepared_attribute(prepared, "missing") == SC_MISSING_SKIP;
    switch (run->use->action) {
    case ST_LOOKS_UP:
        return skips_missing || ids->missing == 0 || st_ids_gather(ids, fault);
    case ST_REDUCES:
    case ST_STEPS:
        return begin_write(run, skips_missing, inputs, fault);
    case ST_REMOVES:
        return st_victims_named(&run->victims, ids->rows.data, ids->count, fault);
    default:
        return true;
    }
}

bool st_table_begin(const st_prepared *prepared, st_tensor *table, const void *const *inputs,
                    st_table_run **made, wire_fault *fault)
{
    const st_table_use *use = &prepared->table;
    st_table_run *run = *made = st_memory_zeroed(table->memory, sizeof *run, fault);
    if (!run)
        return false;
    sc_runtime *runtime = prepared->state->pools[ST_POOL_WORKERS];
    const st_tensor *counter = st_tensor_part(table, WIRE_WRITES);
    *run = (st_table_run){prepared,
                          use,
                          table,
                          .writes = counter ? *(const int64_t *)counter->buffer.data : 0,
                          .ids = {table, runtime, use->has_padding, .padding_id = use->padding_id},
                          .victims = {table, runtime, .rows = table->layout.shape[0]}};
    if (!use->is_keyed && !use->rounds_randomly)
        return true;
    if (use->is_keyed && !begin_keyed(run, inputs, fault)) {
        wire_fault inner = *fault;
        return WIRE_FAIL(fault, inner.cause, inner.field, "%s: %.400s", prepared->op->name,
                         inner.message);
    }
    st_variation variation = {run->ids.gathered.data ? run->ids.count : run->victims.rows,
                              run->ids.missing + run->ids.padded > 0, run->writes};
    return (run->plan = st_prepared_vary(prepared, variation, fault)) != NULL;
}

sc_layout st_table_outcome(const st_table_run *run)
{
    return sc_layout_with_rows(&run->table->layout, run->victims.rows - run->victims.count);
}

const sc_plan *st_table_plan(const st_table_run *run)
{
    return run->plan ? run->plan : run->prepared->plan;
}

/* Reserving */

typedef struct reserving {
    st_table_run *run;
    st_transaction *transaction;
    st_claim *claim;
    wire_fault *fault;
} reserving;

static bool implied(st_change *change)
{
    return change && (change->is_implied = true);
}

static bool make_if_missing(reserving self, wire_part part)
{
    if (st_tensor_part(self.run->table, part))
        return true;
    st_tensor *zeros = st_part_create(self.run->table, part, self.fault);
    return zeros && implied(st_transaction_put(self.transaction, self.claim, part, zeros,
                                               st_zeros_of(zeros->layout.dtype), self.fault));
}

static bool will_overwrite(reserving self, wire_part part, int64_t rows, st_change **change)
{
    int64_t size = sc_layout_row_bytes(&st_transaction_tensor(self.claim, part)->layout);
    st_extent extent = {.bytes = sc_saturating_mul(rows, size + ST_RANGE_COST), .ranges = rows};
    *change = st_transaction_overwrite(self.transaction, self.claim, part, extent, self.fault);
    return *change != NULL;
}

static bool reserve_rows(reserving self)
{
    st_table_run *run = self.run;
    const st_victims *victims = &run->victims;
    st_resizing resizing = {victims->rows - victims->count,
                            .staged_rows = run->ids.added > 0 ? victims->rows : 0};
    for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++) {
        if (!rows_of(st_transaction_tensor(self.claim, part), part))
            continue;
        if (!implied(
                st_transaction_resize(self.transaction, self.claim, part, resizing, self.fault)) ||
            (victims->holes > 0 && !will_overwrite(self, part, victims->holes, &run->moves[part])))
            return false;
    }
    /* A table that has grown to the limit must still be read, and have rows removed. */
    st_memory *memory = run->table->memory;
    if (resizing.rows > run->table->layout.shape[0] && st_memory_is_short(memory, 0))
        return WIRE_FAIL(self.fault, WIRE_NO_SPACE, NULL,
                         "out of memory: a keyed table grows only while a sixteenth of "
                         "--max-memory stays free");
    st_ids_stage(&run->ids);
    return true;
}

bool st_table_reserve(st_table_run *run, st_transaction *transaction, st_claim *claim,
                      wire_fault *fault)
{
    const st_prepared *prepared = run->prepared;
    reserving self = {run, transaction, claim, fault};
    for (size_t i = 0; i < prepared->op->input_count; i++)
        if (prepared->slots[i].is_own && !make_if_missing(self, prepared->slots[i].part))
            return false;
    if ((run->ids.added > 0 || run->victims.count > 0) && !reserve_rows(self))
        return false;
    return !run->use->counts_writes ||
           (make_if_missing(self, WIRE_WRITES) &&
            will_overwrite(self, WIRE_WRITES, 1, &run->counter) &&
            (!run->use->is_keyed ||
             will_overwrite(self, WIRE_LAST_WRITE, run->ids.count, &run->last_writes)));
}

void st_table_bind(const st_table_run *run, sc_binding *binding)
{
    if (run->use->is_keyed)
        binding->inputs[run->use->ids] = run->ids.rows.data;
    if (run->ids.gathered.data)
        binding->inputs[0] = run->ids.gathered.data;
}

/* Applying */

static void note_last_writes(const st_table_run *run)
{
    enum { AHEAD = 32 };
    const int32_t *rows = run->ids.rows.data;
    int64_t *last = run->last_writes->tensor->buffer.data, now = run->writes + 1;
    bool is_watched = st_change_is_watched(run->last_writes);
    for (int64_t i = 0, count = run->ids.count; i < count; i++) {
        if (i + AHEAD < count && rows[i + AHEAD] >= 0)
            __builtin_prefetch(&last[rows[i + AHEAD]], 1);
        if (rows[i] < 0)
            continue;
        if (is_watched && last[rows[i]] != now)
            st_change_will_write(run->last_writes, rows[i] * sizeof *last, sizeof *last);
        last[rows[i]] = now;
    }
}

void st_table_apply(st_table_run *run)
{
    st_state *state = run->prepared->state;
    run->is_applied = true;
    if (run->counter) {
        st_change_will_write(run->counter, 0, sizeof(int64_t));
        *(int64_t *)run->counter->tensor->buffer.data = run->writes + 1;
    }
    if (run->last_writes) {
        note_last_writes(run);
        state->inserted_rows += (uint64_t)run->ids.added;
        state->evicted_rows += (uint64_t)run->victims.count;
    }
    st_victims_remove(&run->victims, run->moves);
}

void st_table_end(st_table_run *run)
{
    if (!run)
        return;
    if (!run->is_applied && run->use->is_keyed)
        st_ids_withdraw(&run->ids);
    st_ids_release(&run->ids);
    st_victims_release(&run->victims);
    sc_plan_destroy(run->plan);
    st_memory_free(run->table->memory, run);
}
