#include "server/store/prefix.h"

#include "proto/tensor/params.h"

#include <stdio.h>
#include <string.h>

bool st_ends_word(char c)
{
    return strchr("._-:", c) != NULL; /* which finds the NUL too */
}

bool st_prefix_covers(st_prefix prefix, const char *name)
{
    return strncmp(name, prefix.text, strlen(prefix.text)) == 0 &&
           (prefix.word_end == 0 || st_ends_word(name[prefix.word_end]));
}

st_entry *st_prefix_next(st_store *store, st_prefix prefix, const char *after)
{
    st_entry *entry = st_store_next(store, prefix.text, after);
    while (entry && !st_prefix_covers(prefix, entry->name)) {
        /* '~' sorts last, so one look-up passes all names that go on with the same character. */
        char past[WIRE_NAME_MAX + 2];
        snprintf(past, sizeof past, "%.*s~", (int)prefix.word_end + 1, entry->name);
        entry = st_store_next(store, prefix.text, past);
    }
    return entry;
}
