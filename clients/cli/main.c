#include "commands.h"

#include "base/checked.h"
#include "base/names.h"

#include <errno.h>

#define TAKES(name) OPTION_BIT(OPTION_##name)
#define READS_FILES (TAKES(DTYPE) | TAKES(SHAPE) | TAKES(HEADER) | TAKES(NO_HEADER) | TAKES(ROUND))
#define GIVES_TENSOR (TAKES(OUTPUT) | TAKES(FORMAT) | TAKES(FULL))

typedef struct command {
    const char *name;
    const char *usage;
    const char *summary;
    exit_status (*run)(session *s);
    size_t least;
    size_t most;
    uint64_t options;
    const char *details;
} command;

#define FIELDS_HELP                                                                                \
    "Each FIELD is one of the operator's (see scatterctl ops OP), or out, inplace or\n"            \
    "ttl. A VALUE is a file if it has a slash or an extension that get names; JSON if\n"           \
    "it is a number, true or false, or starts with {, [ or \"; and otherwise a word,\n"            \
    "such as a stored tensor's name. Quote an awkward name: self='\"7\"'. An index in a\n"         \
    "text file is int64, and any other text file has the dtype of --dtype.\n"

#define TEXT_HELP                                                                                  \
    "Text is a .csv, .tsv, .txt, .edges, .edgelist, .cites, .dat or .vec file, or any\n"           \
    "other with --format text, --columns or --ids. It has the shape [lines, columns],\n"           \
    "or [lines] for one column, unless --shape gives another. It may be UTF-8 or\n"                \
    "UTF-16, with any line ends. Fields may be quoted, and the numbers decide whether\n"           \
    "commas, semicolons, tabs, bars, :: or spaces separate them. nan and inf are\n"                \
    "numbers, and bool also takes true and false. Text cannot hold complex numbers.\n"             \
    "\n"                                                                                           \
    "These are skipped: blank lines; unnamed columns that are always empty; up to\n"               \
    "4 MiB of titles, headers and # or % lines above the first row; the size line of\n"            \
    "word vectors, which is checked; and an unnamed first column that counts rows.\n"              \
    "\n"                                                                                           \
    "These are refused by line number: a ragged line, an empty cell, a stray word, a\n"            \
    "number that the dtype cannot hold, an integer that a float dtype would change, a\n"           \
    "header that looks like a row, such as 1,x or 0,1,2 above decimals, and decimal\n"             \
    "commas or thousands separators, unless they make a valid comma-separated line.\n"             \
    "\n"                                                                                           \
    "--columns lists header names, numbers from 0, and ranges such as 2:5, which ends\n"           \
    "before 5, or 1: for all but the first. Other columns may hold any text. --ids\n"              \
    "writes these columns, or else all others, into a keyed table, whose dtype is the\n"           \
    "default. An id that repeats keeps its last row. Messages count columns from 1.\n"

#define CASES_HELP                                                                                 \
    "A file is a JSON list of cases, in UTF-8 or UTF-16, and may have // comments.\n"              \
    "\n"                                                                                           \
    "Fields of a case:\n"                                                                          \
    "  case_name, op              its name, and the operator\n"                                    \
    "  input_desc                 tensors; one without a name goes by its position\n"              \
    "  output_desc                optional: the type, shape and value to expect\n"                 \
    "  attr                       each has a name, a value, and optionally a type:\n"              \
    "                             int, float, bool, string or list_int. A plain\n"                 \
    "                             number as src goes here\n"                                       \
    "  error_threshold            [T, S], as for compare; exact without it\n"                      \
    "  expect                     success (the default) or failed\n"                               \
    "\n"                                                                                           \
    "Fields of a tensor:\n"                                                                        \
    "  name, type, shape          a value may give the shape, and a .npy the type\n"               \
    "  typical_shape              takes the place of shape\n"                                      \
    "  format                     ND, the default\n"                                               \
    "  value                      an array, one number, or the path of a .bin or .npy\n"           \
    "                             file, relative to the case file\n"                               \
    "  value_range                [low, high] for random data; both ends occur\n"                  \
    "  data_distribute            uniform (the default), or normal with three\n"                   \
    "                             standard deviations to either end of the range\n"                \
    "\n"                                                                                           \
    "Random data depends only on --seed, the case's name and the input's position.\n"              \
    "The fields st_mode, run_torch_api, compile_flag, ori_format, ori_shape, is_const\n"           \
    "and shape_range are ignored, and any other is an error.\n"                                    \
    "\n"                                                                                           \
    "Lists run in parallel, with one sub-case for each position, and a single value\n"             \
    "applies to all of them. A flat shape, value_range or error_threshold is one\n"                \
    "value, and so is any array of numbers as a tensor's value.\n"                                 \
    "\n"                                                                                           \
    "Results:\n"                                                                                   \
    "  passed                     the output matches, or the call was refused as\n"                \
    "                             invalid and the case expects that\n"                             \
    "  failed                     anything else that the daemon answered\n"                        \
    "  unchecked                  there is nothing to compare with, or the case has a\n"           \
    "                             calc_expect_func_file, which is never run\n"                     \
    "  unsupported                another format, distribution, dtype or attribute\n"              \
    "                             type, or fuzz_impl\n"                                            \
    "  error                      a file is malformed, or the daemon is out of reach\n"            \
    "\n"                                                                                           \
    "Unchecked and unsupported cases count as skipped in JUnit.\n"

