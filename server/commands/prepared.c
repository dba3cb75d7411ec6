#include "server/commands/prepared.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/common/clock.h"
#include "server/store/table.h"

#include <inttypes.h>
#include <string.h>

/* Where the operands lie */

static bool is_inplace(const st_call *call)
{
    return call->inplace || call->op->inputs[0].flags & SC_PORT_WRITTEN;
}

static bool is_absent(const wire_operand *operand)
{
    return operand->kind == WIRE_OPERAND_NAME && !operand->name;
}

bool st_call_writes(const st_call *call)
{
    return is_inplace(call) || call->out.name;
}

const wire_operand *st_call_stored(const st_call *call, size_t slot)
{
    const wire_operand *operand = slot < call->op->input_count ? &call->inputs[slot]
                                  : is_inplace(call)           ? &call->inputs[0]
                                                               : &call->out;
    bool named = operand->kind == WIRE_OPERAND_NAME || operand->kind == WIRE_OPERAND_VIEW;
    return named && operand->name ? operand : NULL;
}

bool st_slots_overlap(const st_slot *a, const st_slot *b)
{
    if (!a->name[0] || strcmp(a->name, b->name) != 0)
        return false;
    return sc_max(a->offset, b->offset) <
           sc_min(a->offset + sc_layout_reach(&a->layout), b->offset + sc_layout_reach(&b->layout));
}

static void name_slot(st_slot *slot, const char *name)
{
    size_t length = strnlen(name, WIRE_FULL_NAME_MAX);
    memmove(slot->name, name, length);
    slot->name[length] = '\0';
    slot->part = wire_part_of(slot->name);
}

st_outline st_outline_of(const st_tensor *tensor)
{
    return tensor ? (st_outline){true, st_keyed_of(tensor) != NULL, tensor->layout}
                  : (st_outline){0};
}

bool st_slot_resolve(st_slot *slot, const wire_operand *operand, const st_outline *stored,
                     wire_fault *fault)
{
    if (!stored->exists)
        return st_fail_no_tensor(fault, slot->field, operand->name);
    name_slot(slot, operand->name);
    slot->stored = slot->layout = stored->layout;
    slot->is_keyed = stored->is_keyed;
    slot->offset = 0;
    return operand->kind == WIRE_OPERAND_NAME || slot->is_keyed /* which has no views */ ||
           wire_view_resolve(&operand->view, &slot->stored, slot->field, &slot->layout,
                             &slot->offset, fault);
}

static bool can_borrow(const wire_tensor *tensor, bool immediate)
{
    return immediate && tensor->source == WIRE_SOURCE_BYTES &&
           (uintptr_t)tensor->payload.at % sc_dtype_alignment(tensor->layout.dtype) == 0;
}

static bool resolve_input(st_prepared *prepared, const st_call *call, size_t position,
                          const st_outline *stored, bool immediate, wire_fault *fault)
{
    const wire_operand *operand = &call->inputs[position];
    st_slot *slot = &prepared->slots[position];
    slot->field = call->op->inputs[position].name;
    slot->is_absent = is_absent(operand);
    if (st_call_stored(call, position))
        return st_slot_resolve(slot, operand, stored, fault);

    if (call->op->inputs[position].flags & SC_PORT_WRITTEN && operand->kind != WIRE_OPERAND_NAME)
        return WIRE_FAIL(fault, WIRE_INVALID, slot->field,
                         "%s: %s is updated in place, so it must be a stored tensor, not inline",
                         call->op->name, slot->field);
    if (operand->kind == WIRE_OPERAND_SCALAR) {
        slot->layout.dtype = position > 0 ? prepared->slots[0].layout.dtype : SC_FLOAT64;
    } else if (operand->kind == WIRE_OPERAND_INLINE) {
        sc_dtype dtype = prepared->slots[operand->dtype_input].layout.dtype;
        if (!wire_operand_layout(operand, dtype, &slot->layout, fault))
            return false;
        if (!can_borrow(&operand->tensor, immediate))
            prepared->load_cost = sc_saturating_add(
                prepared->load_cost, operand->tensor.payload.size + sc_layout_reach(&slot->layout));
    } else if (!(call->op->inputs[position].flags & SC_PORT_OPTIONAL)) {
        return WIRE_FAIL(fault, WIRE_MISSING, slot->field, "%s: %s is required", call->op->name,
                         slot->field);
    }
    return true;
}

