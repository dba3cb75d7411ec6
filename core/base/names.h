/* Matching the names that people type. */
#ifndef BASE_NAMES_H
#define BASE_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* Equal but for letter case and underscores. */
bool sc_names_match(const char *a, const char *b);

/*
 * The known name that `given` most likely meant, by another framework's word for it ("axis" for
 * "dim") or by spelling. NULL if none is close.
 */
const char *sc_nearest_name(const char *given, const char *const *known, size_t count);

#endif