static const command commands[] = {
    {"put", "NAME SOURCE", "store a tensor", command_put, 2, 2,
     READS_FILES | TAKES(TTL) | TAKES(METADATA) | TAKES(IF_ABSENT) | TAKES(IF_MATCH) | TAKES(ROW) |
         TAKES(FORMAT) | TAKES(COLUMNS) | TAKES(IDS),
     "SOURCE is a .npy or JSON file, text with --dtype, raw bytes with --dtype and\n"
     "--shape, - for standard input, or inline JSON.\n\n" TEXT_HELP "\nExamples:\n"
     "  scatterctl put weights weights.npy\n"
     "  scatterctl put edges edges.csv --dtype int64\n"
     "  scatterctl put pairs ratings.csv --dtype int64 --columns userId,movieId\n"
     "  scatterctl put words glove.txt --dtype float32 --columns 1:\n"
     "  scatterctl put ids '[3, 1, 4]' --dtype int32\n"
     "  scatterctl put x dump.bin --dtype float16 --shape 32,16\n"
     "  scatterctl put table '{\"dtype\": \"float32\", \"shape\": [1000, 64], \"fill\": 0}'\n"
     "  scatterctl put users '{\"dtype\": \"float32\", \"shape\": [0, 16], \"keyed\": {}}'\n"
     "  scatterctl put users users.csv --ids user\n"},
    {"get", "NAME [FILE]", "print a tensor, or save it", command_get, 1, 2,
     GIVES_TENSOR | TAKES(ROWS) | TAKES(IF_MATCH),
     "FILE's extension gives the format: .npy, .npz, .safetensors, .json, .csv, .tsv,\n"
     ".txt, or .bin or .raw for raw bytes. An unknown one gets .npy. Text has a line\n"
     "for each run along the last axis. Past 1,000 elements, only the first and last\n"
     "three along each axis are printed, unless you say --full.\n\nExamples:\n"
     "  scatterctl get weights --rows 100:103\n  scatterctl get weights weights.npy\n"},
    {"import", "FILE", "store all the tensors of a model or another file", command_import, 1, 1,
     TAKES(PREFIX) | TAKES(TTL) | TAKES(DTYPE) | TAKES(ROUND) | TAKES(ONE_BY_ONE),
     "FILE is safetensors, the .index.json of a model in several such files, .npz, or\n"
     "Matrix Market coordinates. Its tensors all appear at one instant or none does,\n"
     "and replace those of the same names, so the old and the new ones must fit in\n"
     "memory together. A member that cannot be a tensor is left out, with a message.\n"
     "graph.mtx gives graph.row, graph.col and graph.data, as SciPy reads them.\n"
     "--dtype is for that data, or for the void arrays of a .npz file.\n\nExamples:\n"
     "  scatterctl import model.safetensors.index.json --prefix bert.\n"
     "  scatterctl import graph.mtx --dtype float32\n"},
    {"export", "FILE", "save the tensors as one safetensors file", command_export, 1, 1,
     TAKES(PREFIX),
     "It holds those without a ttl, all as of one moment, and no writer has to wait.\n"
     "If there are none, or the export fails, FILE stays as it was.\n"
     "\nExamples:\n  scatterctl export backup.safetensors\n"},
    {"resize", "NAME ROWS", "add rows at a tensor's end, or drop them", command_resize, 2, 2,
     TAKES(FILL) | TAKES(RANDOM) | TAKES(IF_MATCH),
     "Examples:\n  scatterctl resize counts 2000 --fill 1\n"
     "  scatterctl resize table 2000 --random '{\"normal\": [0, 0.02], \"seed\": 7}'\n"},
    {"rename", "NAME TO", "give a tensor another name", command_rename, 2, 2,
     TAKES(IF_MATCH) | TAKES(IF_ABSENT) | TAKES(TTL),
     "A tensor that is called TO is replaced in the same step. The renamed one has no\n"
     "ttl, unless one is given.\n"},
    {"ls", "[PREFIX]", "list the stored tensors", command_ls, 0, 1, 0, ""},
    {"rm", "NAME...", "delete tensors", command_rm, 1, SIZE_MAX, TAKES(FORCE) | TAKES(IF_MATCH),
     ""},
    {"info", "[NAME]", "describe the daemon, or a tensor", command_info, 0, 1, 0, ""},
    {"promote", "", "make a follower a leader", command_promote, 0, 0, 0,
     "It stops following for good, and takes writes. Give the URL of that daemon alone.\n"
     "Only the promotion of a standby is sure to lose no answered write.\n"},
    {"standby", "NAME|--none", "have a leader's writes wait for that follower", command_standby, 0,
     1, TAKES(NONE) | TAKES(DISCARDED),
     "Give the leader's URL alone. NAME is the follower's --follow-as. Writes get 503\n"
     "until it is ready, so first wait for info to list it with a small lag. Dismissing\n"
     "or replacing a standby that cannot be told gives the leader a new store id, unless\n"
     "you say --discarded.\n"},
    {"ops", "[OP]", "list the operators, or describe one", command_ops, 0, 1, 0, ""},
    {"plan", "OP FIELD=VALUE...", "check a call and show its tiling, without running it",
     command_plan, 1, SIZE_MAX, READS_FILES,
     FIELDS_HELP "\nExamples:\n  scatterctl plan Scatter self=x dim=0 index=i src=s reduce=add\n"},
    {"run", "OP FIELD=VALUE...", "run an operator", command_run, 1, SIZE_MAX,
     READS_FILES | GIVES_TENSOR | TAKES(IF_MATCH) | TAKES(IF_NONE_MATCH),
     FIELDS_HELP
     "\nExamples:\n"
     "  scatterctl run Scatter self=x.npy dim=1 index=i.npy src=1 -o y.npy\n"
     "  scatterctl run ScatterNd input=table indices=i.npy updates=u.npy inplace=true\n"
     "  scatterctl run GatherNd input=table indices='{\"dtype\":\"int64\",\"data\":[[7]]}'\n"},
    {"batch", "SOURCE", "run calls, renames and deletions as one change", command_batch, 1, 1,
     READS_FILES | TAKES(OUTPUT) | TAKES(FULL),
     "SOURCE is a JSON file, - for standard input, or inline JSON. It holds the body of\n"
     "POST /v1/batch, or its list of calls alone. As for run, an operand may also be a\n"
     "file; give a stored tensor with such a name as {\"tensor\": NAME}. If any call is\n"
     "refused, nothing changes. -o rows.npy saves the results as rows.0.npy, rows.1.npy\n"
     "and so on.\n\nExamples:\n"
     "  scatterctl batch '[{\"rename\": \"next.a\", \"to\": \"a\"}, {\"delete\": \"old\"}]'\n"
     "  scatterctl batch look-ups.json -o rows.npy\n"},
    {"compare", "ACTUAL EXPECTED", "compare two tensors, exactly unless told otherwise",
     command_compare, 2, 2, READS_FILES | TAKES(THRESHOLD) | TAKES(ASCEND),
     "Each is a file, inline JSON or a stored tensor's name. A .bin or .raw file takes\n"
     "its dtype and shape from the other, unless they are given. An error is relative\n"
     "where the expected magnitude is at least 1, and absolute below.\n\n"
     "By default the bits must match, but any NaN equals any other. With a threshold,\n"
     "a NaN or an infinity against anything else is an infinite error. --ascend sets\n"
     "both T and S to 1e-3 for float16, 4e-3 for bfloat16, and 1e-4 for float32,\n"
     "float64, int32, int64 and complex. Other dtypes stay exact.\n\nExamples:\n"
     "  scatterctl compare npu_dump.bin golden.npy --ascend\n"
     "  scatterctl compare a.npy b.npy --error-threshold 1e-3,0.01\n"},
    {"test", "FILE...", "run system tests written in msopst's layout", command_test, 1, SIZE_MAX,
     TAKES(JUNIT) | TAKES(SEED) | TAKES(STRICT),
     "A case is checked against its own output value, or else against the naive\n"
     "reference of a built-in operator. With neither it is reported as unchecked.\n\n" CASES_HELP
     "\nExamples:\n"
     "  scatterctl test cases/*.json --junit results.xml\n"},
};

