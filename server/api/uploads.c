/*
 * The routes whose body goes into a tensor: PUT, POST and PATCH. A body is decoded as it arrives,
 * except that of a byte PATCH, which is only collected.
 */
#include "base/dtype.h"
#include "proto/tensor/sniff.h"
#include "proto/tensor/upload.h"
#include "server/api/common.h"
#include "server/api/routes.h"
#include "server/commands/table_use.h"
#include "server/http/body.h"

#include <string.h>
#include <strings.h>

enum { UNNAMED_TTL = 3600, LARGE_PATCH = 1 << 20 };

typedef struct upload {
    wire_upload *decoder;
    wire_text metadata;
    st_put put; /* its layout and buffer hold the rows of a PATCH too */
    st_patch patch;
} upload;

static void release_upload(http_request *request)
{
    upload *state = request->work;
    wire_upload_destroy(state->decoder);
    wire_text_release(&state->metadata);
    st_buffer_release(request_memory(request), &state->put.buffer);
}

/* Bodies that are not what the request says they are */

static bool has_media_type(const http_request *request, const char *type)
{
    const char *header = request_header(request, "Content-Type");
    return header && strcspn(header, "; \t") == strlen(type) &&
           strncasecmp(header, type, strlen(type)) == 0;
}

static bool check_media_type(http_request *request)
{
    if (has_media_type(request, "multipart/form-data"))
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "Content-Type",
                         "the body is a form, but must be the file alone, as curl -T sends it");
    return !(has_media_type(request, "text/csv") ||
             has_media_type(request, "text/tab-separated-values")) ||
           WIRE_FAIL(&request->fault, WIRE_INVALID, "Content-Type",
                     "the body is sent as %s, which the daemon does not read: use scatterctl put "
                     "NAME FILE --dtype T",
                     wire_shown(request_header(request, "Content-Type")).text);
}

/* `for_uploads` says how to have a body decoded, if the daemon reads its kind. */
static const char *advice_on(wire_sniffed found, const char *for_uploads)
{
    switch (found) {
    case WIRE_SNIFFED_STRIPPED_NPY:
        return "send it with curl --data-binary, not -d";
    case WIRE_SNIFFED_NUMBERS:
        return "use scatterctl put, or send raw bytes as application/octet-stream";
    case WIRE_SNIFFED_ZIP:
    case WIRE_SNIFFED_SAFETENSORS:
        return "use scatterctl import";
    case WIRE_SNIFFED_GZIP:
        return "unpack it, or send raw bytes as application/octet-stream";
    default:
        return for_uploads;
    }
}

/* Refuses raw bytes that are an encoded tensor, unless the elements are bytes, which may be. */
static bool check_not_encoded(http_request *request, wire_sniffed found, sc_dtype dtype,
                              const char *advice)
{
    return found == WIRE_SNIFFED_NOTHING || dtype == SC_UINT8 || dtype == SC_INT8 ||
           WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                     "the body is %s, but it would be stored as the raw bytes of %s: %s",
                     wire_sniffed_phrase(found), sc_dtypes[dtype].name, advice_on(found, advice));
}

static bool is_sent_as_bytes(const http_request *request)
{
    return has_media_type(request, "application/octet-stream");
}

/* Decoding */

static bool resize_tensor(void *context, size_t size, void **memory, wire_fault *fault)
{
    http_request *request = context;
    upload *state = request->work;
    if (!st_buffer_resize(request_memory(request), &state->put.buffer, size, fault))
        return false;
    *memory = state->put.buffer.data;
    return true;
}

static bool zero_tensor(void *context, size_t size, void **memory, wire_fault *fault)
{
    http_request *request = context;
    upload *state = request->work;
    st_buffer_release(request_memory(request), &state->put.buffer);
    bool made = st_buffer_zeros(request_memory(request), &state->put.buffer, size, fault);
    *memory = state->put.buffer.data;
    return made;
}

static bool feed(http_request *request, const void *bytes, size_t size)
{
    upload *state = request->work;
    if (wire_upload_feed(state->decoder, bytes, size, &request->fault))
        return true;
    check_media_type(request); /* which is the better message, if it applies */
    return false;
}

/* `tensor_dtype` is that of the tensor to be patched, or NULL. */
static bool start_decoding(http_request *request, const char *tensor_dtype)
{
    upload *state = request->work;
    const char *dtype = request_parameter(request, "dtype");
    wire_upload_options options = {
        .dtype = dtype ? dtype : tensor_dtype,
        .dtype_origin = dtype ? NULL : "the tensor",
        .shape = request_parameter(request, "shape"),
        .length = request->body.length,
        .limits = api_json_limits(request),
        .sink = {resize_tensor, request, zero_tensor},
        .settings = tensor_dtype ? NULL : &state->put.settings,
        .allocator = &request->scratch.allocator,
    };
    if (options.shape && !check_media_type(request))
        return false;
    state->decoder = wire_upload_create(&options, &request->fault);
    request->feed = feed;
    return state->decoder != NULL;
}

static bool finish_decoding(http_request *request, json_t **metadata)
{
    upload *state = request->work;
    st_put *put = &state->put;
    if (!wire_upload_finish(state->decoder, &put->layout, metadata, &request->fault)) {
        check_media_type(request);
        return false;
    }
    return !request_parameter(request, "shape") || is_sent_as_bytes(request) ||
           check_not_encoded(request, wire_sniff((wire_span){put->buffer.data, put->buffer.size}),
                             put->layout.dtype, "leave out ?shape=");
}

/* Runs a step that calls finish_decoding. Even a short body may be a "fill" of any size. */
static bool run_or_offload(http_request *request, request_step *step)
{
    upload *state = request->work;
    return wire_upload_is_quick(state->decoder) ? step(request)
                                                : request_offload(request, ST_POOL_CODEC, step);
}

