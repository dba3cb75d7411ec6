#ifndef ENGINE_REFUSAL_H
#define ENGINE_REFUSAL_H

#include "engine/problem.h"

/* For an index that the check pass has refused: names its first bad element in row-major order. */
sc_status sc_refuse_index(const sc_compute *compute, const sc_form *form, sc_error *error);

#endif
