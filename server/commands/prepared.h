/* A call after phase one: its plan, where its stored operands lie, and its inline ones. */
#ifndef STATE_PROGRAM_H
#define STATE_PROGRAM_H

#include "server/commands/calls.h"
#include "server/commands/internal.h"

/* Slots are the inputs in order, then the output. */
enum { ST_MAX_SLOTS = SC_MAX_INPUTS + 1 };

typedef struct st_slot {
    char name[WIRE_NAME_MAX + 1]; /* "" for an inline input, and for a result that is not stored */
    const char *field;
    sc_layout stored; /* what the named tensor must look like */
    sc_layout layout;
    int64_t offset; /* bytes */

    const void *bytes; /* of an inline input, in `buffer` or borrowed */
    st_buffer buffer;
} st_slot;

typedef struct st_program {
    st_state *state;
    const sc_op *op;
    sc_plan *plan;
    const sc_plan_info *info;
    bool creates; /* the output is a plain name, and is created if it is missing */
    double ttl;
    uint64_t load_cost; /* the bytes that st_program_load handles */

    /* The prepared index. Whoever sets `cache_busy` has the rest to itself. */
    bool caches;
    atomic_bool cache_busy;
    st_spare cache;
    uint64_t cached_versions[SC_MAX_INPUTS];

    size_t slot_count;
    st_slot slots[];
} st_program;

/* The operand in a slot of a call, if it names a tensor. Else NULL. */
const wire_operand *st_call_stored(const st_call *call, size_t slot);

/*
 * `stored` has, for each slot, the layout of the tensor that it names, or NULL. A program that is
 * `immediate` runs once, with no tensor changing meanwhile and `call` still valid. NULL on failure.
 */
st_program *st_program_create(st_state *state, const st_call *call,
                              const sc_layout *const stored[ST_MAX_SLOTS], bool immediate,
                              wire_fault *fault);

/* Decodes the inline operands. */
bool st_program_load(st_program *program, const st_call *call, bool immediate, st_result *result);

/* Accepts NULL. */
void st_program_destroy(st_program *program);

static inline const st_slot *st_program_output(const st_program *program)
{
    return &program->slots[program->slot_count - 1];
}

/* All but the id and `repeatable`. */
void st_program_describe(const st_program *program, st_executor_info *info);

/* Whether two slots may share bytes. */
bool st_slots_overlap(const st_slot *a, const st_slot *b);

/* Points a slot at an operand's view of a tensor, or refuses if `stored` is NULL. */
bool st_slot_resolve(st_slot *slot, const wire_operand *operand, const sc_layout *stored,
                     wire_fault *fault);

#endif
