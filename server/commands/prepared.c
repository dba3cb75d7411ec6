#include "server/commands/prepared.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/memory/clock.h"
#include "server/store/store.h"

#include <inttypes.h>
#include <string.h>

/* Where the operands lie */

const wire_operand *st_call_stored(const st_call *call, size_t slot)
{
    const wire_operand *operand = slot < call->op->input_count ? &call->inputs[slot]
                                  : call->inplace              ? &call->inputs[0]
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

static bool resolve_input(st_program *program, const st_call *call, size_t position,
                          const sc_layout *stored, bool immediate, wire_fault *fault)
{
    const wire_operand *operand = &call->inputs[position];
    st_slot *slot = &program->slots[position];
    slot->field = call->op->inputs[position].name;
    if (st_call_stored(call, position))
        return st_slot_resolve(slot, operand, stored, fault);

    if (operand->kind == WIRE_OPERAND_SCALAR) {
        slot->layout.dtype = position > 0 ? program->slots[0].layout.dtype : SC_FLOAT64;
    } else if (operand->kind == WIRE_OPERAND_INLINE) {
        slot->layout = operand->tensor.layout;
        if (!can_borrow(&operand->tensor, immediate))
            program->load_cost = sc_saturating_add(
                program->load_cost, operand->tensor.payload.size + sc_layout_reach(&slot->layout));
    } else {
        return WIRE_FAIL(fault, WIRE_MISSING, slot->field, "%s: %s is required", call->op->name,
                         slot->field);
    }
    return true;
}

static bool resolve_output(st_program *program, const st_call *call, const sc_layout *stored,
                           wire_fault *fault)
{
    st_slot *slot = &program->slots[call->op->input_count];
    const wire_operand *operand = st_call_stored(call, call->op->input_count);
    slot->field = call->inplace ? program->slots[0].field : "out";
    if (call->inplace && call->out.name)
        return WIRE_FAIL(fault, WIRE_INVALID, "out",
                         "%s: out cannot be given with inplace, which updates %s", call->op->name,
                         slot->field);
    if (call->inplace && !operand)
        return WIRE_FAIL(fault, WIRE_INVALID, "inplace",
                         "%s: inplace updates %s, so that must be a stored tensor, not inline",
                         call->op->name, slot->field);
    if (!operand)
        return true;

    program->creates = !call->inplace && operand->kind == WIRE_OPERAND_NAME;
    if (program->creates && !stored) {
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

static bool plan(st_program *program, const st_call *call, bool output_exists, bool immediate,
                 wire_fault *fault)
{
    const st_slot *output = st_program_output(program);
    sc_request request = {
        .size = sizeof request,
        .args = call->args,
        .arg_count = call->arg_count,
        .inplace = call->inplace || (output_exists && (call->op->flags & SC_OP_INPLACE) &&
                                     is_same_view(&program->slots[0], output)),
        .disposable_output = !output->name[0] || (immediate && !output_exists),
    };
    if (output_exists && !request.inplace)
        request.output = &output->layout;
    for (size_t i = 0; i < call->op->input_count; i++) {
        request.inputs[i] = &program->slots[i].layout;
        if (call->inputs[i].kind == WIRE_OPERAND_SCALAR)
            request.scalars |= 1U << i;
        if (output_exists && !(i == 0 && request.inplace) &&
            st_slots_overlap(&program->slots[i], output))
            request.overlaps |= 1U << i;
    }

    sc_error error;
    if (sc_plan_create(program->state->runtime, call->op, &request, &program->plan, &error) !=
        SC_OK)
        return wire_fail_with(fault, &error);
    program->info = sc_plan_describe(program->plan);
    if (!output_exists) {
        st_slot *result = &program->slots[call->op->input_count];
        result->stored = result->layout = program->info->output;
    }
    return true;
}

static bool within_work_limit(const st_program *program, wire_fault *fault)
{
    uint64_t limit = program->state->limits.work;
    return program->info->work <= limit ||
           WIRE_FAIL(fault, WIRE_TOO_LARGE, NULL,
                     "%s: the call takes %" PRIu64 " steps of work, but --max-work allows %" PRIu64,
                     program->op->name, program->info->work, limit);
}

st_program *st_program_create(st_state *state, const st_call *call,
                              const sc_layout *const stored[ST_MAX_SLOTS], bool immediate,
                              wire_fault *fault)
{
    size_t inputs = call->op->input_count;
    st_program *program =
        st_memory_zeroed(state->memory, sizeof *program + (inputs + 1) * sizeof(st_slot), fault);
    if (!program)
        return NULL;
    program->state = state;
    program->op = call->op;
    program->ttl = call->ttl;
    program->slot_count = inputs + 1;

    bool valid = true;
    for (size_t i = 0; i < inputs && valid; i++)
        valid = resolve_input(program, call, i, stored[i], immediate, fault);
    if (valid && resolve_output(program, call, stored[inputs], fault) &&
        plan(program, call, stored[inputs] != NULL, immediate, fault) &&
        within_work_limit(program, fault))
        return program;
    st_program_destroy(program);
    return NULL;
}

void st_program_destroy(st_program *program)
{
    if (!program)
        return;
    st_memory *memory = program->state->memory;
    if (program->caches) {
        st_buffer cache = st_spare_take(memory, &program->cache);
        st_buffer_release(memory, &cache);
    }
    for (size_t i = 0; i < program->slot_count; i++)
        st_buffer_release(memory, &program->slots[i].buffer);
    sc_plan_destroy(program->plan);
    st_memory_free(memory, program);
}

void st_program_describe(const st_program *program, st_executor_info *info)
{
    info->op = program->op;
    info->plan = *program->info;
    info->stores = st_program_output(program)->name[0] != '\0';
}

/* Inline operands */

static bool load_slot(st_memory *memory, st_slot *slot, const wire_operand *operand, bool immediate,
                      wire_fault *fault)
{
    wire_tensor tensor = operand->tensor;
    tensor.layout = slot->layout; /* which gives a plain number its dtype */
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

bool st_program_load(st_program *program, const st_call *call, bool immediate, st_result *result)
{
    uint64_t start = st_now();
    bool loaded = true;
    for (size_t i = 0; i < program->op->input_count && loaded; i++)
        if (!program->slots[i].name[0])
            loaded = load_slot(program->state->memory, &program->slots[i], &call->inputs[i],
                               immediate, &result->fault);
    result->timing.decode = st_now() - start;
    return loaded;
}
