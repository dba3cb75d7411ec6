#include "server/common/options.h"

#include "base/cgroup.h"
#include "base/checked.h"
#include "base/names.h"
#include "proto/json/document.h"
#include "server/common/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define MIB (UINT64_C(1) << 20)
#define NOT_GIVEN UINT64_MAX
#define YEAR_MS (UINT64_C(365) * 86400000)

typedef enum option_kind { TEXT, SWITCH, COUNT, SIZE, TIME } option_kind;
typedef enum option_group { GENERAL, FOLLOWERS, ACCESS, LIMITS } option_group;

typedef struct option {
    const char *flag;
    option_group group;
    option_kind kind;
    size_t offset;
    const char *argument;
    const char *fallback; /* NULL: none, or see derive_defaults */
    uint64_t least, most;
    const char *help;
} option;

#define AT(field) offsetof(server_options, field)

static const option table[] = {
    {"listen", GENERAL, TEXT, AT(listen), "ADDRESS", "127.0.0.1:8470", 0, 0,
     "HOST:PORT or unix:PATH; port 0 picks a free one"},
    {"workers", GENERAL, COUNT, AT(workers), "N", NULL, 1, 1024,
     "threads that compute (default: the usable CPUs)"},
    {"io-threads", GENERAL, COUNT, AT(io_threads), "N", NULL, 1, 256,
     "threads that serve sockets (default: the usable CPUs, at most 16)"},
    {"plugin-dir", GENERAL, TEXT, AT(plugin_dir), "DIR", NULL, 0, 0,
     "load the operators that its .ini files describe"},
    {"data-dir", GENERAL, TEXT, AT(data_dir), "DIR", NULL, 0, 0, "keep the tensors here"},
    {"durability", GENERAL, TEXT, AT(durability), "MODE", NULL, 0, 0,
     "what an answered write survives: sync (the default), lazy or snapshot"},
    {"snapshot-interval", GENERAL, TIME, AT(snapshot_interval_ms), "TIME", NULL, 0, YEAR_MS,
     "save changed tensors this often; 0 never does (default: 60s without a log, else 0)"},
    {"grace", GENERAL, TIME, AT(grace_ms), "TIME", "25s", 0, YEAR_MS,
     "how long accepted work may take after SIGTERM"},
    {"log-level", GENERAL, TEXT, AT(log_level), "LEVEL", "info", 0, 0,
     "error, warning, info or debug"},
    {"log-format", GENERAL, TEXT, AT(log_format), "FORMAT", "text", 0, 0, "text or json"},
    {"log-requests", GENERAL, SWITCH, AT(log_requests), "", NULL, 0, 0,
     "log a line for each request"},

    {"follow", FOLLOWERS, TEXT, AT(follow), "URL", NULL, 0, 0,
     "keep a copy of this leader's tensors, and serve reads from it"},
    {"follow-as", FOLLOWERS, TEXT, AT(follow_as), "NAME", NULL, 0, 0,
     "the name by which the leader can make this follower its standby"},
    {"follow-token-file", FOLLOWERS, TEXT, AT(follow_token_file), "FILE", NULL, 0, 0,
     "send the leader the token in this file"},
    {"follow-ca-file", FOLLOWERS, TEXT, AT(follow_ca_file), "FILE", NULL, 0, 0,
     "trust these PEM authorities for the leader, and no others"},
    {"standby", FOLLOWERS, TEXT, AT(standby), "NAME", NULL, 0, 0,
     "for a new folder: answer no write until this follower has it"},

    {"token-file", ACCESS, TEXT, AT(token_file), "FILE", NULL, 0, 0,
     "require the bearer token in this file (or set SCATTERD_TOKEN)"},
    {"access-file", ACCESS, TEXT, AT(access_file), "FILE", NULL, 0, 0,
     "further tokens, one a line: NAME TOKEN read|write [PREFIX]"},
    {"allow-anonymous", ACCESS, SWITCH, AT(allow_anonymous), "", NULL, 0, 0,
     "listen beyond loopback without a token"},
    {"allow-hosts", ACCESS, TEXT, AT(allow_hosts), "NAMES", NULL, 0, 0,
     "host names, comma-separated, that Host and Origin may carry"},
    {"tls-cert", ACCESS, TEXT, AT(tls_cert), "FILE", NULL, 0, 0,
     "serve HTTPS with this PEM certificate chain"},
    {"tls-key", ACCESS, TEXT, AT(tls_key), "FILE", NULL, 0, 0, "the certificate's PEM key"},

    {"max-memory", LIMITS, SIZE, AT(max_memory), "SIZE", NULL, MIB, INT64_MAX,
     "tensors, workspaces and bodies in flight (default: 80% of usable memory)"},
    {"max-body", LIMITS, SIZE, AT(max_body), "SIZE", "1T", 1, INT64_MAX, "one request body"},
    {"max-envelope", LIMITS, SIZE, AT(max_envelope), "SIZE", "256K", 256, 16 * MIB,
     "the JSON of one request, not counting tensor data"},
    {"max-nesting", LIMITS, COUNT, AT(max_nesting), "N", "32", 4, WIRE_DEEPEST,
     "levels of JSON nesting"},
    {"max-tensors", LIMITS, COUNT, AT(max_tensors), "N", "1000000", 1, INT64_MAX, "stored tensors"},
    {"max-executors", LIMITS, COUNT, AT(max_executors), "N", "100000", 1, INT64_MAX,
     "live executors"},
    {"max-streams", LIMITS, COUNT, AT(max_streams), "N", "10000", 1, INT64_MAX, "streams"},
    {"max-queued", LIMITS, COUNT, AT(max_queued), "N", "10000", 1, INT64_MAX,
     "calls that wait for a worker or on a stream"},
    {"max-work", LIMITS, COUNT, AT(max_work), "N", "17179869184", 1, INT64_MAX,
     "index positions times slice length in one call"},
    {"max-connections", LIMITS, COUNT, AT(max_connections), "N", "4096", 1, 1000000,
     "open connections"},
    {"idle-timeout", LIMITS, TIME, AT(idle_timeout_ms), "TIME", "60s", 1, YEAR_MS,
     "close a connection that is silent for this long"},
    {"trickle-timeout", LIMITS, TIME, AT(trickle_timeout_ms), "TIME", "30s", 1, YEAR_MS,
     "time to send the headers, and to fall behind --min-rate"},
    {"min-rate", LIMITS, SIZE, AT(min_rate), "SIZE", "1K", 1, INT64_MAX,
     "bytes a second that a body must keep up"},
    {"expiry", LIMITS, TIME, AT(expiry_ms), "TIME", "5m", 1, YEAR_MS,
     "drop an executor or stream that is idle for this long"},
    {"idempotency-ttl", LIMITS, TIME, AT(idempotency_ttl_ms), "TIME", "5m", 1, YEAR_MS,
     "remember an Idempotency-Key for this long"},
    {"idempotency-memory", LIMITS, SIZE, AT(idempotency_memory), "SIZE", NULL, 4096,
     1024 * 64 * MIB,
     "remembered answers (default: 16M plus a quarter of --max-memory, at most 1G)"},
};