static bool resolve_output(st_prepared *prepared, const st_call *call, const st_outline *stored,
                           wire_fault *fault)
{
    st_slot *slot = &prepared->slots[call->op->input_count];
    const wire_operand *operand = st_call_stored(call, call->op->input_count);
    slot->field = is_inplace(call) ? prepared->slots[0].field : "out";
    if (is_inplace(call) && call->out.name)
        return WIRE_FAIL(fault, WIRE_INVALID, "out",
                         "%s: out cannot be given with %s, which updates %s", call->op->name,
                         call->inplace ? "inplace" : "this operator", slot->field);
    if (call->inplace && !operand)
        return WIRE_FAIL(fault, WIRE_INVALID, "inplace",
                         "%s: inplace updates %s, so that must be a stored tensor, not inline",
                         call->op->name, slot->field);
    if (!operand)
        return true;

    prepared->creates = !is_inplace(call) && operand->kind == WIRE_OPERAND_NAME;
    if (prepared->creates && !stored->exists) {
        name_slot(slot, operand->name);
        return true;
    }
    return st_slot_resolve(slot, operand, stored, fault);
}

/* Planning */

static bool is_same_view(const st_slot *a, const st_slot *b)
{
    return strcmp(a->name, b->name) == 0 && a->offset == b->offset &&
           sc_layout_equal(&a->layout, &b->layout);
}

/* Whether an input shares bytes with a written operand other than itself. */
static bool overlaps_write_set(const st_prepared *prepared, size_t input, bool inplace)
{
    size_t itself = input == 0 && inplace ? prepared->op->input_count : input;
    for (size_t i = 0; i < prepared->slot_count; i++)
        if (i != itself && st_slot_is_written(prepared->op, i) &&
            st_slots_overlap(&prepared->slots[input], &prepared->slots[i]))
            return true;
    return false;
}

/* Plug-ins are registered with the workers' runtime alone, so any other lists the built-in ones. */
bool st_op_is_plugin(const st_state *state, const sc_op *op)
{
    const sc_op *built_in;
    for (size_t i = 0; (built_in = sc_op_at(state->pools[ST_POOL_SHORT], i)); i++)
        if (built_in == op)
            return false;
    return op != &st_remove_rows_op;
}

/*
 * A result that may be spoilt needs no separate pass over the index. So where that is much of the
 * work, a gather fills spare pages in place of an existing `out`. They must not make anything run
 * short: the call is alone, it needs little else, and half of the memory stays free.
 */
static bool take_spare_pages(st_prepared *prepared)
{
    enum { INDEX = 1, OUT = 2, LEAST_SPARE = 256 << 10, MOST_PER_INDEX_BYTE = 4 };
    bool is_gather = !prepared->is_plugin && prepared->op->input_count == OUT;
    if (!is_gather || !prepared->creates || prepared->table.is_keyed || prepared->request.overlaps)
        return false;
    st_memory *memory = prepared->state->memory;
    st_memory_usage usage = st_memory_usage_of(memory);
    st_slot *slots = prepared->slots;
    uint64_t size = sc_layout_bytes(&slots[OUT].layout),
             index = sc_layout_reach(&slots[INDEX].layout);
    uint64_t wanted = sc_saturating_add(usage.used + size, prepared->load_cost);
    return size >= LEAST_SPARE && size / MOST_PER_INDEX_BYTE <= index &&
           wanted <= usage.limit / 2 &&
           st_buffer_acquire(memory, &slots[OUT].buffer, size, ST_NEED_OPTIONAL, false);
}

