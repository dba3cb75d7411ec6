/* The names of tensors, and those of their parts, which are TABLE:PART. */
#ifndef PROTO_NAME_H
#define PROTO_NAME_H

#include "proto/text/fault.h"

enum {
    WIRE_NAME_MAX = 128,
    WIRE_FULL_NAME_MAX = WIRE_NAME_MAX + sizeof ":adagrad_rows" - 1,
};

/* A tensor that belongs to another. The values are part of the data folder's format. */
typedef enum wire_part {
    WIRE_WHOLE, /* no part: the table itself */
    WIRE_IDS,
    WIRE_ADAGRAD,
    WIRE_ADAGRAD_ROWS,
    WIRE_ADAM_M,
    WIRE_ADAM_V,
    WIRE_ADAM_STEP,
    WIRE_LAST_WRITE, /* this and those after it are bookkeeping, which no description lists */
    WIRE_WRITES,
    WIRE_SETTINGS,
    WIRE_PARTS
} wire_part;

extern const char *const wire_part_names[WIRE_PARTS];

static inline bool wire_is_optimisers_part(wire_part part)
{
    return part >= WIRE_ADAGRAD && part <= WIRE_ADAM_STEP;
}

/* A tensor's name matches [A-Za-z0-9_][A-Za-z0-9_.-]{0,127}. This refuses a part's. */
bool wire_name_check(const char *name, const char *field, wire_fault *fault);

/* This takes a part's too. */
bool wire_full_name_check(const char *name, const char *field, wire_fault *fault);

typedef struct wire_name {
    char text[WIRE_FULL_NAME_MAX + 1];
} wire_name;

/* These take a name that has been checked, apart and together. */
wire_part wire_part_of(const char *name);
wire_name wire_table_name(const char *name);
wire_name wire_full_name(const char *table, wire_part part);

/* `prefix` and then `foreign`, with '_' for each character that a name cannot hold. */
bool wire_name_adapt(const char *prefix, const char *foreign, wire_name *name, wire_fault *fault);

#endif
