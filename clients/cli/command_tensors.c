/* put, get, resize, rename, ls and rm. */
#include "cli/tensors/pretty.h"
#include "commands.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <stdlib.h>

/* Past this size, and up to this rank, the few elements that are printed are fetched alone. */
enum { WORTH_RANGES = 4 << 20, MOST_RANGED_RANK = 4 };

/* A row's number, followed by `end`. */
static bool read_row(const char *text, char end, uint64_t *row)
{
    size_t digits = strspn(text, "0123456789");
    *row = strtoull(text, NULL, 10);
    return digits > 0 && text[digits] == end && *row <= INT64_MAX;
}

static uint64_t whole_number(const char *name, const char *text)
{
    uint64_t row;
    if (!read_row(text, '\0', &row))
        REFUSE("%s is \"%s\", but must be a whole number, 0 or more", name, text);
    return row;
}

static exit_status confirm(session *s, scd_status outcome, const char *verb)
{
    session_require(s, outcome);
    session_confirm(s, verb);
    return EXIT_FINE;
}

/* put */

static void add_metadata(const command_line *line, json_t *metadata)
{
    for (size_t i = 0; i < line->metadata_count; i++) {
        const char *pair = line->metadata[i];
        const char *equals = strchr(pair, '=');
        char *key = equals ? strndup(pair, (size_t)(equals - pair)) : NULL;
        if (!key || json_object_set_new(metadata, key, json_string(equals + 1)) != 0)
            REFUSE("--metadata is \"%s\", but must be KEY=VALUE in UTF-8", pair);
        free(key);
    }
    if (json_object_size(metadata) > MOST_METADATA)
        REFUSE("a tensor has %d metadata keys at most", MOST_METADATA);
}

static exit_status store(session *s, scd_operand tensor, json_t *metadata)
{
    const char *name = s->arguments[0];
    const char *row = session_option(s, OPTION_ROW);
    add_metadata(&s->line, metadata);
    if (!row)
        return confirm(s, session_put(s, name, tensor, metadata), "stored");
    scd_tensor_options options = session_tensor_options(s);
    uint64_t start = whole_number("--row", row);
    return confirm(s, scd_write_rows(s->client, name, start, tensor, &options), "updated");
}

/* --format wins over the extension. */
static file_kind source_kind(const session *s)
{
    const char *named = session_option(s, OPTION_FORMAT);
    if (!named)
        return file_kind_of(s->arguments[1]);
    if (strcmp(named, "raw") != 0 && strcmp(named, "text") != 0)
        REFUSE("--format is \"%s\", but for put must be raw or text", named);
    return strcmp(named, "raw") == 0 ? FILE_RAW : FILE_TXT;
}

/* --dtype and --shape convert nothing, so they must agree with a file that describes itself. */
static bool agrees_with_options(const session *s, const sc_layout *layout, wire_fault *fault)
{
    const char *dtype = session_option(s, OPTION_DTYPE);
    const char *shape = session_option(s, OPTION_SHAPE);
    wire_shape_param own = wire_shape_param_of(layout);
    sc_layout named;
    if (!wire_layout_parse(dtype ? dtype : sc_dtypes[layout->dtype].name, shape ? shape : own.text,
                           &named, fault))
        return false;
    return sc_layout_equal(layout, &named) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s holds %s, but the options say %s",
                     s->arguments[1], layout_phrase(layout).text, layout_phrase(&named).text);
}

/* Rows that do not name a dtype have that of the tensor which they go into. */
static host_tensor load_source(session *s, wire_table_settings *settings)
{
    file_kind kind = source_kind(s);
    file_hints hints = session_hints(s);
    hints.settings = settings;
    if (session_option(s, OPTION_ROW) && !hints.dtype) {
        const scd_reply *reply = session_require(s, scd_stat(s->client, s->arguments[0], NULL));
        hints.dtype = sc_dtypes[reply->tensor->layout.dtype].name;
    }
    host_tensor tensor = session_load(s, s->arguments[1], kind, hints);
    wire_fault fault;
    if (!agrees_with_options(s, &tensor.layout, &fault))
        quit(session_fail(s, &fault));
    return tensor;
}

