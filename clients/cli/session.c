#include "session.h"

#include "cli/tensors/pretty.h"

#include "base/dtype.h"
#include "base/layout.h"

#include <assert.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 30, WORTH_A_BAR = 1 << 20 };

static const double BAR_DELAY = 0.25;
static const double BAR_INTERVAL = 0.1;

phrase layout_phrase(const sc_layout *layout)
{
    phrase out;
    snprintf(out.text, sizeof out.text, "%s %.180s", sc_dtypes[layout->dtype].name,
             sc_shape_text_of(layout->rank, layout->shape).text);
    return out;
}

phrase size_phrase(uint64_t bytes)
{
    phrase out;
    int unit = 0;
    while (unit < 5 && bytes >> 10 * (unit + 2))
        unit++;
    double size = (double)bytes / (double)(UINT64_C(1024) << 10 * unit);
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%.1f %ciB", size, "KMGTPE"[unit]);
    return out;
}

scd_operand operand_of(const host_tensor *tensor)
{
    return scd_host(tensor->layout.dtype, tensor->layout.rank, tensor->layout.shape, tensor->data);
}

json_t *json_of(const scd_tensor_info *tensor)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->layout.rank; axis++)
        json_array_append_new(shape, json_integer(tensor->layout.shape[axis]));
    json_t *metadata = tensor->metadata_count ? json_object() : NULL;
    for (size_t i = 0; i < tensor->metadata_count; i++)
        json_object_set_new(metadata, tensor->metadata[i].key,
                            json_string(tensor->metadata[i].value));
    json_t *parts = tensor->parts[0] ? json_array() : NULL;
    for (const char *const *part = tensor->parts; *part; part++)
        json_array_append_new(parts, json_string(*part));
    json_t *keyed = NULL;
    if (tensor->is_keyed)
        keyed = json_pack("{s:o*, s:o*}", "max_rows",
                          tensor->max_rows ? json_integer((json_int_t)tensor->max_rows) : NULL,
                          "admit", tensor->admit < 1 ? json_real(tensor->admit) : NULL);
    return json_pack("{s:s, s:s, s:o, s:I, s:s, s:o*, s:o*, s:o*}", "name", tensor->name, "dtype",
                     sc_dtypes[tensor->layout.dtype].name, "shape", shape, "bytes",
                     (json_int_t)tensor->bytes, "etag", tensor->etag, "metadata", metadata, "keyed",
                     keyed, "parts", parts);
}

/* The progress bar */

double seconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool show_progress(void *context, const scd_progress *progress)
{
    progress_bar *bar = context;
    uint64_t moved = progress->sent + progress->received;
    uint64_t total = progress->send_total + progress->receive_total;
    double time = seconds_now();
    if (bar->started == 0 || moved < bar->moved)
        bar->started = time;
    bar->moved = moved;
    if (total < WORTH_A_BAR || moved > total || time - bar->started < BAR_DELAY ||
        time - bar->drawn < BAR_INTERVAL)
        return true;

    char cells[BAR_WIDTH + 1] = "";
    double share = (double)moved / (double)total;
    memset(cells, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3d%%  %s of %s, %s/s\033[K", BAR_WIDTH, cells, (int)(share * 100),
            size_phrase(moved).text, size_phrase(total).text,
            size_phrase((uint64_t)((double)moved / (time - bar->started))).text);
    bar->drawn = time;
    return true;
}

const scd_reply *session_reply(session *s)
{
    if (s->bar.drawn != 0)
        fputs("\r\033[K", stderr);
    s->bar = (progress_bar){0};
    return scd_last_reply(s->client);
}

/* The connection */

/* The client takes off the white space around it. */
static bool read_token(const char *path, wire_text *token, wire_fault *fault)
{
    return file_read_text(path, token, fault) &&
           (token->at[strspn(token->at, " \t\r\n")] != '\0' ||
            WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: the file holds no token", path));
}

/* The quotes are part of an ETag, but a shell takes them away. */
static void quote_etag(const char **etag, char *room, size_t size)
{
    if (!*etag || strpbrk(*etag, "\"*"))
        return;
    snprintf(room, size, "\"%s\"", *etag);
    *etag = room;
}

void session_open(session *s)
{
    quote_etag(&s->line.values[OPTION_IF_MATCH], s->etags[0], sizeof s->etags[0]);
    quote_etag(&s->line.values[OPTION_IF_NONE_MATCH], s->etags[1], sizeof s->etags[1]);
    const char *token_file = session_option(s, OPTION_TOKEN_FILE);
    wire_text token = {0};
    wire_fault fault;
    if (token_file && !read_token(token_file, &token, &fault))
        quit(session_fail(s, &fault));

    bool shows_bar = isatty(STDERR_FILENO) && !session_option(s, OPTION_QUIET);
    scd_client_options options = {
        .size = sizeof options,
        .url = session_option(s, OPTION_URL),
        .token = token.at,
        .ca_file = session_option(s, OPTION_CA_FILE),
        .timeout = option_number(&s->line, OPTION_TIMEOUT, false),
        .retries = (unsigned)option_number(&s->line, OPTION_RETRIES, true),
        .progress = shows_bar ? show_progress : NULL,
        .progress_context = &s->bar,
    };
    session_require(s, scd_client_create(&options, &s->client));
    wire_text_release(&token);
}

/* Failures */

static void print_error_json(const char *message, int code, const char *field, int call)
{
    wire_text json = {0};
    wire_text_add(&json, "{\"error\":");
    wire_text_quote(&json, message);
    wire_text_printf(&json, ",\"code\":%d", code);
    if (*field) {
        wire_text_add(&json, ",\"field\":");
        wire_text_quote(&json, field);
    }
    if (call >= 0)
        wire_text_printf(&json, ",\"call\":%d", call);
    if (!json.failed)
        printf("%s}\n", json.at);
    wire_text_release(&json);
}

exit_status session_fail(const session *s, const wire_fault *fault)
{
    complain("%s", fault->message);
    if (session_option(s, OPTION_JSON))
        print_error_json(fault->message, (int)wire_cause_code(fault->cause), "", -1);
    return EXIT_BAD_INPUT;
}

exit_status session_explain(session *s)
{
    const scd_reply *reply = session_reply(s);
    if (reply->call >= 0)
        complain("call %d: %s", reply->call, reply->message);
    else
        complain("%s", reply->message);
    if (reply->status == SCD_ERR_UNREACHABLE && strstr(reply->message, "certificate"))
        complain("hint: name the daemon's certificate, or its issuer's, with --ca-file");
    else if (reply->status == SCD_ERR_UNREACHABLE && strstr(reply->message, " is a follower"))
        complain("hint: if the leader is gone for good: scatterctl --url FOLLOWER promote");
    else if (reply->status == SCD_ERR_UNREACHABLE)
        complain("hint: is a daemon running at %s? Start one with `scatterd`, or name another "
                 "with --url or SCATTERD_URL",
                 scd_client_url(s->client));
    else if (reply->http == 401)
        complain("hint: give the daemon's token with --token-file or SCATTERD_TOKEN");
    if (reply->status < SCD_ERR_MISSING)
        return EXIT_NO_ANSWER;
    return reply->http ? EXIT_REFUSED : EXIT_BAD_INPUT;
}

exit_status session_check(session *s, scd_status status)
{
    const scd_reply *reply = session_reply(s);
    if (status == SCD_OK)
        return EXIT_FINE;
    exit_status outcome = session_explain(s);
    if (session_option(s, OPTION_JSON))
        print_error_json(reply->message, (int)status, reply->field, reply->call);
    return outcome;
}

const scd_reply *session_require(session *s, scd_status status)
{
    if (status != SCD_OK)
        quit(session_check(s, status));
    return session_reply(s);
}

json_t *session_reply_json(session *s)
{
    const scd_reply *reply = session_reply(s);
    json_t *root = json_loadb(reply->text, reply->text_size, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(root)) {
        complain("the reply from %s is not a scatterd's", scd_client_url(s->client));
        quit(EXIT_NO_ANSWER);
    }
    if (*reply->etag)
        json_object_set_new(root, "etag", json_string(reply->etag));
    return root;
}

void print_json(const json_t *value)
{
    if (json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0)
        putchar('\n');
}

/* Tensors in and out */

file_hints session_hints(const session *s)
{
    return (file_hints){session_option(s, OPTION_DTYPE), .shape = session_option(s, OPTION_SHAPE)};
}

host_tensor session_load(const session *s, const char *path, file_kind kind, file_hints hints)
{
    host_tensor tensor;
    wire_fault fault;
    if (!format_load(path, kind, hints, &tensor, &fault))
        quit(session_fail(s, &fault));
    return tensor;
}

/* For standard output, and for a file if there is a --format. */
static bool choose_format(const session *s, const char *path, wire_format *format,
                          wire_fault *fault)
{
    const char *named = session_option(s, OPTION_FORMAT);
    bool to_screen = !path || strcmp(path, "-") == 0;
    *format = session_option(s, OPTION_JSON) ? WIRE_FORMAT_VALUES : WIRE_FORMAT_NPY;
    if (named && !wire_format_parse(named, format, fault))
        return false;
    bool is_binary = *format == WIRE_FORMAT_NPY || *format == WIRE_FORMAT_RAW;
    return !((path || named) && to_screen && is_binary && isatty(STDOUT_FILENO)) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "binary output would upset the terminal; use -o FILE");
}

void session_check_delivery(const session *s, const char *path)
{
    wire_format format;
    wire_fault fault;
    bool ok = choose_format(s, path, &format, &fault) &&
              (!path || session_option(s, OPTION_FORMAT) || format_check_writable(path, &fault));
    if (!ok)
        quit(session_fail(s, &fault));
}

static bool deliver(const session *s, const char *path, const char *key, const host_tensor *tensor,
                    wire_fault *fault)
{
    bool wants_json = session_option(s, OPTION_JSON);
    if (!path && !wants_json && !session_option(s, OPTION_FORMAT))
        return pretty_print(stdout, &tensor->layout, session_option(s, OPTION_FULL),
                            pretty_read_memory, tensor->data) ||
               WIRE_FAIL_MEMORY(fault, "the listing");
    wire_format format;
    if (!choose_format(s, path, &format, fault))
        return false;
    if (!path || strcmp(path, "-") == 0)
        return file_save("-", format, wants_json ? key : NULL, tensor, fault);
    if (session_option(s, OPTION_FORMAT)
            ? !file_save(path, format, NULL, tensor, fault)
            : !format_save(path, key ? key : s->arguments[0], tensor, fault))
        return false;
    if (wants_json)
        return file_save("-", WIRE_FORMAT_META, key, tensor, fault);
    if (!session_option(s, OPTION_QUIET))
        printf("wrote %s: %s\n", path, layout_phrase(&tensor->layout).text);
    return true;
}

void session_deliver(const session *s, const char *path, const char *key, const host_tensor *tensor)
{
    wire_fault fault;
    if (!deliver(s, path, key, tensor, &fault))
        quit(session_fail(s, &fault));
}

scd_tensor_options session_tensor_options(const session *s)
{
    return (scd_tensor_options){.size = sizeof(scd_tensor_options),
                                .if_match = session_option(s, OPTION_IF_MATCH),
                                .if_absent = session_option(s, OPTION_IF_ABSENT),
                                .ttl = option_number(&s->line, OPTION_TTL, false)};
}

scd_status session_put(session *s, const char *name, scd_operand tensor, json_t *metadata)
{
    scd_pair pairs[MOST_METADATA];
    scd_tensor_options options = session_tensor_options(s);
    options.metadata = pairs;
    assert(json_object_size(metadata) <= MOST_METADATA);
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        pairs[options.metadata_count++] =
            (scd_pair){json_object_iter_key(at), json_string_value(json_object_iter_value(at))};
    return scd_put(s->client, name, tensor, &options);
}

void session_confirm(session *s, const char *verb)
{
    const scd_reply *reply = session_reply(s);
    if (session_option(s, OPTION_JSON)) {
        json_t *root = session_reply_json(s);
        print_json(root);
        json_decref(root);
    } else if (!session_option(s, OPTION_QUIET) && reply->tensor) {
        printf("%s ", verb);
        print_plain(stdout, reply->tensor->name, 0);
        printf(": %s\n", layout_phrase(&reply->tensor->layout).text);
    }
}

bool prototype_writes(const json_t *prototype, const char *name)
{
    const json_t *ports = json_object_get(prototype, "inputs");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const char *own = json_string_value(json_object_get(port, "name"));
        if (own && json_is_true(json_object_get(port, "written")) &&
            (!name || strcmp(own, name) == 0))
            return true;
    }
    return false;
}
