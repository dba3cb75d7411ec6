/* Finds and names the element for which a call is refused. None of this is quick. */
#ifndef ENGINE_REFUSAL_H
#define ENGINE_REFUSAL_H

#include "engine/problem.h"

/* For a call that the check pass has refused: names the first bad element, in row-major order, of
 * the index, or else of the sources. */
sc_status sc_refuse_indices(const sc_compute *compute, const sc_problem *problem, sc_error *error);

/*
 * The same search, for the usual index, which may be good. It reads only the form's coordinates,
 * bounds and fields for a refusal. Under SC_BOUNDS_SKIP it lets negative indices pass, and no
 * others.
 */
sc_status sc_check_index(const sc_compute *compute, const sc_form *form, sc_error *error);

typedef struct sc_text {
    char bytes[SC_MAX_RANK * 22 + 1];
} sc_text;

/* "[1][2]", for an element that is counted in row-major order. */
sc_text sc_subscript_of(const sc_layout *layout, int64_t element);

/* Steps through the elements in that order, in the role of SC_INDEX. */
sc_nest sc_row_major_nest(const sc_layout *layout);

#endif
