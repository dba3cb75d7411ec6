/* A prepared call: the plan from phase one, where its stored operands lie, and its inline ones. */
#ifndef SERVER_COMMANDS_PREPARED_H
#define SERVER_COMMANDS_PREPARED_H

#include "server/commands/internal.h"
#include "server/commands/result.h"

/* A slot holds one operand: the inputs in order, then the output. */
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

typedef struct st_prepared {
    st_state *state;
    const sc_op *op;
    sc_plan *plan;
    const sc_plan_info *info;
    bool creates; /* the output is a plain name, and is created if it is missing */
    bool is_plugin;
    double ttl;
    uint64_t load_cost; /* the bytes that st_prepared_load handles */

    /* The cached index. Only the run that has set `cache_busy` uses the two members after it. */
    bool caches;
    atomic_bool cache_busy;
    st_evictable cache;
    uint64_t cached_versions[SC_MAX_INPUTS];

    size_t slot_count;
    st_slot slots[];
} st_prepared;

/* The operand in a slot of a call, if it names a tensor. Else NULL. */
const wire_operand *st_call_stored(const st_call *call, size_t slot);

/* Whether a slot is in the call's write set: the output, and each further input that is written. */
static inline bool st_slot_is_written(const sc_op *op, size_t slot)
{
    return slot == op->input_count || (slot > 0 && op->inputs[slot].flags & SC_PORT_WRITTEN);
}

/*
 * `stored` has, for each slot, the layout of the tensor that it names, or NULL. A call that is
 * `immediate` runs once, with no tensor changing meanwhile and `call` still valid. NULL on failure.
 */
st_prepared *st_prepared_create(st_state *state, const st_call *call,
                                const sc_layout *const stored[ST_MAX_SLOTS], bool immediate,
                                wire_fault *fault);

/* Decodes the inline operands. */
bool st_prepared_load(st_prepared *prepared, const st_call *call, bool immediate,
                      st_result *result);

/* Accepts NULL. */
void st_prepared_destroy(st_prepared *prepared);

static inline const st_slot *st_prepared_output(const st_prepared *prepared)
{
    return &prepared->slots[prepared->slot_count - 1];
}

/* All but the id and `repeatable`. */
void st_prepared_describe(const st_prepared *prepared, st_executor_info *info);

/* Whether two slots may share bytes. */
bool st_slots_overlap(const st_slot *a, const st_slot *b);

/* Points a slot at an operand's view of a tensor, or refuses if `stored` is NULL. */
bool st_slot_resolve(st_slot *slot, const wire_operand *operand, const sc_layout *stored,
                     wire_fault *fault);

#endif
