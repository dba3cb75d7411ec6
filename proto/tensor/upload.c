#include "proto/tensor/upload.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/json/scan.h"
#include "proto/tensor/npy.h"
#include "proto/tensor/params.h"
#include "proto/tensor/sniff.h"
#include "proto/tensor/upload_json.h"
#include "proto/text/unicode.h"

#include <inttypes.h>

/* A body of unknown length gets the memory for its whole shape only once it has sent this much. */
enum { FIRST_ALLOCATION = 1 << 20 };

typedef enum upload_state { SNIFFING, NPY_HEADER, ELEMENTS, JSON } upload_state;

struct wire_upload {
    const sc_allocator *allocator;
    bool is_file;
    upload_state state;
    uint64_t length;
    uint64_t fed;
    sc_dtype dtype;
    const sc_dtype *named; /* NULL or &dtype */
    wire_target target;

    char prefix[WIRE_NPY_PREFIX_SIZE];
    wire_text header;
    size_t header_size; /* 0 for a raw body */
    wire_npy elements;  /* a raw body is a .npy file without a header */
    wire_text fortran;  /* the elements, if they come in that order */

    wire_json_upload json;
    wire_random random;
};

static const char *noun_of(const wire_upload *upload)
{
    return upload->is_file ? "the file" : "the body";
}

static uint64_t element_bytes(const wire_upload *upload)
{
    return (uint64_t)sc_layout_bytes(&upload->elements.layout);
}

static bool fail_size(const wire_upload *upload, const char *bound, uint64_t size,
                      wire_fault *fault)
{
    const sc_layout *layout = &upload->elements.layout;
    return WIRE_FAIL(fault, WIRE_INVALID, "shape",
                     "%s has %s%" PRIu64 " bytes, but %s of shape %s takes %" PRIu64,
                     upload->header_size ? "after its header, the .npy file" : noun_of(upload),
                     bound, size, sc_dtypes[layout->dtype].name,
                     sc_shape_text_of(layout->rank, layout->shape).text, element_bytes(upload));
}

static bool start_elements(wire_upload *upload, wire_fault *fault)
{
    upload->state = ELEMENTS;
    uint64_t size = upload->length - upload->header_size;
    return upload->length == WIRE_UNKNOWN_SIZE || size == element_bytes(upload) ||
           fail_size(upload, "", size, fault);
}

/* Room for the first `needed` bytes of the elements. */
static bool make_room(wire_upload *upload, uint64_t needed, wire_fault *fault)
{
    uint64_t size = element_bytes(upload);
    if (upload->length == WIRE_UNKNOWN_SIZE && needed <= FIRST_ALLOCATION &&
        size > FIRST_ALLOCATION)
        size = FIRST_ALLOCATION;
    if (!upload->elements.fortran_order)
        return wire_target_resize(&upload->target, size, fault);
    return wire_text_reserve(&upload->fortran, size - upload->fortran.size) ||
           WIRE_FAIL_MEMORY(fault, "a .npy file in Fortran order, which needs twice its size");
}

static bool feed_elements(wire_upload *upload, wire_span chunk, wire_fault *fault)
{
    uint64_t done = upload->fed - upload->header_size;
    if (chunk.size > element_bytes(upload) - done)
        return fail_size(upload, "more than ", element_bytes(upload), fault);
    if (!make_room(upload, done + chunk.size, fault))
        return false;
    if (upload->elements.fortran_order)
        wire_text_append(&upload->fortran, chunk.at, chunk.size);
    else
        memcpy((char *)upload->target.memory + done, chunk.at, chunk.size);
    return true;
}

static bool feed_header(wire_upload *upload, wire_span chunk, wire_fault *fault)
{
    wire_text *header = &upload->header;
    wire_text_append(header, chunk.at, chunk.size);
    if (header->failed)
        return WIRE_FAIL_MEMORY(fault, "the .npy header");
    return header->size < upload->header_size ||
           (wire_npy_read_header((wire_span){header->at, header->size}, upload->named,
                                 &upload->elements, fault) &&
            start_elements(upload, fault));
}

static bool fail_kind(const wire_upload *upload, const char *kind, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "%s is %s, but must be a JSON object such as {\"dtype\": \"int32\", \"data\": "
                     "[1, 2]}, a .npy file, or raw bytes with both dtype and shape %s",
                     noun_of(upload), kind,
                     upload->is_file ? "given; for text, give put --format text" : "in the query");
}

static bool start_json(wire_upload *upload, wire_span prefix, wire_fault *fault)
{
    upload->state = JSON;
    upload->json.state = wire_ascii_of(prefix).width > 1 ? WIRE_JSON_UTF16 : WIRE_JSON_HEAD;
    return wire_json_upload_feed(&upload->json, prefix, upload->length, &upload->target, fault);
}

/* Decides what the body is from its first `size` bytes. */
static bool sniff(wire_upload *upload, size_t size, wire_fault *fault)
{
    wire_span prefix = {upload->prefix, size};
    wire_sniffed found = wire_sniff_start(prefix);
    switch (found) {
    case WIRE_SNIFFED_NPY:
        upload->state = NPY_HEADER;
        return size < sizeof upload->prefix ||
               (wire_npy_header_size(prefix.at, &upload->header_size, fault) &&
                feed_header(upload, prefix, fault));
    case WIRE_SNIFFED_ARRAY:
        return upload->named ? start_json(upload, prefix, fault) : wire_fail_bare_array(fault);
    case WIRE_SNIFFED_OBJECT:
    case WIRE_SNIFFED_BROKEN_OBJECT:
        return size > 0 ? start_json(upload, prefix, fault) : fail_kind(upload, "empty", fault);
    case WIRE_SNIFFED_ZIP:
    case WIRE_SNIFFED_SAFETENSORS:
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s is %s; scatterctl import stores such a file's tensors",
                         noun_of(upload), wire_sniffed_phrase(found));
    default:
        return fail_kind(upload, found ? wire_sniffed_phrase(found) : "of no known kind", fault);
    }
}

