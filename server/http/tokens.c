#include "server/http/tokens.h"

#include "proto/text/unicode.h"
#include "server/common/file.h"
#include "server/common/secret.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

enum { NAME, SECRET, MODE, PREFIX, FIELD_COUNT };

typedef struct token {
    uint64_t hash;
    char *secret;
    size_t size;
    unsigned line; /* of the access file; 0 for the token that grants everything */
    st_rights rights;
} token;

/* The set */

static int compare_hashes(const void *left, const void *right)
{
    uint64_t a = ((const token *)left)->hash;
    uint64_t b = ((const token *)right)->hash;
    return (a > b) - (a < b);
}

static bool equal_in_constant_time(const char *a, const char *b, size_t size)
{
    unsigned char difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= ((const volatile unsigned char *)a)[i] ^ (unsigned char)b[i];
    return difference == 0;
}

/* The search compares only hashes, which say nothing of a token to one who lacks the seed. */
const st_rights *tokens_find(const token_set *set, wire_span given)
{
    token wanted;
    wanted.hash = XXH3_64bits_withSeed(given.at, given.size, set->seed);
    const token *found =
        set->count ? bsearch(&wanted, set->tokens, set->count, sizeof wanted, compare_hashes)
                   : NULL;
    bool matches = found && found->size == given.size &&
                   equal_in_constant_time(found->secret, given.at, given.size);
    return matches ? &found->rights : NULL;
}

void tokens_release(token_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->tokens[i].secret);
    free(set->tokens);
    *set = (token_set){0};
}

static bool check_new(const token_set *set, const token *added, wire_fault *fault)
{
    for (const token *old = set->tokens; old < set->tokens + set->count; old++) {
        if (old->hash == added->hash && old->line == 0)
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "the token is that of --token-file or SCATTERD_TOKEN");
        if (old->hash == added->hash || old->rights.owner == added->rights.owner)
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "the %s is the same as on line %u",
                             old->hash == added->hash ? "token" : "name", old->line);
    }
    return true;
}

static bool add(token_set *set, wire_span secret, const st_rights *rights, unsigned line,
                wire_fault *fault)
{
    token added = {XXH3_64bits_withSeed(secret.at, secret.size, set->seed), .size = secret.size,
                   .line = line, .rights = *rights};
    if (!secret_check(secret, fault) || (set->count > 0 && !check_new(set, &added, fault)))
        return false;
    token *grown = realloc(set->tokens, (set->count + 1) * sizeof *grown);
    set->tokens = grown ? grown : set->tokens;
    added.secret = grown ? strndup(secret.at, secret.size) : NULL;
    if (!added.secret)
        return WIRE_FAIL_MEMORY(fault, "the tokens");
    set->tokens[set->count++] = added;
    return true;
}

/* An access file */

/* Text that was pasted or joined from several files has these where it seems to have spaces. */
static void blank_invisibles(char *text)
{
    static const char *const marks[] = {WIRE_UTF8_MARK, "\xc2\xa0", "\xe2\x80\x8b", NULL};
    for (const char *const *mark = marks; *mark; mark++)
        for (char *at = text; (at = strstr(at, *mark));)
            memset(at, ' ', strlen(*mark));
}

/* Counts up to one field too many. A # starts a comment anywhere but inside the token. */
static size_t split_fields(char *line, char *fields[FIELD_COUNT + 1])
{
    size_t count = 0;
    while (count <= FIELD_COUNT && *(line += strspn(line, " \t")) && *line != '#') {
        fields[count] = line;
        line += strcspn(line, count++ == SECRET ? " \t" : " \t#");
        bool is_last = *line == '\0' || *line == '#';
        *line = '\0';
        line += !is_last;
    }
    return count;
}

static bool read_prefix(char *text, st_rights *rights, wire_fault *fault)
{
    char *last = text + strlen(text) - 1;
    rights->whole_word = isalnum((unsigned char)*last);
    if (*last == '*')
        *last = '\0';
    if (!wire_name_check(text, NULL, fault))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the prefix must be the start of a tensor's name, with no quotes and no "
                         "wildcard but a final *; leave it out to reach all tensors");
    memcpy(rights->prefix, text, strlen(text));
    return true;
}

static bool read_rights(char *const *fields, size_t count, st_rights *rights, wire_fault *fault)
{
    if (count <= MODE || count > FIELD_COUNT)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "there are too %s words: a line is NAME TOKEN read|write [PREFIX]",
                         count <= MODE ? "few" : "many");
    size_t length = strlen(fields[NAME]);
    if (length > ST_TOKEN_NAME_MAX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the name has %zu bytes, but may have %d: a line starts with NAME TOKEN",
                         length, ST_TOKEN_NAME_MAX);
    rights->read_only = strcasecmp(fields[MODE], "read") == 0;
    if (!rights->read_only && strcasecmp(fields[MODE], "write") != 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "the third word must be read or write");
    if (count > PREFIX && !read_prefix(fields[PREFIX], rights, fault))
        return false;
    memcpy(rights->name, fields[NAME], length);
    rights->owner = XXH3_64bits(fields[NAME], length) | UINT64_C(1) << 63;
    return true;
}

static bool parse_line(token_set *set, char *line, unsigned number, wire_fault *fault)
{
    char *fields[FIELD_COUNT + 1];
    size_t count = split_fields(line, fields);
    st_rights rights = {0};
    if (count == 0 || (read_rights(fields, count, &rights, fault) &&
                       add(set, secret_trim(fields[SECRET]), &rights, number, fault)))
        return true;
    char place[32];
    snprintf(place, sizeof place, "line %u", number);
    return wire_fail_within(fault, place);
}

bool tokens_parse(token_set *set, char *text, wire_fault *fault)
{
    blank_invisibles(text);
    for (unsigned number = 1; *text; number++) {
        char *line = text;
        char *end = line + strcspn(line, "\r\n");
        size_t returns = strspn(end, "\r");
        text = end + (end[returns] == '\n' ? returns + 1 : *end != '\0');
        *end = '\0';
        if (!parse_line(set, line, number, fault))
            return false;
    }
    if (set->count > 0)
        qsort(set->tokens, set->count, sizeof *set->tokens, compare_hashes);
    return true;
}

/* Loading */

static bool add_full_token(token_set *set, const char *text, wire_fault *fault)
{
    static const st_rights everything = {.name = "(full access)"}; /* no line can have this name */
    return add(set, secret_trim(text), &everything, 0, fault);
}

static bool read_file(token_set *set, const char *path, bool is_access_file, wire_fault *fault)
{
    wire_text text = {0};
    bool done = file_read_text(path, &text, fault) &&
                ((is_access_file ? tokens_parse(set, text.at, fault)
                                 : add_full_token(set, text.at, fault)) ||
                 wire_fail_within(fault, path));
    wire_text_release(&text);
    return done;
}

static bool load_full_token(token_set *set, const server_options *options, wire_fault *fault)
{
    if (options->token_file)
        return read_file(set, options->token_file, false, fault);
    return !options->token || add_full_token(set, options->token, fault) ||
           wire_fail_within(fault, "SCATTERD_TOKEN");
}

bool tokens_load(token_set *set, const server_options *options, wire_fault *fault)
{
    if (getentropy(&set->seed, sizeof set->seed) != 0)
        return WIRE_FAIL(fault, WIRE_BUG, NULL, "the system gives no random numbers");
    if (load_full_token(set, options, fault) &&
        (!options->access_file || read_file(set, options->access_file, true, fault)))
        return true;
    tokens_release(set);
    return false;
}
