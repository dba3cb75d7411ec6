#include "server/commands/table_use.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/commands/prepared.h"
#include "server/store/table.h"

#include <inttypes.h>

enum { FIRST_STATE = 3, MOST_STATES = 3 };

static const struct table_op {
    const char *name;
    st_table_action action;
    unsigned ids; /* the input that has them */
    wire_part states[MOST_STATES];
} table_ops[] = {
    {"IndexSelect", ST_LOOKS_UP, .ids = 1},
    {"SegmentReduce", ST_LOOKS_UP, .ids = 2},
    {"Contains", ST_TESTS, .ids = 1},
    {"IndexReduce", ST_REDUCES, .ids = 1},
    {"SparseSgd", ST_STEPS, .ids = 1},
    {"SparseAdagrad", ST_STEPS, .ids = 1, {WIRE_ADAGRAD}},
    {"SparseAdam", ST_STEPS, .ids = 1, {WIRE_ADAM_M, WIRE_ADAM_V, WIRE_ADAM_STEP}},
    {"RemoveRows", ST_REMOVES, .ids = 1},
    {NULL, .action = ST_NO_TABLE},
};

static const struct table_op *find_table_op(const sc_op *op)
{
    const struct table_op *row = table_ops;
    while (row->name && strcmp(row->name, op->name) != 0)
        row++;
    return row;
}

/* NULL if the call does not give it. */
static const sc_value *argument(const st_call *call, const char *name)
{
    for (const sc_arg *arg = call->args; arg < call->args + call->arg_count; arg++)
        if (strcmp(arg->name, name) == 0)
            return &arg->value;
    return NULL;
}

/* What is refused */

bool st_fail_keyed(wire_fault *fault, const char *field, const char *name, const char *use)
{
    return WIRE_FAIL(fault, WIRE_INVALID, field,
                     "\"%s\" is a keyed table, which does not go with %s. It can be the table of "
                     "IndexSelect, SegmentReduce with src_index, Contains, IndexReduce in place, "
                     "the optimisers and RemoveRows",
                     name, use);
}

/* NULL if a keyed table can stand in this slot, and otherwise what it does not go with. */
static const char *misuse_of(const st_prepared *prepared, const st_call *call,
                             const struct table_op *row, size_t slot)
{
    const sc_op *op = call->op;
    bool is_output = slot == op->input_count;
    if (is_output && call->out.name)
        return "out";
    if (!row->name || (slot > 0 && !is_output))
        return "this operand of this operator";
    if (call->inputs[0].kind == WIRE_OPERAND_VIEW)
        return "a view";
    if (row->action == ST_REDUCES && !call->inplace)
        return "IndexReduce without inplace";
    if (row->action == ST_LOOKS_UP && prepared->slots[row->ids].is_absent)
        return "SegmentReduce without src_index";
    return NULL;
}

static bool check_slots(const st_prepared *prepared, const st_call *call,
                        const struct table_op *row, wire_fault *fault)
{
    for (size_t i = 0; i < prepared->slot_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        const char *misuse = slot->is_keyed ? misuse_of(prepared, call, row, i) : NULL;
        if (misuse) {
            st_fail_keyed(fault, slot->field, slot->name, misuse);
            wire_fault inner = *fault;
            return WIRE_FAIL(fault, inner.cause, inner.field, "%s: %s: %.380s", call->op->name,
                             inner.field, inner.message);
        }
        if (slot->part && st_slot_is_written(call->op, i))
            return WIRE_FAIL(
                fault, WIRE_INVALID, slot->field,
                "%s: %s is the part \"%s\", but a call cannot write to a part by name; "
                "an optimiser that is given no state uses its table's own",
                call->op->name, slot->field, slot->name);
    }
    return true;
}

/* An optimiser's state */

/* NULL if it names none. */
static const st_slot *first_named_state(const st_prepared *prepared, const struct table_op *row)
{
    for (size_t i = 0; i < MOST_STATES && row->states[i]; i++)
        if (!prepared->slots[FIRST_STATE + i].is_absent)
            return &prepared->slots[FIRST_STATE + i];
    return NULL;
}

static void use_own_state(st_prepared *prepared, const st_call *call, const struct table_op *row)
{
    const st_slot *table = &prepared->slots[0];
    const sc_value *rowwise = argument(call, "rowwise");
    for (size_t i = 0; i < MOST_STATES && row->states[i]; i++) {
        st_slot *slot = &prepared->slots[FIRST_STATE + i];
        slot->part = rowwise && rowwise->as.boolean ? WIRE_ADAGRAD_ROWS : row->states[i];
        slot->stored = slot->layout = st_part_layout(&table->layout, slot->part);
        slot->is_own = true;
        slot->is_absent = false;
        memcpy(slot->name, wire_full_name(table->name, slot->part).text, sizeof slot->name);
    }
}

/* The use */