static void make_request(st_prepared *prepared, const st_call *call, bool output_exists,
                         st_occasion occasion)
{
    const st_slot *output = st_prepared_output(prepared);
    sc_request *request = &prepared->request;
    *request = (sc_request){
        .size = sizeof *request,
        .inplace = is_inplace(call) || (output_exists && (call->op->flags & SC_OP_INPLACE) &&
                                        is_same_view(&prepared->slots[0], output)),
    };
    if (output_exists && !request->inplace)
        request->output = &output->layout;
    for (size_t i = 0; i < call->op->input_count; i++) {
        request->inputs[i] = prepared->slots[i].is_absent ? NULL : &prepared->slots[i].layout;
        if (call->inputs[i].kind == WIRE_OPERAND_SCALAR)
            request->scalars |= 1U << i;
        if (output_exists && overlaps_write_set(prepared, i, request->inplace))
            request->overlaps |= 1U << i;
    }
    request->disposable_output =
        !output->name[0] || (output_exists ? occasion == ST_ALONE && take_spare_pages(prepared)
                                           : occasion != ST_FOR_LATER);
}

/* A keyed table and its state get so many rows. NULL on failure. */
static sc_plan *create_plan(const st_prepared *prepared, sc_request request, int64_t rows,
                            wire_fault *fault)
{
    sc_layout resized[SC_MAX_INPUTS];
    for (size_t i = 0; prepared->table.is_keyed && i < prepared->op->input_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        if (i == 0 || (slot->is_own && st_part_has_rows(slot->part))) {
            resized[i] = sc_layout_with_rows(&slot->layout, rows);
            request.inputs[i] = &resized[i];
        }
    }
    sc_plan *plan;
    sc_error error;
    sc_runtime *runtime = prepared->state->pools[ST_POOL_WORKERS];
    if (sc_plan_create(runtime, prepared->op, &request, &plan, &error) != SC_OK)
        wire_fail_with(fault, &error);
    return plan;
}

/* A keyed table is planned as if every id were new, for the checks and for the size of the work. */
static bool plan(st_prepared *prepared, const st_call *call, bool output_exists,
                 st_occasion occasion, wire_fault *fault)
{
    const st_table_use *table = &prepared->table;
    make_request(prepared, call, output_exists, occasion);
    sc_arg args[SC_MAX_ATTRS];
    sc_request request = prepared->request;
    request.allocator = prepared->allocator;
    request.args = args;
    for (const sc_arg *arg = call->args; arg < call->args + call->arg_count; arg++)
        if (!table->has_padding || strcmp(arg->name, "padding_id") != 0)
            args[request.arg_count++] = *arg;
    int64_t ids = table->is_keyed ? sc_layout_elements(&prepared->slots[table->ids].layout) : 0;
    int64_t rows = sc_min(prepared->slots[0].layout.shape[0], INT32_MAX) + sc_min(ids, INT32_MAX);

    prepared->plan = create_plan(prepared, request, sc_min(rows, INT32_MAX), fault);
    if (!prepared->plan)
        return false;
    prepared->info = sc_plan_describe(prepared->plan);
    if (!output_exists) {
        st_slot *result = &prepared->slots[call->op->input_count];
        result->stored = result->layout = prepared->info->output;
    }
    return true;
}

sc_plan *st_prepared_vary(const st_prepared *prepared, st_variation variation, wire_fault *fault)
{
    const sc_op *op = prepared->op;
    const st_table_use *table = &prepared->table;
    sc_arg args[SC_MAX_ATTRS];
    sc_request request = prepared->request;
    request.args = args;
    for (size_t i = 0; i < op->attr_count; i++) {
        sc_arg arg = {op->attrs[i].name, prepared->info->attrs[i]};
        if (variation.skips_rows && strcmp(arg.name, "bounds") == 0)
            arg.value = (sc_value)SC_INT(SC_BOUNDS_SKIP);
        if (table->rounds_randomly && strcmp(arg.name, "writes") == 0)
            arg.value = (sc_value)SC_INT(variation.writes);
        if (arg.value.kind == op->attrs[i].kind) /* or else it is SC_UNSET */
            args[request.arg_count++] = arg;
    }
    sc_layout rows = sc_layout_densified(&prepared->slots[table->ids].layout);
    rows.dtype = SC_INT32;
    if (table->is_keyed && request.inputs[table->ids])
        request.inputs[table->ids] = &rows;
    return create_plan(prepared, request, variation.rows, fault);
}

