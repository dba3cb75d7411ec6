#include "options.h"

#include "base/names.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    char letter;
    const char *argument;
    const char *help;
} table[OPTION_COUNT] = {
    [OPTION_URL] = {"url", 'u', "URL", "http://, https:// or unix:PATH; several by commas"},
    [OPTION_TOKEN_FILE] = {"token-file", 0, "FILE", "read the bearer token from FILE"},
    [OPTION_CA_FILE] = {"ca-file", 0, "FILE", "trust the certificates in FILE for https"},
    [OPTION_TIMEOUT] = {"timeout", 0, "SECONDS", "give up on a request after that long"},
    [OPTION_RETRIES] = {"retries", 0, "N", "try N more times; 20 outlast a minute's restart"},
    [OPTION_JSON] = {"json", 'j', NULL, "print JSON, for programs"},
    [OPTION_QUIET] = {"quiet", 'q', NULL, "no progress bar, confirmations or passed cases"},
    [OPTION_HELP] = {"help", 'h', NULL, "show help, for a command if one is named"},
    [OPTION_VERSION] = {"version", 'V', NULL, "show the version"},
    [OPTION_DTYPE] = {"dtype", 0, "DTYPE", "the type, where the input does not say it"},
    [OPTION_SHAPE] = {"shape", 0, "N,N", "the shape of raw bytes or text"},
    [OPTION_HEADER] = {"header", 0, NULL, "the text's first line is a header, even of numbers"},
    [OPTION_NO_HEADER] = {"no-header", 0, NULL, "the text's first line is a row"},
    [OPTION_ROUND] = {"round", 0, NULL, "let a float dtype change an integer in text"},
    [OPTION_COLUMNS] = {"columns", 0, "LIST", "read only these: names, numbers from 0, or A:B"},
    [OPTION_IDS] = {"ids", 0, "COLUMN", "write rows into a keyed table, under these ids"},
    [OPTION_TTL] = {"ttl", 0, "SECONDS", "drop the tensor after that long unused"},
    [OPTION_METADATA] = {"metadata", 'm', "KEY=VALUE", "keep a note with the tensor; may repeat"},
    [OPTION_IF_ABSENT] = {"if-absent", 0, NULL, "refuse to replace a tensor"},
    [OPTION_IF_MATCH] = {"if-match", 0, "ETAG", "go ahead only if the tensor has this ETag"},
    [OPTION_IF_NONE_MATCH] = {"if-none-match", 0, "ETAG", "only if it has not; * if it is absent"},
    [OPTION_ROW] = {"row", 0, "A", "overwrite the tensor's rows from row A on"},
    [OPTION_ROWS] = {"rows", 0, "A:B", "only rows A to B - 1"},
    [OPTION_FILL] = {"fill", 0, "NUMBER", "what the new rows hold (default 0)"},
    [OPTION_RANDOM] = {"random", 0, "JSON", "draw the new rows from this distribution"},
    [OPTION_PREFIX] = {"prefix", 0, "PREFIX", "what the stored tensors' names start with"},
    [OPTION_ONE_BY_ONE] = {"one-by-one", 0, NULL, "store each tensor by itself, in less memory"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "write the tensor to FILE; - is standard output"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT", "npy, raw, values or base64; for put, raw or text"},
    [OPTION_FULL] = {"full", 0, NULL, "print every element of a large tensor"},
    [OPTION_FORCE] = {"force", 'f', NULL, "do not mind a tensor that is not there"},
    [OPTION_THRESHOLD] = {"error-threshold", 'e', "T,S", "allow a share S of errors larger than T"},
    [OPTION_ASCEND] = {"ascend", 0, NULL, "use AscendOpTest's thresholds for the dtype"},
    [OPTION_JUNIT] = {"junit", 0, "FILE", "also write the results as JUnit XML"},
    [OPTION_SEED] = {"seed", 0, "N", "seed the random data (default 0)"},
    [OPTION_STRICT] = {"strict", 0, NULL, "fail on unchecked and unsupported cases too"},
    [OPTION_NONE] = {"none", 0, NULL, "dismiss the standby"},
    [OPTION_DISCARDED] = {"discarded", 0, NULL, "the old standby will never be promoted"},
};

enum { FIRST_LONG_CODE = 256 };

static int code_of(int id)
{
    return table[id].letter ? table[id].letter : FIRST_LONG_CODE + id;
}

static _Noreturn void refuse_unknown(const char *word)
{
    const char *names[OPTION_COUNT];
    for (int id = 0; id < OPTION_COUNT; id++) {
        names[id] = table[id].name;
        if (optopt == code_of(id))
            REFUSE("--%s %s%s", names[id], table[id].argument ? "needs " : "takes no value",
                   table[id].argument ? table[id].argument : "");
    }
    if (optopt)
        REFUSE("unknown option -%c; see scatterctl --help", optopt);
    char name[64];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const char *nearest = sc_nearest_name(name, names, OPTION_COUNT);
    if (nearest)
        REFUSE("unknown option --%s; did you mean --%s?", name, nearest);
    REFUSE("unknown option --%s; see scatterctl --help", name);
}

void options_parse(int argc, char **argv, command_line *line)
{
    struct option longs[OPTION_COUNT + 1] = {{0}};
    char letters[2 * OPTION_COUNT + 1] = "";
    for (int id = 0, used = 0; id < OPTION_COUNT; id++) {
        longs[id] = (struct option){table[id].name, table[id].argument != NULL, NULL, code_of(id)};
        if (table[id].letter)
            letters[used++] = table[id].letter;
        if (table[id].letter && table[id].argument)
            letters[used++] = ':';
    }

    *line = (command_line){0};
    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        int id = 0;
        while (id < OPTION_COUNT && code != code_of(id))
            id++;
        if (id == OPTION_COUNT)
            refuse_unknown(argv[optind - 1]);
        line->values[id] = table[id].argument ? optarg : "";
        if (id == OPTION_METADATA && line->metadata_count == MOST_METADATA)
            REFUSE("--metadata may be given %d times at most", MOST_METADATA);
        if (id == OPTION_METADATA)
            line->metadata[line->metadata_count++] = optarg;
    }
    line->words = argv + optind;
    line->word_count = (size_t)(argc - optind);
}

