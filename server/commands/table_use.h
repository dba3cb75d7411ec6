/*
 * Phase one of a call on a table: what the daemon adds to the row operators, which know only dense
 * tensors. It gives an optimiser the table's own state, counts the writes that seed the rounding of
 * 16-bit tables, and lets a keyed table stand where rows are named by an index.
 */
#ifndef SERVER_COMMANDS_TABLE_USE_H
#define SERVER_COMMANDS_TABLE_USE_H

#include "server/commands/types.h"

typedef enum st_table_action {
    ST_NO_TABLE,
    ST_LOOKS_UP,
    ST_TESTS, /* whether ids are present */
    ST_REDUCES,
    ST_STEPS,
    ST_REMOVES,
} st_table_action;

/* The table is the first input. All zero for a call that the daemon adds nothing to. */
typedef struct st_table_use {
    st_table_action action;
    size_t ids; /* the input that names the rows */
    bool is_keyed, counts_writes, rounds_randomly;
    bool has_padding;
    uint64_t padding_id;
} st_table_use;

static inline bool st_use_writes_keyed(const st_table_use *use)
{
    return use->is_keyed && use->action >= ST_REDUCES;
}

/* It has no kernel, so the daemon registers it itself. */
extern const sc_op st_remove_rows_op;

typedef struct st_prepared st_prepared;

/* Once the slots are resolved. Fills in the use, and the slots of a table's own state. */
bool st_table_use_resolve(st_prepared *prepared, const st_call *call, wire_fault *fault);

/* Once there is a plan. Refuses the attributes that make no sense for a keyed table. */
bool st_table_use_check(const st_prepared *prepared, wire_fault *fault);

/* Always returns false. */
bool st_fail_keyed(wire_fault *fault, const char *field, const char *name, const char *use);

#endif
