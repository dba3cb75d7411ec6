/* What an optimiser must know of its messages before it writes. Skipped ones do not count. */
#ifndef ENGINE_GRADIENTS_H
#define ENGINE_GRADIENTS_H

#include "engine/segments.h"

/* No cell of any message is larger in magnitude. Not finite, if one may not be. */
double sc_bound_messages(const sc_call *call);

/* Names the first weight or value, in the order of the messages, that is not finite. It is slow. */
sc_status sc_check_messages(const sc_call *call, sc_error *error);

#endif
