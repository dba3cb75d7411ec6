/* The set of tokens, from --token-file or SCATTERD_TOKEN and from --access-file. */
#ifndef SERVER_HTTP_TOKENS_H
#define SERVER_HTTP_TOKENS_H

#include "proto/text/text.h"
#include "server/commands/caller.h"
#include "server/common/options.h"

/* All zero is empty. */
typedef struct token_set {
    struct token *tokens; /* in the order of their hashes */
    size_t count;
    uint64_t seed; /* of those hashes; a secret */
} token_set;

/* Fills an empty set, or leaves it empty. No fault quotes a file, since any word may be a token. */
bool tokens_load(token_set *set, const server_options *options, wire_fault *fault);

/* Adds the lines of an access file, and overwrites `text`. Release the set also on failure. */
bool tokens_parse(token_set *set, char *text, wire_fault *fault);

void tokens_release(token_set *set);

/* NULL if it is no token. Its time does not depend on how much of a token `given` has right. */
const st_rights *tokens_find(const token_set *set, wire_span given);

#endif
