#include "server/commands/parts.h"

#include "server/commands/condition.h"
#include "server/store/table.h"

bool st_part_check_changeable(const char *name, const char *field, wire_fault *fault)
{
    wire_part part = wire_part_of(name);
    return !part || wire_is_optimisers_part(part) ||
           WIRE_FAIL(fault, WIRE_INVALID, field,
                     "\"%s\" can only be read: of a table's parts, only an optimiser's can be "
                     "replaced or deleted",
                     name);
}

bool st_part_may_put(const st_state *state, st_tensor *table, const char *name,
                     const sc_layout *layout, st_condition condition, wire_fault *fault)
{
    wire_part part = wire_part_of(name);
    st_condition on_table = {.if_match = condition.if_match};
    st_condition on_part = {.if_none_match = condition.if_none_match};
    if (!st_part_check_changeable(name, "name", fault) ||
        !st_tensor_meets(state, table, wire_table_name(name).text, on_table, NULL, fault) ||
        !st_condition_holds(state, on_part, name, st_tensor_part(table, part), NULL, fault))
        return false;
    if (st_keyed_of(table) && !condition.if_match)
        return WIRE_FAIL(fault, WIRE_INVALID, "If-Match",
                         "\"%s\" is a part of a keyed table, whose rows may have moved: send "
                         "If-Match with the ETag that the table had when its ids were read",
                         name);
    return !layout || st_part_fits(&table->layout, part, layout, fault);
}
