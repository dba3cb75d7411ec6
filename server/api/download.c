#include "server/api/download.h"

#include "base/alloc.h"
#include "base/layout.h"

/* Up to here a reply is made at once, which is quicker and lets it be kept for a repeat. */
enum { SMALL_REPLY = 64 << 10 };

typedef struct download {
    const sc_allocator *allocator;
    wire_encoder *encoder;
    st_reader *reader;
    uint64_t start; /* in the tensor, of what is sent */
} download;

static bool read_tensor(void *context, uint64_t offset, void *out, size_t size)
{
    download *state = context;
    return st_reader_read(state->reader, state->start + offset, out, size);
}

static int64_t pull(void *context, void *out, size_t capacity)
{
    download *state = context;
    return wire_encoder_pull(state->encoder, out, capacity);
}

static void close_download(void *context)
{
    download *state = context;
    wire_encoder_destroy(state->encoder);
    sc_release(state->allocator, state);
}

static download *open_download(http_request *request, wire_encoding encoding, uint64_t start)
{
    const sc_allocator *allocator = &request->output.allocator;
    download *state = sc_allocate(allocator, sizeof *state);
    if (!state)
        return NULL;
    *state = (download){.allocator = allocator, .reader = request->result.reader, .start = start};
    const char *bytes = state->reader ? st_reader_bytes(state->reader) : NULL;
    encoding.data = bytes ? bytes + start : NULL;
    encoding.read = bytes ? NULL : read_tensor;
    encoding.context = state;
    wire_fault ignored;
    state->encoder = wire_encoder_create(&encoding, allocator, &ignored);
    if (state->encoder)
        return state;
    close_download(state);
    return NULL;
}

bool download_buffer_if_small(http_request *request, uint64_t bound)
{
    if (bound > SMALL_REPLY || !wire_text_reserve(&request->text, bound))
        return true;
    http_reply *reply = &request->reply;
    int64_t size = reply->source.pull(reply->source.context, request->text.at, bound);
    reply_drop_body(reply);
    st_result_trim(&request->result);
    reply->body = (wire_span){request->text.at, (size_t)size};
    return size >= 0;
}

static bool set_body(http_request *request, const wire_encoding *encoding, uint64_t start)
{
    http_reply *reply = &request->reply;
    const char *own = request->result.reader ? st_reader_bytes(request->result.reader) : NULL;
    if (own && encoding->format == WIRE_FORMAT_RAW && !encoding->data_only) {
        reply->body = (wire_span){own + start, (size_t)sc_layout_bytes(&encoding->layout)};
        return true;
    }
    download *state = open_download(request, *encoding, start);
    if (!state)
        return false;
    reply->source = (reply_source){pull, close_download, state, wire_encoder_size(state->encoder),
                                   .slow = encoding->format == WIRE_FORMAT_VALUES};
    return download_buffer_if_small(request, wire_encoder_bound(state->encoder));
}

static bool answer(http_request *request, unsigned status, const wire_encoding *encoding,
                   uint64_t start)
{
    if (!set_body(request, encoding, start))
        return request_answer_summary(request);
    http_reply *reply = &request->reply;
    reply->status = status;
    reply->media_type = wire_format_media_type(encoding->format);
    if (encoding->format == WIRE_FORMAT_RAW || encoding->format == WIRE_FORMAT_NPY) {
        const sc_layout *layout = &request->result.tensor.layout;
        reply_header(reply, WIRE_HEADER_DTYPE, sc_dtype_name(layout->dtype));
        reply_header(reply, WIRE_HEADER_SHAPE, wire_shape_param_of(layout).text);
    }
    return true;
}

wire_encoding download_encoding(const http_request *request, wire_format format)
{
    const st_tensor_info *tensor = &request->result.tensor;
    return (wire_encoding){.format = format,
                           .layout = tensor->layout,
                           .name = tensor->name[0] ? tensor->name : NULL,
                           .metadata = tensor->metadata,
                           .traits = tensor->traits};
}

bool download_answer(http_request *request, const wire_encoding *encoding)
{
    return answer(request, 200, encoding, 0);
}

bool download_answer_unmodified(http_request *request, const wire_encoding *encoding)
{
    download *state = open_download(request, *encoding, 0);
    if (!state)
        return WIRE_FAIL_MEMORY(&request->fault, "the reply");
    request->reply.status = 304;
    request->reply.source =
        (reply_source){pull, close_download, state, .size = wire_encoder_size(state->encoder)};
    return true;
}

bool download_answer_part(http_request *request, uint64_t offset, uint64_t size)
{
    wire_encoding part = {.format = WIRE_FORMAT_RAW, .layout = {SC_UINT8, 1, {(int64_t)size}, {1}}};
    st_reader_narrow(request->result.reader, offset, size);
    return answer(request, 206, &part, offset);
}
