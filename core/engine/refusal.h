#ifndef ENGINE_REFUSAL_H
#define ENGINE_REFUSAL_H

#include "engine/problem.h"

/*
 * For an input that the check pass has refused as an index into the input `indexed`: names its
 * first bad element in row-major order.
 */
sc_status sc_refuse_index(const sc_compute *compute, const sc_form *form, int input, int indexed,
                          sc_error *error);

/*
 * The same search, for the usual index, which may be good. It reads only the form's coordinates,
 * bounds and fields for messages. Under SC_BOUNDS_SKIP it lets negative indices pass, and no
 * others.
 */
sc_status sc_check_index(const sc_compute *compute, const sc_form *form, sc_error *error);

#endif
