/* Reading, patching, deleting and listing stored tensors. */
#include "base/layout.h"
#include "server/api/common.h"
#include "server/api/download.h"
#include "server/api/routes.h"
#include "server/http/body.h"
#include "server/http/range.h"

#include <inttypes.h>
#include <string.h>

enum {
    LARGE_PATCH = 1 << 20,
    PAGE_TENSORS = 1000,
    PAGE_BYTES = 1 << 20, /* a page ends early once it is this long */
};

/* Downloads */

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
    const wire_format *format = request->work;
    reply_header(&request->reply, "ETag", tensor->etag);
    wire_encoding encoding = download_encoding(request, *format);
    if (request->result.unmodified)
        return download_answer_unmodified(request, &encoding);

    if (*format == WIRE_FORMAT_RAW) {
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

bool api_tensor_get(http_request *request)
{
    wire_format *format = request_attach(request, sizeof *format, NULL);
    if (!format)
        return false;
    *format = WIRE_FORMAT_BASE64;
    if (!api_read_format(request, format))
        return false;
    st_tensor_get(request->service->state, request->subject, api_condition(request),
                  *format != WIRE_FORMAT_META, &request->result);
    return request_await(request, answer_download);
}

/* Writes */

/* Refuses a large body that cannot fit, before it is received. */
static bool check_patch_fits(http_request *request, uint64_t offset, uint64_t size)
{
    st_result found;
    st_tensor_get(request->service->state, request->subject, (st_condition){0}, false, &found);
    uint64_t total = found.fault.cause ? 0 : (uint64_t)sc_layout_bytes(&found.tensor.layout);
    if (found.fault.cause)
        request->fault = found.fault;
    else if (offset + size > total)
        wire_fault_set(&request->fault, WIRE_INVALID, "offset",
                       "%" PRIu64 " bytes at offset %" PRIu64 " reach past the tensor's %" PRIu64,
                       size, offset, total);
    st_result_release(&found);
    return request->fault.cause == WIRE_OK;
}

bool api_tensor_prepare_patch(http_request *request)
{
    st_patch *patch = request_attach(request, sizeof *patch, NULL);
    if (!patch || !api_read_count(request, "offset", &patch->offset))
        return false;
    uint64_t size = request->body.length;
    return size < LARGE_PATCH || size == WIRE_UNKNOWN_SIZE ||
           check_patch_fits(request, patch->offset, size);
}

bool api_tensor_patch(http_request *request)
{
    st_patch *patch = request->work;
    wire_span body = body_bytes(request);
    *patch =
        (st_patch){request->subject, patch->offset, body.at, body.size, api_condition(request)};
    st_tensor_patch(request->service->state, patch, &request->result);
    return request_await(request, api_answer_tensor);
}

bool api_tensor_delete(http_request *request)
{
    st_tensor_delete(request->service->state, request->subject, api_condition(request),
                     &request->result);
    return request_await(request, api_answer_nothing);
}

/* Listing */

static void write_page(wire_text *text, const st_page *page)
{
    size_t count = 0;
    wire_text_add(text, "{\"tensors\":[");
    for (; count < page->count && text->size < PAGE_BYTES; count++) {
        wire_text_add(text, count ? "," : "");
        api_write_tensor(text, &page->tensors[count], true);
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
    if (!st_tensor_list(state, request_parameter(request, "prefix"),
                        request_parameter(request, "after"),
                        limit < PAGE_TENSORS ? limit : PAGE_TENSORS, &page, &request->fault))
        return false;
    write_page(&request->text, &page);
    st_page_release(state, &page);
    return request_answer(request, 200);
}
