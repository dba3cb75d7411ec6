/* put. */
#include "commands.h"
#include "source.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <inttypes.h>
#include <stdlib.h>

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
    scd_tensor_options options = session_tensor_options(s);
    session_require(
        s, row ? scd_write_rows(s->client, name, option_whole("--row", row), tensor, &options)
               : session_put(s, name, tensor, metadata));
    session_confirm(s, row ? "updated" : "stored");
    return EXIT_FINE;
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
    file_hints hints = source_hints(s);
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

/* Rows for a keyed table */

static sc_layout keyed_layout(session *s)
{
    const char *name = s->arguments[0], *named = session_option(s, OPTION_DTYPE);
    scd_status outcome = scd_stat(s->client, name, NULL);
    if (session_reply(s)->http == 404 || !session_require(s, outcome)->tensor->is_keyed) {
        complain("--ids writes into a keyed table, which put makes from JSON such as "
                 "{\"dtype\": \"float32\", \"shape\": [0, 16], \"keyed\": {}}");
        session_require(s, outcome);
        REFUSE("\"%s\" is not keyed", name);
    }
    sc_layout layout = session_reply(s)->tensor->layout;
    sc_dtype dtype;
    if (named && !(sc_dtype_parse(named, &dtype) && dtype == layout.dtype))
        REFUSE("--dtype is %s, but \"%s\" holds %s", named, name, sc_dtypes[layout.dtype].name);
    return layout;
}

static int compare_ids(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Sorts them. */
static void mention_repeats(const char *path, int64_t *ids, size_t count)
{
    size_t repeats = 0;
    int64_t example = 0;
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = count; i-- > 1;) {
        repeats += ids[i] == ids[i - 1];
        example = ids[i] == ids[i - 1] ? ids[i] : example;
    }
    if (repeats > 0)
        complain("%s: %zu line%s an earlier id, such as %" PRId64 "; each id has its last row",
                 path, repeats, repeats == 1 ? " repeats" : "s repeat", example);
}

/* One call writes them all, so a failure changes nothing. */
static exit_status put_by_id(session *s)
{
    const char *name = s->arguments[0], *path = s->arguments[1];
    sc_layout table = keyed_layout(s);
    host_tensor ids = {0};
    file_hints hints = source_hints(s);
    hints.dtype = sc_dtypes[table.dtype].name;
    hints.text.found_ids = &ids;
    host_tensor rows = session_load(s, path, source_kind(s), hints);
    int64_t count = table.shape[0] = rows.layout.shape[0];
    if (sc_layout_elements(&table) != sc_layout_elements(&rows.layout))
        REFUSE("%s has %" PRId64 " values in a line, but a row of \"%s\" has %" PRId64
               "; choose them with --columns",
               path, sc_layout_elements(&rows.layout) / count, name,
               sc_layout_elements(&table) / count);

    scd_input inputs[] = {{"self", scd_stored(name)},
                          {"index", operand_of(&ids)},
                          {"src", scd_host(table.dtype, table.rank, table.shape, rows.data)},
                          {"reduce", scd_json("\"none\"")}};
    scd_op_call call = {sizeof call, "IndexReduce", inputs, SC_COUNT_OF(inputs),
                        .out = scd_inplace()};
    scd_call_options options = {sizeof options, .if_match = session_option(s, OPTION_IF_MATCH)};
    session_require(s, scd_call(s->client, &call, &options));
    session_confirm(s, "updated");
    host_release(&rows);
    mention_repeats(path, ids.data, (size_t)count);
    host_release(&ids);
    return EXIT_FINE;
}

exit_status command_put(session *s)
{
    const char *source = s->arguments[1];
    /* An object goes to the daemon unread, so that a large "fill" takes no memory here. */
    bool is_inline = is_inline_tensor(source) && !file_needs_dtype(source);
    uint64_t for_files = OPTION_BIT(OPTION_DTYPE) | OPTION_BIT(OPTION_SHAPE) |
                         OPTION_BIT(OPTION_FORMAT) | OPTION_BIT(OPTION_COLUMNS) |
                         OPTION_BIT(OPTION_IDS);
    uint64_t for_new =
        OPTION_BIT(OPTION_TTL) | OPTION_BIT(OPTION_METADATA) | OPTION_BIT(OPTION_IF_ABSENT);
    if (is_inline)
        options_check(&s->line, "put with inline JSON", ~for_files);
    if (session_option(s, OPTION_ROW))
        options_check(&s->line, "put with --row", ~for_new);
    if (session_option(s, OPTION_IDS)) {
        options_check(&s->line, "put with --ids",
                      ~(for_new | OPTION_BIT(OPTION_ROW) | OPTION_BIT(OPTION_SHAPE)));
        return put_by_id(s);
    }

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