/* Takes as much of the chunk as belongs to the present state. */
static bool feed_piece(wire_upload *upload, wire_span *piece, wire_fault *fault)
{
    size_t state_end = upload->state == SNIFFING     ? sizeof upload->prefix
                       : upload->state == NPY_HEADER ? upload->header_size
                                                     : SIZE_MAX;
    if (piece->size > state_end - upload->fed)
        piece->size = state_end - upload->fed;

    switch (upload->state) {
    case SNIFFING:
        memcpy(upload->prefix + upload->fed, piece->at, piece->size);
        return upload->fed + piece->size < state_end || sniff(upload, state_end, fault);
    case NPY_HEADER:
        return feed_header(upload, *piece, fault);
    case ELEMENTS:
        return feed_elements(upload, *piece, fault);
    case JSON:
        break;
    }
    return wire_json_upload_feed(&upload->json, *piece,
                                 upload->length == WIRE_UNKNOWN_SIZE ? WIRE_UNKNOWN_SIZE
                                                                     : upload->length - upload->fed,
                                 &upload->target, fault);
}

bool wire_upload_feed(wire_upload *upload, const void *chunk, size_t size, wire_fault *fault)
{
    if (size > upload->length - upload->fed)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the body is longer than the %" PRIu64 " bytes that were announced",
                         upload->length);
    for (wire_span rest = {chunk, size}; rest.size > 0;) {
        wire_span piece = rest;
        if (!feed_piece(upload, &piece, fault))
            return false;
        upload->fed += piece.size;
        wire_span_skip(&rest, piece.size);
    }
    return true;
}

static bool start(wire_upload *upload, const wire_upload_options *options, wire_fault *fault)
{
    /* A raw body's memory is taken now, so that a refusal can come before the body does. */
    if (options->shape)
        return wire_layout_parse(options->dtype, options->shape, &upload->elements.layout, fault) &&
               start_elements(upload, fault) && make_room(upload, 0, fault);
    upload->named = options->dtype ? &upload->dtype : NULL;
    return !options->dtype || wire_dtype_parse(options->dtype, "dtype", &upload->dtype, fault);
}

wire_upload *wire_upload_create(const wire_upload_options *options, wire_fault *fault)
{
    const sc_allocator *allocator = options->allocator;
    wire_upload *upload = sc_allocate(allocator, sizeof *upload);
    if (!upload) {
        (void)WIRE_FAIL_MEMORY(fault, "an upload");
        return NULL;
    }
    *upload = (wire_upload){
        .allocator = allocator,
        .is_file = options->is_file,
        .length = options->length,
        .target.sink = options->sink,
        .header.allocator = allocator,
        .fortran.allocator = allocator,
        .json = {.limits = wire_limits_in_force(&options->limits),
                 .dtype_origin = options->dtype_origin ? options->dtype_origin : "the query",
                 .settings = options->settings,
                 .text.allocator = allocator},
    };
    if (start(upload, options, fault))
        return upload;
    wire_upload_destroy(upload);
    return NULL;
}

void wire_upload_destroy(wire_upload *upload)
{
    if (!upload)
        return;
    wire_json_upload_release(&upload->json);
    wire_text_release(&upload->header);
    wire_text_release(&upload->fortran);
    sc_release(upload->allocator, upload);
}

bool wire_upload_is_quick(const wire_upload *upload)
{
    if (upload->state == JSON)
        return wire_json_upload_is_quick(&upload->json);
    return !upload->elements.fortran_order && !upload->elements.big_endian;
}

static bool finish_elements(wire_upload *upload, wire_fault *fault)
{
    const sc_layout *layout = &upload->elements.layout;
    uint64_t size = upload->fed - upload->header_size;
    if (size != element_bytes(upload))
        return fail_size(upload, "", size, fault);
    if (!wire_target_resize(&upload->target, size, fault))
        return false;
    if (upload->elements.fortran_order)
        wire_npy_transpose(layout, upload->fortran.at, upload->target.memory);
    if (upload->elements.big_endian)
        wire_npy_swap(layout, upload->target.memory);
    wire_text_release(&upload->fortran);
    return true;
}

bool wire_upload_finish(wire_upload *upload, sc_layout *layout, json_t **metadata,
                        wire_fault *fault)
{
    if (upload->state == SNIFFING && !sniff(upload, upload->fed, fault))
        return false;
    if (upload->state == NPY_HEADER)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the .npy file ends inside its header, after %" PRIu64 " bytes%s",
                         upload->fed,
                         upload->is_file ? "" : "; with curl, use --data-binary, not -d");

    wire_tensor tensor = {.layout = upload->elements.layout};
    if (upload->state == JSON ? !wire_json_upload_finish(&upload->json, upload->named,
                                                         &upload->target, &tensor, fault)
                              : !finish_elements(upload, fault))
        return false;
    *layout = tensor.layout;
    if (metadata)
        *metadata = tensor.metadata;
    if (tensor.source == WIRE_SOURCE_RANDOM)
        upload->random = tensor.random;
    return true;
}

wire_random wire_upload_random(const wire_upload *upload)
{
    return upload->random;
}
