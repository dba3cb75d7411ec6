/* get, resize, rename, ls and rm. */
#include "cli/tensors/pretty.h"
#include "commands.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <stdlib.h>

/* Past this size, and up to this rank, the few elements that are printed are fetched alone. */
enum { WORTH_RANGES = 4 << 20, MOST_RANGED_RANK = 4 };

static exit_status confirm(session *s, scd_status outcome, const char *verb)
{
    session_require(s, outcome);
    session_confirm(s, verb);
    return EXIT_FINE;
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
    if (!colon || (colon > rows && !option_row(rows, ':', &start)) ||
        (colon[1] && !option_row(colon + 1, '\0', &stop)))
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
    uint64_t rows = option_whole("ROWS", s->arguments[1]);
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
