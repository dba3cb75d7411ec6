/* put, get, resize, rename, ls and rm. */
#include "cli/tensors/pretty.h"
#include "commands.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/number/number.h"

#include <stdlib.h>

/* Past this size, and up to this rank, the few elements that are printed are fetched alone. */
enum { WORTH_RANGES = 4 << 20, MOST_RANGED_RANK = 4 };

static scd_tensor_options conditions_of(const session *s)
{
    return (scd_tensor_options){.size = sizeof(scd_tensor_options),
                                .if_match = session_option(s, OPTION_IF_MATCH),
                                .if_absent = session_option(s, OPTION_IF_ABSENT)};
}

/* A row's number, followed by `end`. */
static bool read_row(const char *text, char end, uint64_t *row)
{
    size_t digits = strspn(text, "0123456789");
    *row = strtoull(text, NULL, 10);
    return digits > 0 && text[digits] == end && *row <= INT64_MAX;
}

/* put */

static bool add_metadata(const command_line *line, json_t *metadata)
{
    for (size_t i = 0; i < line->metadata_count; i++) {
        const char *pair = line->metadata[i];
        const char *equals = strchr(pair, '=');
        char *key = equals ? strndup(pair, (size_t)(equals - pair)) : NULL;
        bool is_set = key && json_object_set_new(metadata, key, json_string(equals + 1)) == 0;
        free(key);
        if (!is_set)
            return complain("--metadata is \"%s\", but must be KEY=VALUE in UTF-8", pair);
    }
    return json_object_size(metadata) <= MOST_METADATA ||
           complain("a tensor has %d metadata keys at most", MOST_METADATA);
}

static exit_status store(session *s, scd_operand tensor, json_t *metadata)
{
    const char *name = s->arguments[0];
    const char *row = session_option(s, OPTION_ROW);
    uint64_t start = 0;
    if (row && !read_row(row, '\0', &start)) {
        complain("--row is \"%s\", but must be a whole number, 0 or more", row);
        return EXIT_BAD_INPUT;
    }
    if (!add_metadata(&s->line, metadata))
        return EXIT_BAD_INPUT;
    scd_tensor_options options = conditions_of(s);
    exit_status status =
        row ? session_check(s, scd_write_rows(s->client, name, start, tensor, &options))
            : session_put(s, name, tensor, metadata);
    if (status == EXIT_FINE)
        session_confirm(s, row ? "updated" : "stored");
    return status;
}

