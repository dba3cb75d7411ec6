/* The names that start with a prefix, of which a first part may have to be a whole word. */
#ifndef SERVER_STORE_PREFIX_H
#define SERVER_STORE_PREFIX_H

#include "server/store/store.h"

typedef struct st_prefix {
    const char *text;
    /* 0, or a position in `text` at which a name must end, or go on with '.', '_' or '-'. */
    size_t word_end;
} st_prefix;

bool st_ends_word(char c); /* one of those three, the ':' before a part, or the name's NUL */
bool st_prefix_covers(st_prefix prefix, const char *name);

/* With the lock. The first name that it covers after `after`, which may be "". Or NULL. */
st_entry *st_prefix_next(st_store *store, st_prefix prefix, const char *after);

#endif
