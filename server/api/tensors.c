/* Reading, resizing, renaming, deleting and listing stored tensors. */
#include "base/checked.h"
#include "base/layout.h"
#include "server/api/common.h"
#include "server/api/download.h"
#include "server/api/routes.h"
#include "server/commands/batch.h"
#include "server/commands/listing.h"
#include "server/common/quantity.h"
#include "server/http/body.h"
#include "server/http/range.h"

#include <inttypes.h>
#include <string.h>

enum {
    PAGE_TENSORS = 1000,
    PAGE_BYTES = 1 << 20, /* a page ends early once it is this long */
};

/* Downloads */

typedef struct download_query {
    wire_format format;
    st_rows rows;
} download_query;

static bool answer_range(http_request *request, http_range range, uint64_t total)
{
    char text[80];
    if (range.kind == RANGE_UNSATISFIABLE) {
        const char *header = request_header(request, "Range");
        snprintf(text, sizeof text, "bytes */%" PRIu64, total);
        reply_header(&request->reply, "Content-Range", text);
        return WIRE_FAIL(&request->fault, WIRE_BAD_RANGE, NULL,
                         "Range is \"%s\", which selects none of the tensor's %" PRIu64 " bytes",
                         wire_shown(header).text, total);
    }
    if (!download_answer_part(request, range.offset, range.size))
        return false;
    snprintf(text, sizeof text, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
             range.offset + range.size - 1, total);
    reply_header(&request->reply, "Content-Range", text);
    return true;
}

static bool answer_download(http_request *request)
{
    const st_tensor_info *tensor = &request->result.tensor;
    wire_format format = ((const download_query *)request->work)->format;
    reply_header(&request->reply, "ETag", tensor->etag);
    wire_encoding encoding = download_encoding(request, format);
    if (request->result.unmodified)
        return download_answer_unmodified(request, &encoding);

    if (format == WIRE_FORMAT_RAW) {
        reply_header(&request->reply, "Accept-Ranges", "bytes");
        const char *version = request_header(request, "If-Range");
        uint64_t total = (uint64_t)sc_layout_bytes(&tensor->layout);
        bool is_get = strcmp(request->method, "GET") == 0; /* HEAD has no ranges */
        http_range range = range_select(is_get ? request_header(request, "Range") : NULL, total);
        if (range.kind != RANGE_WHOLE && (!version || strcmp(version, tensor->etag) == 0))
            return answer_range(request, range, total);
    }
    return download_answer(request, &encoding);
}

static bool parse_rows(const char *text, st_rows *rows, wire_fault *fault)
{
    const char *at = text;
    *rows = (st_rows){0, ST_LAST_ROW};
    bool valid = (*at == ':' || quantity_scan(&at, &rows->start)) && *at++ == ':' &&
                 (!*at || quantity_parse_count(at, &rows->stop));
    return (valid && rows->start <= rows->stop) ||
           WIRE_FAIL(
               fault, WIRE_INVALID, "rows",
               "rows is \"%s\", but must be A:B with 0 <= A <= B, for rows A to B - 1; either "
               "may be left out",
               wire_shown(text).text);
}

bool api_tensor_get(http_request *request)
{
    download_query *query = request_attach(request, sizeof *query, NULL);
    if (!query)
        return false;
    query->format = WIRE_FORMAT_BASE64;
    const char *rows = request_parameter(request, "rows");
    if (!api_read_format(request, &query->format) ||
        (rows && !parse_rows(rows, &query->rows, &request->fault)))
        return false;
    st_tensor_get(request->service->state, &request->caller, request->subject,
                  rows ? &query->rows : NULL, api_condition(request),
                  query->format != WIRE_FORMAT_META, &request->result);
    return request_await(request, answer_download);
}

bool api_tensor_delete(http_request *request)
{
    st_tensor_delete(request->service->state, &request->caller, request->subject,
                     api_condition(request), &request->result);
    return request_await(request, api_answer_nothing);
}

/* Resizing and renaming */