/* PUT and POST */

static bool keep_metadata(http_request *request, json_t *metadata)
{
    upload *state = request->work;
    return (!state->metadata.at ||
            WIRE_FAIL(&request->fault, WIRE_INVALID, "metadata",
                      "metadata is given both in the query and in the body")) &&
           wire_metadata_write(metadata, &state->metadata, &request->fault);
}

static bool read_query_metadata(http_request *request)
{
    upload *state = request->work;
    const char *text = request_parameter(request, "metadata");
    wire_limits limits = api_json_limits(request);
    return !text || wire_metadata_rewrite(text, &limits, &state->metadata, &request->fault);
}

bool api_upload_prepare(http_request *request)
{
    upload *state = request_attach(request, sizeof *state, release_upload);
    if (!state)
        return false;
    state->metadata.allocator = &request->scratch.allocator;
    state->put = (st_put){.name = request->subject,
                          .ttl = request->subject ? 0 : UNNAMED_TTL,
                          .condition = api_condition(request)};
    return api_read_query_ttl(request, &state->put.ttl) && read_query_metadata(request) &&
           st_tensor_may_put(request->service->state, &request->caller, state->put.name,
                             state->put.condition, &request->fault) &&
           start_decoding(request, NULL);
}

bool api_upload_answer(http_request *request)
{
    if (!request->subject) {
        char location[sizeof "/v1/tensors/" + WIRE_FULL_NAME_MAX];
        snprintf(location, sizeof location, "/v1/tensors/%s", request->result.tensor.name);
        reply_header(&request->reply, "Location", location);
    }
    return api_answer_tensor_with(request, request->result.created ? 201 : 200);
}

static bool store(http_request *request)
{
    upload *state = request->work;
    json_t *metadata;
    if (!finish_decoding(request, &metadata) || (metadata && !keep_metadata(request, metadata)))
        return false;
    state->put.metadata = state->metadata.at;
    state->put.random = wire_upload_random(state->decoder);
    st_tensor_put(request->service->state, &request->caller, &state->put, &request->result);
    return request_await(request, api_upload_answer);
}

bool api_upload(http_request *request)
{
    return run_or_offload(request, store);
}

/* PATCH */

/* The tensor's layout as it is now. The patch is checked against it again when it is applied. */
static bool look_up(http_request *request, sc_layout *layout)
{
    st_result found;
    st_tensor_get(request->service->state, &request->caller, request->subject, NULL,
                  (st_condition){0}, false, &found);
    *layout = found.tensor.layout;
    if (found.tensor.traits.keyed.admit > 0)
        st_fail_keyed(&found.fault, "name", request->subject, "PATCH");
    st_result_release(&found);
    if (found.fault.cause != WIRE_OK)
        request->fault = found.fault;
    return found.fault.cause == WIRE_OK;
}

static bool prepare_rows(http_request *request, upload *state)
{
    sc_layout layout;
    if (request_parameter(request, "offset"))
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "offset",
                         "give row for a tensor's rows or offset for its bytes, but not both");
    state->patch.rows = &state->put.layout;
    return api_read_count(request, "row", &state->patch.offset) && look_up(request, &layout) &&
           start_decoding(request, sc_dtypes[layout.dtype].name);
}

static bool prepare_bytes(http_request *request, st_patch *patch)
{
    const char *stray = request_parameter(request, "dtype") ? "dtype" : "shape";
    if (request_parameter(request, stray))
        return WIRE_FAIL(&request->fault, WIRE_INVALID, stray, "%s goes only with ?row=", stray);
    if (!api_read_count(request, "offset", &patch->offset) || !check_media_type(request))
        return false;

    /* A large body that cannot fit is refused before it is received. */
    sc_layout layout;
    patch->size = request->body.length == WIRE_UNKNOWN_SIZE ? 0 : request->body.length;
    return patch->size < LARGE_PATCH ||
           (look_up(request, &layout) && st_patch_fits(patch, &layout, &request->fault));
}

bool api_patch_prepare(http_request *request)
{
    upload *state = request_attach(request, sizeof *state, release_upload);
    if (!state)
        return false;
    state->patch = (st_patch){.name = request->subject, .condition = api_condition(request)};
    return request_parameter(request, "row") ? prepare_rows(request, state)
                                             : prepare_bytes(request, &state->patch);
}

static bool overwrite(http_request *request, wire_span bytes)
{
    upload *state = request->work;
    state->patch.bytes = bytes.at;
    state->patch.size = bytes.size;
    st_tensor_patch(request->service->state, &request->caller, &state->patch, &request->result);
    return request_await(request, api_answer_tensor);
}

static bool overwrite_rows(http_request *request)
{
    const st_buffer *rows = &((upload *)request->work)->put.buffer;
    return finish_decoding(request, NULL) &&
           overwrite(request, (wire_span){rows->data, rows->size});
}

static bool overwrite_bytes(http_request *request)
{
    sc_layout layout;
    wire_sniffed found = wire_sniff(body_bytes(request));
    bool is_raw = found == WIRE_SNIFFED_NOTHING ||
                  (!wire_sniffed_is_certain(found) && is_sent_as_bytes(request)) ||
                  (look_up(request, &layout) &&
                   check_not_encoded(request, found, layout.dtype,
                                     "use ?row= to decode it and write it from that row"));
    return is_raw && overwrite(request, body_bytes(request));
}

bool api_patch(http_request *request)
{
    upload *state = request->work;
    return state->decoder ? run_or_offload(request, overwrite_rows) : overwrite_bytes(request);
}