/* Writes the JSON that makes a keyed table into `body`, which the operand then borrows. */
static scd_operand keyed_operand(const sc_layout *layout, const wire_table_settings *settings,
                                 wire_text *body)
{
    wire_settings_write(settings, layout->dtype, body);
    body->size -= body->failed ? 0 : strlen("}");
    wire_text_printf(body, ",\"dtype\":\"%s\",\"shape\":", sc_dtypes[layout->dtype].name);
    wire_text_integers(body, layout->shape, (size_t)layout->rank);
    wire_text_append(body, "}", sizeof "}");
    return scd_json(body->failed ? NULL : body->at);
}

exit_status command_put(session *s)
{
    const char *source = s->arguments[1];
    /* An object goes to the daemon unread, so that a large "fill" takes no memory here. */
    bool is_inline = is_inline_tensor(source) && !file_needs_dtype(source);
    uint32_t for_files =
        OPTION_BIT(OPTION_DTYPE) | OPTION_BIT(OPTION_SHAPE) | OPTION_BIT(OPTION_FORMAT);
    uint32_t for_new =
        OPTION_BIT(OPTION_TTL) | OPTION_BIT(OPTION_METADATA) | OPTION_BIT(OPTION_IF_ABSENT);
    if (is_inline)
        options_check(&s->line, "put with inline JSON", ~for_files);
    if (session_option(s, OPTION_ROW))
        options_check(&s->line, "put with --row", ~for_new);

    wire_table_settings settings = {0};
    wire_text body = {0};
    host_tensor tensor = is_inline ? (host_tensor){0} : load_source(s, &settings);
    if (!tensor.metadata)
        tensor.metadata = json_object();
    scd_operand operand = is_inline ? scd_json(source)
                          : settings.keyed.admit > 0
                              ? keyed_operand(&tensor.layout, &settings, &body)
                              : operand_of(&tensor);
    exit_status status = store(s, operand, tensor.metadata);
    wire_text_release(&body);
    host_release(&tensor);
    return status;
}

/* get */

typedef struct remote {
    session *session;
    char etag[128];
} remote;

static bool read_remote(void *context, uint64_t offset, void *out, size_t size)
{
    remote *from = context;
    session *s = from->session;
    scd_tensor_options same_version = {.size = sizeof same_version, .if_match = from->etag};
    return scd_read(s->client, s->arguments[0], offset, out, size, &same_version) == SCD_OK;
}

/* False if the whole tensor has to be fetched, as when it changes between two of the pieces. */
static bool print_edges(session *s)
{
    const scd_reply *reply = session_require(s, scd_stat(s->client, s->arguments[0], NULL));
    sc_layout layout = reply->tensor->layout;
    remote from = {.session = s};
    snprintf(from.etag, sizeof from.etag, "%s", reply->etag);
    return reply->tensor->bytes >= WORTH_RANGES && layout.rank <= MOST_RANGED_RANK &&
           pretty_print(stdout, &layout, false, read_remote, &from);
}

/* Only a safetensors file has a place for the metadata. */
static json_t *fetch_metadata(session *s, const char *path)
{
    if (!path || file_kind_of(path) != FILE_SAFETENSORS)
        return NULL;
    session_require(s, scd_stat(s->client, s->arguments[0], NULL));
    json_t *described = session_reply_json(s);
    json_t *metadata = json_incref(json_object_get(described, "metadata"));
    json_decref(described);
    return metadata;
}

static scd_status download(session *s, scd_buffer *buffer)
{
    const char *rows = session_option(s, OPTION_ROWS);
    scd_tensor_options options = session_tensor_options(s);
    if (!rows)
        return scd_get(s->client, s->arguments[0], buffer, &options);
    const char *colon = strchr(rows, ':');
    uint64_t start = 0;
    uint64_t stop = UINT64_MAX;
    if (!colon || (colon > rows && !read_row(rows, ':', &start)) ||
        (colon[1] && !read_row(colon + 1, '\0', &stop)))
        REFUSE("--rows is \"%s\", but must be A:B for rows A to B - 1; either may be left out",
               rows);
    return scd_read_rows(s->client, s->arguments[0], start, stop, buffer, &options);
}

