#include "options.h"

#include "base/names.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    char letter;
    const char *argument;
    const char *help;
} table[OPTION_COUNT] = {
    [OPTION_URL] = {"url", 'u', "URL", "the daemon: http://, https:// or unix:PATH"},
    [OPTION_TOKEN_FILE] = {"token-file", 0, "FILE", "read the bearer token from FILE"},
    [OPTION_CA_FILE] = {"ca-file", 0, "FILE", "trust the certificates in FILE for https"},
    [OPTION_TIMEOUT] = {"timeout", 0, "SECONDS", "give up on a request after that long"},
    [OPTION_RETRIES] = {"retries", 0, "N", "try again up to N times; a call takes effect once"},
    [OPTION_JSON] = {"json", 'j', NULL, "print JSON, for programs"},
    [OPTION_QUIET] = {"quiet", 'q', NULL, "no progress bar, confirmations or passed cases"},
    [OPTION_HELP] = {"help", 'h', NULL, "show help, for a command if one is named"},
    [OPTION_VERSION] = {"version", 'V', NULL, "show the version"},
    [OPTION_DTYPE] = {"dtype", 0, "DTYPE", "the type, where the input does not say it"},
    [OPTION_SHAPE] = {"shape", 0, "N,N", "the shape of raw bytes or text"},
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
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "write the tensor to FILE; - is standard output"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT", "npy, raw, values or base64; for put, raw or text"},
    [OPTION_FULL] = {"full", 0, NULL, "print every element of a large tensor"},
    [OPTION_FORCE] = {"force", 'f', NULL, "do not mind a tensor that is not there"},
    [OPTION_THRESHOLD] = {"error-threshold", 'e', "T,S", "allow a share S of errors larger than T"},
    [OPTION_ASCEND] = {"ascend", 0, NULL, "use AscendOpTest's thresholds for the dtype"},
    [OPTION_JUNIT] = {"junit", 0, "FILE", "also write the results as JUnit XML"},
    [OPTION_SEED] = {"seed", 0, "N", "seed the random data (default 0)"},
    [OPTION_STRICT] = {"strict", 0, NULL, "fail on unchecked and unsupported cases too"},
};

enum { FIRST_LONG_CODE = 256 };

void print_plain(FILE *out, const char *text, int width)
{
    for (; *text; text++) {
        fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, out);
        width -= (*text & 0xc0) != 0x80;
    }
    fprintf(out, "%*s", width > 0 ? width : 0, "");
}

bool complain(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fputs("scatterctl: ", stderr);
    print_plain(stderr, message, 0);
    fputc('\n', stderr);
    return false;
}

static int code_of(int id)
{
    return table[id].letter ? table[id].letter : FIRST_LONG_CODE + id;
}

static bool complain_of_unknown(const char *word)
{
    const char *names[OPTION_COUNT];
    for (int id = 0; id < OPTION_COUNT; id++) {
        names[id] = table[id].name;
        if (optopt == code_of(id))
            return complain("--%s %s%s", names[id],
                            table[id].argument ? "needs " : "takes no value",
                            table[id].argument ? table[id].argument : "");
    }
    if (optopt)
        return complain("unknown option -%c; see scatterctl --help", optopt);
    char name[64];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const char *nearest = sc_nearest_name(name, names, OPTION_COUNT);
    return nearest ? complain("unknown option --%s; did you mean --%s?", name, nearest)
                   : complain("unknown option --%s; see scatterctl --help", name);
}

bool options_parse(int argc, char **argv, command_line *line)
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
            return complain_of_unknown(argv[optind - 1]);
        line->values[id] = table[id].argument ? optarg : "";
        if (id == OPTION_METADATA && line->metadata_count == MOST_METADATA)
            return complain("--metadata may be given %d times at most", MOST_METADATA);
        if (id == OPTION_METADATA)
            line->metadata[line->metadata_count++] = optarg;
    }
    line->words = argv + optind;
    line->word_count = (size_t)(argc - optind);
    return true;
}

bool options_check(const command_line *line, const char *command, uint32_t allowed)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (line->values[id] && !(allowed & OPTION_BIT(id)))
            return complain("%s does not take --%s", command, table[id].name);
    return true;
}

bool option_number(const command_line *line, option_id id, bool whole, double *number)
{
    const char *text = line->values[id];
    if (!text)
        return true;
    char *end;
    *number = strtod(text, &end);
    bool in_range = end > text && !*end && *number >= 0 && *number <= UINT32_MAX;
    return (in_range && (!whole || *number == (uint32_t)*number)) ||
           complain("--%s is \"%s\", but must be a %snumber from 0 to %u", table[id].name, text,
                    whole ? "whole " : "", UINT32_MAX);
}

void options_describe(FILE *out, uint32_t which)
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
