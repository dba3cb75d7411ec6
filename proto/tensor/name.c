#include "proto/tensor/name.h"

#include "proto/text/text.h"

#include <stdio.h>

const char *const wire_part_names[WIRE_PARTS] = {
    [WIRE_WHOLE] = "",
    [WIRE_IDS] = "ids",
    [WIRE_ADAGRAD] = "adagrad",
    [WIRE_ADAGRAD_ROWS] = "adagrad_rows",
    [WIRE_ADAM_M] = "adam_m",
    [WIRE_ADAM_V] = "adam_v",
    [WIRE_ADAM_STEP] = "adam_step",
    [WIRE_LAST_WRITE] = "last_write",
    [WIRE_WRITES] = "writes",
    [WIRE_SETTINGS] = "settings",
};

static bool fits_name(char c, bool is_first)
{
    bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    return is_letter || wire_is_digit(c) || c == '_' || (!is_first && (c == '.' || c == '-'));
}

wire_part wire_part_of(const char *name)
{
    const char *colon = strchr(name, ':');
    for (wire_part part = WIRE_IDS; colon && part < WIRE_PARTS; part++)
        if (strcmp(colon + 1, wire_part_names[part]) == 0)
            return part;
    return WIRE_WHOLE;
}

bool wire_full_name_check(const char *name, const char *field, wire_fault *fault)
{
    size_t length = 0;
    while (length < WIRE_NAME_MAX && fits_name(name[length], length == 0))
        length++;
    if (length > 0 && (name[length] == '\0' || (name[length] == ':' && wire_part_of(name))))
        return true;
    return WIRE_FAIL(fault, WIRE_INVALID, field,
                     "\"%s\" is not a tensor name, which has 1 to %d letters, digits, '_', '.' and "
                     "'-', and does not start with '.' or '-'%s",
                     wire_shown(name).text, WIRE_NAME_MAX,
                     name[length] == ':' ? "; a table's parts are :ids, :adagrad, :adagrad_rows, "
                                           ":adam_m, :adam_v and :adam_step"
                                         : "");
}

bool wire_name_check(const char *name, const char *field, wire_fault *fault)
{
    return wire_full_name_check(name, field, fault) &&
           (!wire_part_of(name) ||
            WIRE_FAIL(fault, WIRE_INVALID, field,
                      "\"%s\" is a part of a table, but here only a tensor of its own will do",
                      name));
}

wire_name wire_table_name(const char *name)
{
    wire_name table;
    *(char *)mempcpy(table.text, name, strcspn(name, ":")) = '\0';
    return table;
}

wire_name wire_full_name(const char *table, wire_part part)
{
    wire_name name;
    stpcpy(stpcpy(stpcpy(name.text, table), part ? ":" : ""), wire_part_names[part]);
    return name;
}

bool wire_name_adapt(const char *prefix, const char *foreign, wire_name *name, wire_fault *fault)
{
    *name = (wire_name){""};
    snprintf(name->text, sizeof name->text, "%s", prefix);
    size_t length = strlen(name->text);
    for (const char *at = foreign; *at && length <= WIRE_NAME_MAX; at++) {
        if ((*at & 0xc0) == 0x80) /* one '_' for all the bytes of a character */
            continue;
        name->text[length] = (char)(fits_name(*at, length == 0) ? *at : '_');
        length++;
    }
    return (length > 0 && length <= WIRE_NAME_MAX) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "a name, with its prefix, must have 1 to %d characters", WIRE_NAME_MAX);
}