exit_status command_get(session *s)
{
    const char *path = session_option(s, OPTION_OUTPUT);
    if (path && s->argument_count > 1)
        REFUSE("name the file once, with or without --output");
    if (s->argument_count > 1)
        path = s->arguments[1];
    session_check_delivery(s, path);
    bool is_glance = !path && !session_option(s, OPTION_JSON) && !session_option(s, OPTION_FULL) &&
                     !session_option(s, OPTION_FORMAT) && !session_option(s, OPTION_ROWS) &&
                     !session_option(s, OPTION_IF_MATCH);
    if (is_glance && print_edges(s))
        return EXIT_FINE;

    json_t *metadata = fetch_metadata(s, path);
    scd_buffer buffer = {0};
    session_require(s, download(s, &buffer));
    host_tensor tensor = {buffer.layout, buffer.data, metadata};
    session_deliver(s, path, NULL, &tensor);
    host_release(&tensor);
    return EXIT_FINE;
}

/* resize and rename */

/* The daemon judges the values, but a slip in their syntax would spoil the whole body. */
static void check_filler(const char *fill, const char *random)
{
    if (fill && fill[0] != '[' && !is_inline_scalar(fill))
        REFUSE("--fill is \"%s\", but must be a number such as -1, 0.5 or NaN", fill);
    if (random && random[0] != '{')
        REFUSE("--random is \"%s\", but must be JSON such as "
               "{\"normal\": [0, 0.02], \"seed\": 7}",
               random);
}

exit_status command_resize(session *s)
{
    const char *fill = session_option(s, OPTION_FILL), *random = session_option(s, OPTION_RANDOM);
    scd_tensor_options options = session_tensor_options(s);
    uint64_t rows = whole_number("ROWS", s->arguments[1]);
    check_filler(fill, random);
    return confirm(s,
                   scd_resize(s->client, s->arguments[0], rows, fill ? scd_json(fill) : scd_none(),
                              random, &options),
                   "resized");
}

exit_status command_rename(session *s)
{
    scd_tensor_options options = session_tensor_options(s);
    return confirm(s, scd_rename(s->client, s->arguments[0], s->arguments[1], &options),
                   "renamed to");
}

/* ls */

/* Columns widen from page to page, and never narrow. */
static void print_page(const scd_page *page, bool is_first, int *name_width)
{
    for (size_t i = 0; i < page->count; i++)
        *name_width = (int)sc_max(*name_width, (int64_t)strlen(page->tensors[i]->name));
    if (is_first && page->count > 0)
        printf("%-*s  %-13s  %10s  SHAPE\n", *name_width, "NAME", "DTYPE", "SIZE");
    for (size_t i = 0; i < page->count; i++) {
        const scd_tensor_info *tensor = page->tensors[i];
        print_plain(stdout, tensor->name, *name_width);
        printf("  %-13s  %10s  %s\n", sc_dtypes[tensor->layout.dtype].name,
               size_phrase(tensor->bytes).text,
               sc_shape_text_of(tensor->layout.rank, tensor->layout.shape).text);
    }
}

exit_status command_ls(session *s)
{
    const char *prefix = s->argument_count ? s->arguments[0] : NULL;
    json_t *all = session_option(s, OPTION_JSON) ? json_pack("{s:[]}", "tensors") : NULL;
    const scd_page *previous = NULL;
    int name_width = sizeof "NAME" - 1;
    do {
        const scd_page *page;
        session_require(s, scd_list(s->client, prefix, previous ? previous->next : NULL, 0, &page));
        if (!all)
            print_page(page, !previous, &name_width);
        for (size_t i = 0; all && i < page->count; i++)
            json_array_append_new(json_object_get(all, "tensors"), json_of(page->tensors[i]));
        scd_page_destroy(previous);
        previous = page;
    } while (previous->next);
    scd_page_destroy(previous);
    if (all)
        print_json(all);
    json_decref(all);
    return EXIT_FINE;
}

/* rm */

exit_status command_rm(session *s)
{
    exit_status status = EXIT_FINE;
    scd_tensor_options options = session_tensor_options(s);
    size_t deleted = 0;
    for (size_t i = 0; i < s->argument_count && status != EXIT_NO_ANSWER; i++) {
        scd_status outcome = scd_delete(s->client, s->arguments[i], &options);
        deleted += outcome == SCD_OK;
        if (outcome != SCD_OK &&
            !(session_reply(s)->http == 404 && session_option(s, OPTION_FORCE)))
            status = session_check(s, outcome);
    }
    if (status == EXIT_FINE && session_option(s, OPTION_JSON))
        printf("{\"deleted\":%zu}\n", deleted);
    return status;
}