static const char *const group_titles[] = {
    [GENERAL] = "Options", [FOLLOWERS] = "Followers", [ACCESS] = "Access", [LIMITS] = "Limits"};

static const struct {
    bool (*parse)(const char *text, uint64_t *value);
    const char *example;
    const char *unit;
} numbers[] = {
    [COUNT] = {quantity_parse_count, "a whole number", ""},
    [SIZE] = {quantity_parse_size, "a size such as 512M or 4G", " bytes"},
    [TIME] = {quantity_parse_duration, "a time such as 30, 250ms or 5m", " ms"},
};

static bool parse_switch(const char *text, bool *value)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < SC_COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

/* `source` is the flag or variable that gave `text`. */
static bool assign(server_options *options, const option *row, const char *source, const char *text,
                   wire_fault *fault)
{
    void *field = (char *)options + row->offset;
    if (row->kind == TEXT) {
        *(const char **)field = text;
        return true;
    }
    if (row->kind == SWITCH)
        return parse_switch(text, field) ||
               WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is \"%s\", but must be true or false",
                         source, text);
    uint64_t *number = field;
    if (!numbers[row->kind].parse(text, number))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is \"%s\", but must be %s", source, text,
                         numbers[row->kind].example);
    if (*number < row->least || *number > row->most)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is %s, but must be at %s %" PRIu64 "%s",
                         source, text, *number < row->least ? "least" : "most",
                         *number < row->least ? row->least : row->most, numbers[row->kind].unit);
    return true;
}

/* Writes "max_memory" for "max-memory", each letter through `recase`. */
static void underscore(const char *flag, int (*recase)(int), char *out)
{
    do
        *out++ = (char)(*flag == '-' ? '_' : recase(*flag));
    while (*flag++);
}

/* An empty variable counts as unset, as compose files and unit files tend to leave them. */
static const char *variable(const char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] ? *environment + length + 1 : NULL;
    return NULL;
}

