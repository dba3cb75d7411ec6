#include "base/names.h"

#include "base/checked.h"

#include <string.h>

enum { LONGEST_NAME = 64, MOST_SYNONYMS = 6 };

static const char *const synonyms[][MOST_SYNONYMS] = {
    {"dim", "axis", "dimension"},
    {"reduce", "reduction"},
    {"self", "input", "data", "target", "params"},
    {"index", "indices", "idx"},
    {"src", "updates", "source", "value", "values"},
    {"out", "output", "result"},
    {"dtype", "type", "datatype"},
    {"shape", "dims", "size"},
    {"data", "values", "value"},
};

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : (unsigned char)c;
}

bool sc_names_match(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "_");
        b += strspn(b, "_");
        if (lower(*a) != lower(*b))
            return false;
        if (*a == '\0')
            return true;
    }
}

static bool in_group(const char *const *group, const char *name)
{
    for (size_t i = 0; i < MOST_SYNONYMS && group[i]; i++)
        if (sc_names_match(group[i], name))
            return true;
    return false;
}

static bool are_synonyms(const char *a, const char *b)
{
    for (size_t i = 0; i < SC_COUNT_OF(synonyms); i++)
        if (in_group(synonyms[i], a) && in_group(synonyms[i], b))
            return true;
    return false;
}

/* Levenshtein's, on the first LONGEST_NAME characters. */
static int64_t edit_distance(const char *a, const char *b)
{
    size_t b_length = strnlen(b, LONGEST_NAME);
    int64_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= LONGEST_NAME; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < LONGEST_NAME && a[i]; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            int64_t replaced = diagonal + (lower(a[i]) != lower(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = sc_min(replaced, sc_min(row[j], row[j + 1]) + 1);
        }
    }
    return row[b_length];
}

const char *sc_nearest_name(const char *given, const char *const *known, size_t count)
{
    const char *nearest = NULL;
    int64_t least = sc_max(2, (int64_t)strnlen(given, LONGEST_NAME) / 3) + 1;
    for (size_t i = 0; i < count; i++) {
        int64_t distance = sc_names_match(given, known[i]) ? 0
                           : are_synonyms(given, known[i]) ? 1
                                                           : edit_distance(given, known[i]);
        if (distance < least) {
            least = distance;
            nearest = known[i];
        }
    }
    return nearest;
}