bool st_table_use_resolve(st_prepared *prepared, const st_call *call, wire_fault *fault)
{
    const struct table_op *row = find_table_op(call->op);
    const st_slot *table = &prepared->slots[0], *state = first_named_state(prepared, row);
    if (!check_slots(prepared, call, row, fault))
        return false;
    if (row->action == ST_REMOVES && !table->is_keyed)
        return WIRE_FAIL(fault, WIRE_INVALID, table->field,
                         "RemoveRows: table is \"%s\", but it must be a keyed table", table->name);
    if (state && table->is_keyed)
        return WIRE_FAIL(fault, WIRE_INVALID, state->field,
                         "%s: %s is given, but a keyed table keeps its own state: leave it out",
                         call->op->name, state->field);
    if (!row->name || call->inputs[0].kind != WIRE_OPERAND_NAME || table->layout.rank == 0)
        return true;
    if (!state)
        use_own_state(prepared, call, row);

    bool is_half = table->layout.dtype == SC_FLOAT16 || table->layout.dtype == SC_BFLOAT16;
    bool writes = row->action == ST_STEPS || (row->action == ST_REDUCES && call->inplace);
    const sc_value *padding = table->is_keyed ? argument(call, "padding_id") : NULL;
    if (table->is_keyed || (writes && is_half) || (row->states[0] && !state))
        prepared->table = (st_table_use){row->action,
                                         row->ids,
                                         table->is_keyed,
                                         .counts_writes = writes && (is_half || table->is_keyed),
                                         .rounds_randomly = row->action == ST_STEPS && is_half &&
                                                            !state && !argument(call, "writes"),
                                         .has_padding = padding != NULL,
                                         .padding_id = padding ? (uint64_t)padding->as.integer : 0};
    return true;
}

bool st_table_use_check(const st_prepared *prepared, wire_fault *fault)
{
    if (!prepared->table.is_keyed)
        return true;
    const char *op = prepared->op->name;
    int64_t dim = st_prepared_attribute(prepared, "dim");
    if (st_prepared_attribute(prepared, "bounds") != SC_BOUNDS_STRICT)
        return WIRE_FAIL(fault, WIRE_INVALID, "bounds",
                         "%s: bounds must be strict on a keyed table, where any 64 bits are an id; "
                         "to leave one id out, give padding_id",
                         op);
    return dim == 0 || dim == -prepared->slots[0].layout.rank ||
           WIRE_FAIL(fault, WIRE_INVALID, "dim",
                     "%s: dim is %" PRId64 ", but a keyed table has its ids along dim 0", op, dim);
}

/* RemoveRows */

enum { INDEX = 1 };
enum { IDLE };

static const sc_port remove_inputs[] = {{"table", SC_KNOWN_DTYPES, SC_PORT_WRITTEN},
                                        {"index", SC_INTEGER_DTYPES, SC_PORT_OPTIONAL}};
static const sc_attr remove_attrs[] = {{"idle", SC_VALUE_INT, SC_UNSET, NULL},
                                       {"padding_id", SC_VALUE_INT, SC_UNSET, NULL}};

static sc_status verify_removal(const sc_signature *signature, sc_error *error)
{
    const sc_value *idle = &signature->attrs[IDLE];
    bool has_index = !(signature->absent >> INDEX & 1), has_idle = idle->kind == SC_VALUE_INT;
    if (has_index == has_idle)
        return SC_FAIL(error, has_index ? SC_ERR_INVALID : SC_ERR_MISSING, "index",
                       "it needs exactly one of index and idle, but has %s",
                       has_index ? "both" : "neither");
    if (has_idle && idle->as.integer < 0)
        return SC_FAIL(error, SC_ERR_INVALID, "idle",
                       "idle is %" PRId64 ", but it must be 0 or more", idle->as.integer);
    return SC_OK;
}

static sc_status infer_table(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[0];
    return SC_OK;
}

static sc_status tile_removal(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    tiling->work = (uint64_t)sc_layout_elements(&signature->inputs[INDEX]);
    tiling->cores = 1;
    return SC_OK;
}

/* Its rows go after the kernels have run, as those of an eviction do. */
static sc_status leave_to_table(const sc_compute *compute, sc_error *error)
{
    (void)compute, (void)error;
    return SC_OK;
}

const sc_op st_remove_rows_op = {
    .abi_version = SC_OP_ABI_VERSION,
    .flags = SC_OP_DIRECT | SC_OP_INPLACE,
    .name = "RemoveRows",
    .summary = "Drops the rows of a keyed table that index names, or those that none of the last "
               "idle writes has named.",
    .inputs = remove_inputs,
    .input_count = SC_COUNT_OF(remove_inputs),
    .output = {"out", SC_KNOWN_DTYPES, 0},
    .attrs = remove_attrs,
    .attr_count = SC_COUNT_OF(remove_attrs),
    .verify = verify_removal,
    .infer_shape = infer_table,
    .tiling = tile_removal,
    .compute = leave_to_table,
};