static bool read_environment(server_options *options, const char *const *environment,
                             wire_fault *fault)
{
    options->token = variable(environment, "SCATTERD_TOKEN");
    for (const option *row = table; row < table + SC_COUNT_OF(table); row++) {
        char name[48] = "SCATTERD_";
        underscore(row->flag, toupper, name + strlen(name));
        const char *text = variable(environment, name);
        if (!text)
            text = row->fallback;
        if (text && !assign(options, row, name, text, fault))
            return false;
    }
    return true;
}

static const option *find_flag(const char *flag, wire_fault *fault)
{
    const char *known[SC_COUNT_OF(table)];
    for (size_t i = 0; i < SC_COUNT_OF(table); i++) {
        known[i] = table[i].flag;
        if (strncmp(flag, "--", 2) == 0 && strcmp(flag + 2, known[i]) == 0)
            return &table[i];
    }
    const char *nearest = sc_nearest_name(flag + strspn(flag, "-"), known, SC_COUNT_OF(known));
    if (nearest)
        wire_fault_set(fault, WIRE_INVALID, NULL, "unknown option %s; did you mean --%s?", flag,
                       nearest);
    else
        wire_fault_set(fault, WIRE_INVALID, NULL, "unknown option %s; see --help", flag);
    return NULL;
}

static bool read_arguments(server_options *options, const char *const *arguments, wire_fault *fault)
{
    while (*arguments) {
        const char *argument = *arguments++;
        options->help = strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
        options->version = strcmp(argument, "--version") == 0;
        if (options->help || options->version)
            return true;

        char flag[64];
        size_t length = strcspn(argument, "=");
        snprintf(flag, sizeof flag, "%.*s", (int)length, argument);
        const option *row = find_flag(flag, fault);
        if (!row)
            return false;
        const char *text = argument[length]      ? argument + length + 1
                           : row->kind == SWITCH ? "true"
                                                 : *arguments++;
        if (!text || !*text)
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s needs a value: %s %s", flag, flag,
                             row->argument);
        if (!assign(options, row, flag, text, fault))
            return false;
    }
    return true;
}

static void derive_defaults(server_options *options)
{
    if (!options->durability)
        options->durability = options->data_dir ? "sync" : "snapshot";
    if (options->snapshot_interval_ms == NOT_GIVEN)
        options->snapshot_interval_ms = strcmp(options->durability, "snapshot") == 0 ? 60000 : 0;
    if (!options->workers)
        options->workers = (uint64_t)sc_min(sc_usable_cpus(), 1024);
    if (!options->io_threads)
        options->io_threads = (uint64_t)sc_min(sc_usable_cpus(), 16);
    if (!options->max_memory)
        options->max_memory = sc_usable_memory() / 5 * 4;
    if (!options->idempotency_memory)
        options->idempotency_memory =
            (uint64_t)sc_min((int64_t)(16 * MIB + options->max_memory / 4), 1024 * MIB);
}

bool options_parse(server_options *options, const char *const *arguments,
                   const char *const *environment, wire_fault *fault)
{
    *options = (server_options){.snapshot_interval_ms = NOT_GIVEN};
    if (!read_environment(options, environment, fault) ||
        !read_arguments(options, arguments, fault))
        return false;
    derive_defaults(options);
    return true;
}

void options_print_help(FILE *out)
{
    fputs("Usage: scatterd [OPTION]...\n"
          "Stores tensors, and runs scatter and gather operators on them, behind HTTP.\n",
          out);
    for (const option *row = table; row < table + SC_COUNT_OF(table); row++) {
        if (row == table || row->group != row[-1].group)
            fprintf(out, "\n%s:\n", group_titles[row->group]);
        fprintf(out, "  --%s %-*s %s", row->flag, 24 - (int)strlen(row->flag), row->argument,
                row->help);
        if (row->fallback)
            fprintf(out, " (default: %s)", row->fallback);
        fputc('\n', out);
    }
    fputs("\n"
          "  --help                      print this and exit\n"
          "  --version                   print the version and exit\n"
          "\n"
          "A SIZE is bytes, or 64K, 512M, 4G, 1T. A TIME is seconds, or 250ms, 5m, 1h.\n"
          "Each option is also read from a variable: --max-memory from SCATTERD_MAX_MEMORY.\n",
          out);
}

bool options_limit_at(const server_options *options, size_t position, option_limit *limit)
{
    for (const option *row = table; row < table + SC_COUNT_OF(table); row++) {
        if (row->group != LIMITS || position-- > 0)
            continue;
        underscore(row->flag, tolower, limit->name);
        memcpy(&limit->value, (const char *)options + row->offset, sizeof limit->value);
        limit->milliseconds = row->kind == TIME;
        return true;
    }
    return false;
}