int64_t st_prepared_attribute(const st_prepared *prepared, const char *name)
{
    for (size_t i = 0; i < prepared->op->attr_count; i++)
        if (strcmp(prepared->op->attrs[i].name, name) == 0)
            return prepared->info->attrs[i].as.integer;
    return 0;
}

static bool within_work_limit(const st_prepared *prepared, wire_fault *fault)
{
    uint64_t limit = prepared->state->limits.work;
    return prepared->info->work <= limit ||
           WIRE_FAIL(fault, WIRE_TOO_LARGE, NULL,
                     "%s: the call takes %" PRIu64 " steps of work, but --max-work allows %" PRIu64,
                     prepared->op->name, prepared->info->work, limit);
}

st_prepared *st_prepared_create(st_state *state, const sc_allocator *allocator, const st_call *call,
                                const st_outline stored[ST_MAX_SLOTS], st_occasion occasion,
                                wire_fault *fault)
{
    size_t inputs = call->op->input_count;
    st_prepared *prepared = st_memory_zeroed_from(
        state->memory, allocator, sizeof *prepared + (inputs + 1) * sizeof(st_slot), fault);
    if (!prepared)
        return NULL;
    prepared->allocator = allocator;
    prepared->state = state;
    prepared->op = call->op;
    prepared->ttl = call->ttl;
    prepared->is_plugin = st_op_is_plugin(state, call->op);
    prepared->slot_count = inputs + 1;

    bool valid = true;
    for (size_t i = 0; i < inputs && valid; i++)
        valid = resolve_input(prepared, call, i, &stored[i], occasion != ST_FOR_LATER, fault);
    if (valid && resolve_output(prepared, call, &stored[inputs], fault) &&
        st_table_use_resolve(prepared, call, fault) &&
        plan(prepared, call, stored[inputs].exists, occasion, fault) &&
        st_table_use_check(prepared, fault) && within_work_limit(prepared, fault))
        return prepared;
    st_prepared_destroy(prepared);
    return NULL;
}

void st_prepared_destroy(st_prepared *prepared)
{
    if (!prepared)
        return;
    st_memory *memory = prepared->state->memory;
    if (prepared->caches) {
        st_buffer cache = st_evictable_take(memory, &prepared->cache);
        st_buffer_release(memory, &cache);
    }
    for (size_t i = 0; i < prepared->slot_count; i++)
        st_buffer_release(memory, &prepared->slots[i].buffer);
    sc_plan_destroy(prepared->plan);
    sc_release(prepared->allocator, prepared);
}

void st_prepared_describe(const st_prepared *prepared, st_executor_info *info)
{
    info->op = prepared->op;
    info->plan = *prepared->info;
    if (st_use_writes_keyed(&prepared->table))
        info->plan.output = prepared->slots[0].stored;
    info->stores = st_prepared_output(prepared)->name[0] != '\0';
}

/* Inline operands */

static bool load_slot(st_memory *memory, st_slot *slot, const wire_operand *operand, bool immediate,
                      wire_fault *fault)
{
    wire_tensor tensor = operand->tensor;
    tensor.layout = slot->layout; /* which gives a plain number or a bare array its dtype */
    if (can_borrow(&tensor, immediate)) {
        slot->bytes = tensor.payload.at;
        return true;
    }
    uint64_t size = sc_layout_reach(&slot->layout);
    char nothing;
    bool loaded = wire_tensor_is_zeros(&tensor)
                      ? st_buffer_zeros(memory, &slot->buffer, size, fault)
                      : st_buffer_resize(memory, &slot->buffer, size, fault) &&
                            wire_tensor_decode(&tensor, size ? slot->buffer.data : &nothing, fault);
    slot->bytes = slot->buffer.data;
    return loaded;
}

bool st_prepared_load(st_prepared *prepared, const st_call *call, bool immediate, st_result *result)
{
    uint64_t start = st_now();
    bool loaded = true;
    for (size_t i = 0; i < prepared->op->input_count && loaded; i++)
        if (!prepared->slots[i].name[0] && !prepared->slots[i].is_absent)
            loaded = load_slot(prepared->state->memory, &prepared->slots[i], &call->inputs[i],
                               immediate, &result->fault);
    result->timing.decode += st_now() - start;
    return loaded;
}
