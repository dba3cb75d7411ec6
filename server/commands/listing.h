/* The stored tensors, a page at a time. */
#ifndef SERVER_COMMANDS_LISTING_H
#define SERVER_COMMANDS_LISTING_H

#include "server/commands/result.h"

typedef struct st_page {
    st_tensor_info *tensors; /* in the byte order of their names */
    size_t count;
    bool more; /* to go on, pass the last name as `after` */
} st_page;

/* Up to `limit` tensors, which is at least 1. `prefix` and `after` may be NULL. Renews nothing. */
bool st_tensor_list(st_state *state, const st_caller *caller, const char *prefix, const char *after,
                    size_t limit, st_page *page, wire_fault *fault);

void st_page_release(st_state *state, st_page *page);

#endif