static void print_help(FILE *out)
{
    fputs("Usage: scatterctl [OPTION]... COMMAND [ARGUMENT]...\n"
          "Store tensors on a scatterd daemon, run its operators, and test them.\n\nCommands:\n",
          out);
    for (const command *at = commands; at < commands + SC_COUNT_OF(commands); at++)
        fprintf(out, "  %s %-*s%s\n", at->name, 26 - (int)strlen(at->name), at->usage, at->summary);
    fputs("\nOptions:\n", out);
    options_describe(out, COMMON_OPTIONS);
    fputs("\nOptions of some commands:\n", out);
    options_describe(out, ~COMMON_OPTIONS);
    fputs("\nEnvironment:\n"
          "  SCATTERD_URL               the daemon (default http://127.0.0.1:8470)\n"
          "  SCATTERD_TOKEN             its bearer token\n"
          "  SCATTERD_CA_FILE           the certificates to trust\n"
          "\nExit status:\n"
          "  0                          success\n"
          "  1                          the tensors differ, or a case failed\n"
          "  2                          the command line or a file is wrong\n"
          "  3                          the daemon refused\n"
          "  4                          no daemon answered, or the connection broke\n"
          "\nEach command has more to say: scatterctl COMMAND --help\n",
          out);
}

static void print_command_help(const command *chosen)
{
    printf("Usage: scatterctl %s [OPTION]... %s\n%c%s.\n\n%s%sOptions:\n", chosen->name,
           chosen->usage, chosen->summary[0] - 'a' + 'A', chosen->summary + 1, chosen->details,
           *chosen->details ? "\n" : "");
    options_describe(stdout, chosen->options);
    options_describe(stdout, COMMON_OPTIONS);
}