typedef struct change_body {
    wire_document *document;
    st_resize resize;
} change_body;

static void release_body(http_request *request)
{
    wire_document_destroy(((change_body *)request->work)->document);
}

/* NULL on failure. The first of `members` is required. */
static change_body *read_body(http_request *request, const char *const *members, size_t count)
{
    change_body *body = request_attach(request, sizeof *body, release_body);
    if (!body)
        return NULL;
    wire_limits limits = api_json_limits(request);
    wire_span text = body_is_blank(request) ? (wire_span){"{}", 2} : body_bytes(request);
    body->document = wire_document_parse(text, WIRE_DOCUMENT_TENSOR, &limits,
                                         &request->scratch.allocator, &request->fault);
    const json_t *root = body->document ? wire_document_root(body->document) : NULL;
    bool is_read = root && wire_check_members(root, members, count, &request->fault) &&
                   (wire_member(root, members[0]) ||
                    WIRE_FAIL(&request->fault, WIRE_MISSING, members[0],
                              "the body must be a JSON object with \"%s\"", members[0]));
    return is_read ? body : NULL;
}

bool api_tensor_resize(http_request *request)
{
    static const char *const members[] = {"rows", "fill", "random"};
    change_body *body = read_body(request, members, SC_COUNT_OF(members));
    if (!body)
        return false;
    st_resize *resize = &body->resize;
    *resize = (st_resize){request->subject, .condition = api_condition(request)};
    const json_t *root = wire_document_root(body->document), *rows = wire_member(root, "rows");
    if (!wire_read_integer(body->document, rows, "rows", &resize->rows, &request->fault) ||
        !wire_tensor_read_filler(body->document, root, &resize->filler, &request->fault))
        return false;
    if (resize->rows < 0)
        return wire_fail_value(body->document, rows, "rows", "0 or more", &request->fault);
    st_tensor_resize(request->service->state, &request->caller, resize, &request->result);
    return request_await(request, api_answer_tensor);
}

bool api_tensor_rename(http_request *request)
{
    static const char *const members[] = {"to", "ttl"};
    change_body *body = read_body(request, members, SC_COUNT_OF(members));
    const char *to;
    double ttl = 0;
    if (!body ||
        !wire_read_string(body->document, wire_member(wire_document_root(body->document), "to"),
                          "to", &to, &request->fault) ||
        !api_read_ttl(body->document, wire_document_root(body->document), &ttl, &request->fault))
        return false;
    st_tensor_rename(request->service->state, &request->caller, request->subject, to, ttl,
                     api_condition(request), &request->result);
    return request_await(request, api_answer_tensor);
}

/* Listing */

static void write_page(wire_text *text, const st_page *page)
{
    size_t count = 0;
    wire_text_add(text, "{\"tensors\":[");
    for (; count < page->count && text->size < PAGE_BYTES; count++) {
        wire_text_add(text, count ? "," : "");
        api_write_members(text, &page->tensors[count]);
        wire_text_add(text, ",\"etag\":");
        wire_text_quote(text, page->tensors[count].etag);
        wire_text_add(text, "}");
    }
    wire_text_add(text, "],\"next\":");
    if (page->more || count < page->count)
        wire_text_quote(text, page->tensors[count - 1].name);
    else
        wire_text_add(text, "null");
    wire_text_add(text, "}");
}

bool api_tensor_list(http_request *request)
{
    uint64_t limit = PAGE_TENSORS;
    if (!api_read_count(request, "limit", &limit))
        return false;
    if (limit == 0)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "limit",
                         "limit is 0, but must be at least 1");
    st_state *state = request->service->state;
    st_page page;
    if (!st_tensor_list(state, &request->caller, request_parameter(request, "prefix"),
                        request_parameter(request, "after"),
                        limit < PAGE_TENSORS ? limit : PAGE_TENSORS, &page, &request->fault))
        return false;
    write_page(&request->text, &page);
    st_page_release(state, &page);
    return request_answer(request, 200);
}
