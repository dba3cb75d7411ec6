/* A prepared call: the plan from phase one, where its stored operands lie, and its inline ones. */
#ifndef SERVER_COMMANDS_PREPARED_H
#define SERVER_COMMANDS_PREPARED_H

#include "server/commands/internal.h"
#include "server/commands/result.h"
#include "server/commands/table_use.h"

/* A slot holds one operand: the inputs in order, then the output. */
enum { ST_MAX_SLOTS = SC_MAX_INPUTS + 1 };

typedef struct st_slot {
    char name[WIRE_FULL_NAME_MAX + 1]; /* "" for an inline input, and a result that is not stored */
    wire_part part;
    const char *field;
    bool is_absent;   /* an optional input that was left out */
    bool is_own;      /* an optimiser's state from its table, which the first step makes */
    bool is_keyed;    /* so it may have any number of rows */
    sc_layout stored; /* what the named tensor must look like */
    sc_layout layout;
    int64_t offset; /* bytes */

    const void *bytes; /* of an inline input, in `buffer` or borrowed */
    st_buffer buffer;  /* of the output: empty, or spare pages that will replace those of `out` */
} st_slot;

typedef struct st_prepared {
    st_state *state;
    const sc_allocator *allocator; /* of this and the plan */
    const sc_op *op;
    sc_request request; /* but for its attributes, which the plan has */
    sc_plan *plan;
    const sc_plan_info *info;
    st_table_use table;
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

bool st_op_is_plugin(const st_state *state, const sc_op *op);

/* Whether it asks to change a stored tensor. */
bool st_call_writes(const st_call *call);

/* The operand in a slot of a call, if it names a tensor. Else NULL. */
const wire_operand *st_call_stored(const st_call *call, size_t slot);

/* Whether a slot is in the call's write set: the output, and each further input that is written. */
static inline bool st_slot_is_written(const sc_op *op, size_t slot)
{
    return slot == op->input_count || (slot > 0 && op->inputs[slot].flags & SC_PORT_WRITTEN);
}

/* What phase one knows of a stored tensor. */
typedef struct st_outline {
    bool exists, is_keyed;
    sc_layout layout;
} st_outline;

/* With the store's lock or a claim. Accepts NULL. */
st_outline st_outline_of(const st_tensor *tensor);

/* A call that is not for later runs once, with no tensor changing meanwhile and `call` still valid.
 */
typedef enum st_occasion { ST_FOR_LATER, ST_IN_BATCH, ST_ALONE } st_occasion;

/* `stored` has, for each slot, the outline of the tensor that it names. NULL on failure. */
st_prepared *st_prepared_create(st_state *state, const sc_allocator *allocator, const st_call *call,
                                const st_outline stored[ST_MAX_SLOTS], st_occasion occasion,
                                wire_fault *fault);

/* What only phase two knows of a call on a table. */
typedef struct st_variation {
    int64_t rows;    /* of a keyed table and its state, whose ids have become int32 rows */
    bool skips_rows; /* some of those are negative */
    int64_t writes;  /* the table's count */
} st_variation;

/* The same call, planned for one run. NULL on failure. */
sc_plan *st_prepared_vary(const st_prepared *prepared, st_variation variation, wire_fault *fault);

/* An integer attribute, or 0 if the operator has none of that name. */
int64_t st_prepared_attribute(const st_prepared *prepared, const char *name);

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

/* Points a slot at an operand's view of a tensor, or refuses if there is none. */
bool st_slot_resolve(st_slot *slot, const wire_operand *operand, const st_outline *stored,
                     wire_fault *fault);

#endif