/* --format wins over the extension. */
static bool choose_kind(const session *s, file_kind *kind)
{
    const char *named = session_option(s, OPTION_FORMAT);
    *kind = !named                      ? file_kind_of(s->arguments[1])
            : strcmp(named, "raw") == 0 ? FILE_RAW
                                        : FILE_TXT;
    return !named || *kind == FILE_RAW || strcmp(named, "text") == 0 ||
           complain("--format is \"%s\", but for put must be raw or text", named);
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
static exit_status load_source(session *s, file_kind kind, host_tensor *tensor)
{
    const char *source = s->arguments[1], *dtype = NULL;
    if (session_option(s, OPTION_ROW) && !session_option(s, OPTION_DTYPE)) {
        exit_status status = session_check(s, scd_stat(s->client, s->arguments[0], NULL));
        if (status != EXIT_FINE)
            return status;
        dtype = sc_dtypes[session_reply(s)->tensor->layout.dtype].name;
    }
    return session_load(s, source, kind, dtype, tensor);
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
    file_kind kind;
    if ((is_inline && !options_check(&s->line, "put with inline JSON", ~for_files)) ||
        (session_option(s, OPTION_ROW) && !options_check(&s->line, "put with --row", ~for_new)) ||
        !choose_kind(s, &kind))
        return EXIT_BAD_INPUT;
    host_tensor tensor = {0};
    wire_fault fault;
    exit_status status = is_inline ? EXIT_FINE : load_source(s, kind, &tensor);
    if (status == EXIT_FINE && !is_inline && !agrees_with_options(s, &tensor.layout, &fault))
        status = session_fail(s, &fault);
    if (!tensor.metadata)
        tensor.metadata = json_object();
    if (status == EXIT_FINE)
        status = store(s, is_inline ? scd_json(source) : operand_of(&tensor), tensor.metadata);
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
    if (scd_stat(s->client, s->arguments[0], NULL) != SCD_OK)
        return false;
    const scd_reply *reply = session_reply(s);
    sc_layout layout = reply->tensor->layout;
    remote from = {.session = s};
    snprintf(from.etag, sizeof from.etag, "%s", reply->etag);
    return reply->tensor->bytes >= WORTH_RANGES && layout.rank <= MOST_RANGED_RANK &&
           pretty_print(stdout, &layout, false, read_remote, &from);
}

/* Only a safetensors file has a place for the metadata. */
static json_t *fetch_metadata(session *s, const char *path)
{
    if (!path || file_kind_of(path) != FILE_SAFETENSORS ||
        scd_stat(s->client, s->arguments[0], NULL) != SCD_OK)
        return NULL;
    json_t *described = json_of(session_reply(s)->tensor);
    json_t *metadata = json_incref(json_object_get(described, "metadata"));
    json_decref(described);
    return metadata;
}

static exit_status download(session *s, scd_buffer *buffer)
{
    const char *rows = session_option(s, OPTION_ROWS);
    scd_tensor_options options = conditions_of(s);
    if (!rows)
        return session_check(s, scd_get(s->client, s->arguments[0], buffer, &options));
    const char *colon = strchr(rows, ':');
    uint64_t start = 0;
    uint64_t stop = UINT64_MAX;
    if (colon && (colon == rows || read_row(rows, ':', &start)) &&
        (!colon[1] || read_row(colon + 1, '\0', &stop)))
        return session_check(
            s, scd_read_rows(s->client, s->arguments[0], start, stop, buffer, &options));
    complain("--rows is \"%s\", but must be A:B for rows A to B - 1; either may be left out", rows);
    return EXIT_BAD_INPUT;
}

exit_status command_get(session *s)
{
    const char *path = session_option(s, OPTION_OUTPUT);
    if (path && s->argument_count > 1) {
        complain("name the file once, with or without --output");
        return EXIT_BAD_INPUT;
    }
    if (s->argument_count > 1)
        path = s->arguments[1];
    exit_status status = session_check_delivery(s, path);
    if (status != EXIT_FINE)
        return status;
    bool is_glance = !path && !session_option(s, OPTION_JSON) && !session_option(s, OPTION_FULL) &&
                     !session_option(s, OPTION_FORMAT) && !session_option(s, OPTION_ROWS) &&
                     !session_option(s, OPTION_IF_MATCH);
    if (is_glance && print_edges(s))
        return EXIT_FINE;
    if (session_reply(s)->status == SCD_ERR_UNREACHABLE)
        return session_check(s, SCD_ERR_UNREACHABLE);

    json_t *metadata = fetch_metadata(s, path);
    scd_buffer buffer = {0};
    status = download(s, &buffer);
    host_tensor tensor = {buffer.layout, buffer.data, metadata};
    if (status == EXIT_FINE)
        status = session_deliver(s, path, NULL, &tensor);
    host_release(&tensor);
    return status;
}

/* resize and rename */

static exit_status confirm(session *s, scd_status outcome, const char *verb)
{
    exit_status status = session_check(s, outcome);
    if (status == EXIT_FINE)
        session_confirm(s, verb);
    return status;
}

/* The daemon judges the values, but a slip in their syntax would spoil the whole body. */
static bool check_filler(const char *fill, const char *random)
{
    const char *at = fill, *end = fill ? fill + strlen(fill) : NULL;
    double number;
    if (fill && fill[0] != '[' && strcmp(fill, "true") != 0 && strcmp(fill, "false") != 0 &&
        (wire_number_parse(&at, end, SC_FLOAT64, &number) != WIRE_NUMBER_OK || at != end))
        return complain("--fill is \"%s\", but must be a number such as -1, 0.5 or NaN", fill);
    return !random || random[0] == '{' ||
           complain("--random is \"%s\", but must be JSON such as "
                    "{\"normal\": [0, 0.02], \"seed\": 7}",
                    random);
}

exit_status command_resize(session *s)
{
    const char *fill = session_option(s, OPTION_FILL), *random = session_option(s, OPTION_RANDOM);
    scd_tensor_options options = conditions_of(s);
    uint64_t rows;
    if (!read_row(s->arguments[1], '\0', &rows)) {
        complain("ROWS is \"%s\", but must be a whole number, 0 or more", s->arguments[1]);
        return EXIT_BAD_INPUT;
    }
    if (!check_filler(fill, random))
        return EXIT_BAD_INPUT;
    return confirm(s,
                   scd_resize(s->client, s->arguments[0], rows, fill ? scd_json(fill) : scd_none(),
                              random, &options),
                   "resized");
}

exit_status command_rename(session *s)
{
    scd_tensor_options options = conditions_of(s);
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
    exit_status status;
    do {
        const scd_page *page = NULL;
        status = session_check(
            s, scd_list(s->client, prefix, previous ? previous->next : NULL, 0, &page));
        if (page && !all)
            print_page(page, !previous, &name_width);
        for (size_t i = 0; page && all && i < page->count; i++)
            json_array_append_new(json_object_get(all, "tensors"), json_of(page->tensors[i]));
        scd_page_destroy(previous);
        previous = page;
    } while (previous && previous->next);
    scd_page_destroy(previous);
    if (all && status == EXIT_FINE && json_dumpf(all, stdout, JSON_COMPACT) == 0)
        putchar('\n');
    json_decref(all);
    return status;
}

/* rm */

exit_status command_rm(session *s)
{
    exit_status status = EXIT_FINE;
    scd_tensor_options options = conditions_of(s);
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