static const command *find_command(const char *name)
{
    const char *names[SC_COUNT_OF(commands)];
    for (size_t i = 0; i < SC_COUNT_OF(commands); i++)
        if (strcmp(name, names[i] = commands[i].name) == 0)
            return &commands[i];
    const char *nearest = sc_nearest_name(name, names, SC_COUNT_OF(commands));
    if (nearest)
        REFUSE("unknown command \"%s\"; did you mean \"%s\"?", name, nearest);
    REFUSE("unknown command \"%s\"; see scatterctl --help", name);
}

static exit_status run_command(session *s, const command *chosen)
{
    s->arguments = s->line.words + 1;
    s->argument_count = s->line.word_count - 1;
    options_check(&s->line, chosen->name, COMMON_OPTIONS | chosen->options);
    if (s->argument_count < chosen->least || s->argument_count > chosen->most)
        REFUSE("usage: scatterctl %s [OPTION]... %s", chosen->name, chosen->usage);
    session_open(s);
    exit_status status = chosen->run(s);
    scd_client_destroy(s->client);
    return status;
}

static exit_status dispatch(session *s)
{
    command_line *line = &s->line;
    if (line->word_count > 0 && strcmp(line->words[0], "help") == 0) {
        line->values[OPTION_HELP] = "";
        line->words++;
        line->word_count--;
    }
    bool wants_help = line->values[OPTION_HELP];
    if (line->values[OPTION_VERSION]) {
        printf("scatterctl %s\n", scd_version());
        return EXIT_FINE;
    }
    if (line->word_count == 0) {
        print_help(wants_help ? stdout : stderr);
        return wants_help ? EXIT_FINE : EXIT_BAD_INPUT;
    }
    const command *chosen = find_command(line->words[0]);
    if (!wants_help)
        return run_command(s, chosen);
    print_command_help(chosen);
    return EXIT_FINE;
}

int main(int argc, char **argv)
{
    session s = {0};
    options_parse(argc, argv, &s.line);
    exit_status status = dispatch(&s);
    if (status == EXIT_FINE && (fflush(stdout) != 0 || ferror(stdout)))
        REFUSE("standard output: %s", strerror(errno));
    return (int)status;
}