void options_check(const command_line *line, const char *command, uint64_t allowed)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (line->values[id] && !(allowed & OPTION_BIT(id)))
            REFUSE("%s does not take --%s", command, table[id].name);
}

double option_number(const command_line *line, option_id id, bool whole)
{
    const char *text = line->values[id] ? line->values[id] : "0";
    char *end;
    double number = strtod(text, &end);
    bool in_range = end > text && !*end && number >= 0 && number <= UINT32_MAX;
    if (!in_range || (whole && number != (uint32_t)number))
        REFUSE("--%s is \"%s\", but must be a %snumber from 0 to %u", table[id].name, text,
               whole ? "whole " : "", UINT32_MAX);
    return number;
}

bool option_row(const char *text, char end, uint64_t *row)
{
    size_t digits = strspn(text, "0123456789");
    *row = strtoull(text, NULL, 10);
    return digits > 0 && text[digits] == end && *row <= INT64_MAX;
}

uint64_t option_whole(const char *name, const char *text)
{
    uint64_t row;
    if (!option_row(text, '\0', &row))
        REFUSE("%s is \"%s\", but must be a whole number, 0 or more", name, text);
    return row;
}

void options_describe(FILE *out, uint64_t which)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!(which & OPTION_BIT(id)))
            continue;
        int width =
            table[id].letter ? fprintf(out, "  -%c, ", table[id].letter) : fprintf(out, "%6s", "");
        width += fprintf(out, "--%s", table[id].name);
        if (table[id].argument)
            width += fprintf(out, "=%s", table[id].argument);
        fprintf(out, "%*s%s\n", 29 - width, "", table[id].help);
    }
}
