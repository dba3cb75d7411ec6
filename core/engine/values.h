/* The values of a range of positions as evenly spaced rows, whatever their layout. */
#ifndef ENGINE_VALUES_H
#define ENGINE_VALUES_H

#include "engine/mode.h"

typedef struct sc_values {
    sc_range positions;
    sc_range cells; /* of each row */
    char *first;
    int64_t step; /* bytes from one row to the next */
} sc_values;

/* Whether the kernels can use the values where they lie. */
bool sc_values_are_direct(const sc_problem *problem);

/*
 * Takes positions off the front of `rest`. Their rows are where they lie if the values are direct,
 * and otherwise `buffer` stands in for them, which `cells` of one row must fit.
 */
sc_values sc_take_values(const sc_call *call, sc_range *rest, sc_range cells, sc_buffer *buffer);

/* These fill the stand-in from the values, and the values from it. Direct ones need neither. */
void sc_load_values(const sc_call *call, const sc_values *values);
void sc_store_values(const sc_call *call, const sc_values *values);

#endif
