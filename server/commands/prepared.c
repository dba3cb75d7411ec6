#include "server/commands/prepared.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/common/clock.h"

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
    size_t length = strnlen(name, WIRE_NAME_MAX);
    memmove(slot->name, name, length);
    slot->name[length] = '\0';
}

bool st_slot_resolve(st_slot *slot, const wire_operand *operand, const sc_layout *stored,
                     wire_fault *fault)
{
    if (!stored)
        return st_fail_no_tensor(fault, slot->field, operand->name);
    name_slot(slot, operand->name);
    slot->stored = slot->layout = *stored;
    slot->offset = 0;
    return operand->kind == WIRE_OPERAND_NAME ||
           wire_view_resolve(&operand->view, stored, slot->field, &slot->layout, &slot->offset,
                             fault);
}

static bool can_borrow(const wire_tensor *tensor, bool immediate)
{
    return immediate && tensor->source == WIRE_SOURCE_BYTES &&
           (uintptr_t)tensor->payload.at % sc_dtype_alignment(tensor->layout.dtype) == 0;
}

static bool resolve_input(st_prepared *prepared, const st_call *call, size_t position,
                          const sc_layout *stored, bool immediate, wire_fault *fault)
{
    const wire_operand *operand = &call->inputs[position];
    st_slot *slot = &prepared->slots[position];
    slot->field = call->op->inputs[position].name;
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

static bool resolve_output(st_prepared *prepared, const st_call *call, const sc_layout *stored,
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
    if (prepared->creates && !stored) {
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
static bool is_plugin(const st_state *state, const sc_op *op)
{
    const sc_op *built_in;
    for (size_t i = 0; (built_in = sc_op_at(state->pools[ST_POOL_SHORT], i)); i++)
        if (built_in == op)
            return false;
    return true;
}

static bool plan(st_prepared *prepared, const st_call *call, bool output_exists, bool immediate,
                 wire_fault *fault)
{
    const st_slot *output = st_prepared_output(prepared);
    sc_request request = {
        .size = sizeof request,
        .args = call->args,
        .arg_count = call->arg_count,
        .inplace = is_inplace(call) || (output_exists && (call->op->flags & SC_OP_INPLACE) &&
                                        is_same_view(&prepared->slots[0], output)),
        .disposable_output = !output->name[0] || (immediate && !output_exists),
    };
    if (output_exists && !request.inplace)
        request.output = &output->layout;
    for (size_t i = 0; i < call->op->input_count; i++) {
        request.inputs[i] = is_absent(&call->inputs[i]) ? NULL : &prepared->slots[i].layout;
        if (call->inputs[i].kind == WIRE_OPERAND_SCALAR)
            request.scalars |= 1U << i;
        if (output_exists && overlaps_write_set(prepared, i, request.inplace))
            request.overlaps |= 1U << i;
    }

    sc_error error;
    sc_runtime *runtime = prepared->state->pools[ST_POOL_WORKERS];
    if (sc_plan_create(runtime, call->op, &request, &prepared->plan, &error) != SC_OK)
        return wire_fail_with(fault, &error);
    prepared->info = sc_plan_describe(prepared->plan);
    if (!output_exists) {
        st_slot *result = &prepared->slots[call->op->input_count];
        result->stored = result->layout = prepared->info->output;
    }
    return true;
}

static bool within_work_limit(const st_prepared *prepared, wire_fault *fault)
{
    uint64_t limit = prepared->state->limits.work;
    return prepared->info->work <= limit ||
           WIRE_FAIL(fault, WIRE_TOO_LARGE, NULL,
                     "%s: the call takes %" PRIu64 " steps of work, but --max-work allows %" PRIu64,
                     prepared->op->name, prepared->info->work, limit);
}

st_prepared *st_prepared_create(st_state *state, const st_call *call,
                                const sc_layout *const stored[ST_MAX_SLOTS], bool immediate,
                                wire_fault *fault)
{
    size_t inputs = call->op->input_count;
    st_prepared *prepared =
        st_memory_zeroed(state->memory, sizeof *prepared + (inputs + 1) * sizeof(st_slot), fault);
    if (!prepared)
        return NULL;
    prepared->state = state;
    prepared->op = call->op;
    prepared->ttl = call->ttl;
    prepared->is_plugin = is_plugin(state, call->op);
    prepared->slot_count = inputs + 1;

    bool valid = true;
    for (size_t i = 0; i < inputs && valid; i++)
        valid = resolve_input(prepared, call, i, stored[i], immediate, fault);
    if (valid && resolve_output(prepared, call, stored[inputs], fault) &&
        plan(prepared, call, stored[inputs] != NULL, immediate, fault) &&
        within_work_limit(prepared, fault))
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
    st_memory_free(memory, prepared);
}

void st_prepared_describe(const st_prepared *prepared, st_executor_info *info)
{
    info->op = prepared->op;
    info->plan = *prepared->info;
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
        if (!prepared->slots[i].name[0] && !is_absent(&call->inputs[i]))
            loaded = load_slot(prepared->state->memory, &prepared->slots[i], &call->inputs[i],
                               immediate, &result->fault);
    result->timing.decode = st_now() - start;
    return loaded;
}
