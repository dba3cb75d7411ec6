/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "failure.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum option_id {
    OPTION_URL,
    OPTION_TOKEN_FILE,
    OPTION_CA_FILE,
    OPTION_TIMEOUT,
    OPTION_RETRIES,
    OPTION_JSON,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_DTYPE, /* the first that only some commands take */
    OPTION_SHAPE,
    OPTION_HEADER,
    OPTION_NO_HEADER,
    OPTION_ROUND,
    OPTION_COLUMNS,
    OPTION_IDS,
    OPTION_TTL,
    OPTION_METADATA,
    OPTION_IF_ABSENT,
    OPTION_IF_MATCH,
    OPTION_IF_NONE_MATCH,
    OPTION_ROW,
    OPTION_ROWS,
    OPTION_FILL,
    OPTION_RANDOM,
    OPTION_PREFIX,
    OPTION_ONE_BY_ONE,
    OPTION_OUTPUT,
    OPTION_FORMAT,
    OPTION_FULL,
    OPTION_FORCE,
    OPTION_THRESHOLD,
    OPTION_ASCEND,
    OPTION_JUNIT,
    OPTION_SEED,
    OPTION_STRICT,
    OPTION_NONE,
    OPTION_DISCARDED,
    OPTION_COUNT,
} option_id;

#define OPTION_BIT(id) (UINT64_C(1) << (id))
#define COMMON_OPTIONS (OPTION_BIT(OPTION_DTYPE) - 1)

enum { MOST_METADATA = 64 };

/* Points into argv. */
typedef struct command_line {
    const char *values[OPTION_COUNT]; /* NULL if absent; "" for a switch that is present */
    char *metadata[MOST_METADATA];    /* the one option that may repeat */
    size_t metadata_count;
    char **words; /* all that is not an option, the command first */
    size_t word_count;
} command_line;

/* These four quit if something is wrong. */
void options_parse(int argc, char **argv, command_line *line);
void options_check(const command_line *line, const char *command, uint64_t allowed);
double option_number(const command_line *line, option_id id, bool whole); /* 0 if it is absent */
uint64_t option_whole(const char *name, const char *text);

/* Reads a row's number, which `end` must follow. */
bool option_row(const char *text, char end, uint64_t *row);

void options_describe(FILE *out, uint64_t which);

#endif
