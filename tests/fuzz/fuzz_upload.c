/*
 * The body of an upload: JSON, base64 and .npy. However it is cut into chunks the outcome is the
 * same, the streaming and the one-piece JSON readers agree, and a tensor survives every format.
 */
#include "fuzz.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/encoder.h"
#include "proto/tensor/upload.h"

enum { LARGEST_TENSOR = 1 << 11, LARGEST_ROOM = 2 << 20 };

typedef struct outcome {
    wire_fault fault;
    sc_layout layout;
    char *bytes;
    size_t size;
} outcome;

static bool resize(void *context, size_t size, void **memory, wire_fault *fault)
{
    outcome *out = context;
    if (size > LARGEST_ROOM)
        return WIRE_FAIL_MEMORY(fault, "the tensor");
    out->bytes = realloc(out->bytes, size ? size : 1);
    REQUIRE(out->bytes);
    *memory = out->bytes;
    out->size = size;
    return true;
}

static outcome upload(wire_span body, const char *dtype, size_t chunk, bool announced)
{
    outcome out = {0};
    wire_upload_options options = {.dtype = dtype,
                                   .length = announced ? body.size : WIRE_UNKNOWN_SIZE,
                                   .sink = {.resize = resize, .context = &out}};
    wire_upload *decoder = wire_upload_create(&options, &out.fault);
    REQUIRE(decoder);
    bool ok = true;
    while (ok && body.size > 0) {
        size_t size = chunk < body.size ? chunk : body.size;
        ok = wire_upload_feed(decoder, body.at, size, &out.fault);
        wire_span_skip(&body, size);
    }
    ok = ok && wire_upload_finish(decoder, &out.layout, NULL, &out.fault);
    REQUIRE(ok == (out.fault.cause == WIRE_OK));
    REQUIRE(!ok || out.size == (size_t)sc_layout_bytes(&out.layout));
    wire_upload_destroy(decoder);
    return out;
}

static outcome read_in_one_piece(wire_span body)
{
    outcome out = {0};
    wire_tensor tensor;
    void *memory;
    wire_document *document =
        wire_document_parse(body, WIRE_DOCUMENT_TENSOR, NULL, NULL, &out.fault);
    if (document &&
        wire_tensor_read(document, wire_document_root(document), NULL, NULL, &tensor, &out.fault) &&
        resize(&out, (size_t)sc_layout_bytes(&tensor.layout), &memory, &out.fault) &&
        wire_tensor_decode(&tensor, memory, &out.fault))
        out.layout = tensor.layout;
    wire_document_destroy(document);
    return out;
}

/* Frees `other`. */
static void require_same(const outcome *one, outcome other)
{
    REQUIRE((one->fault.cause == WIRE_OK) == (other.fault.cause == WIRE_OK));
    if (one->fault.cause == WIRE_OK)
        REQUIRE(sc_layout_equal(&one->layout, &other.layout) &&
                memcmp(one->bytes, other.bytes, one->size) == 0);
    free(other.bytes);
}

static outcome send_again(const outcome *tensor, wire_format format)
{
    static char text[16 * LARGEST_TENSOR];
    wire_fault fault;
    wire_encoding encoding = {.format = format, .layout = tensor->layout, .data = tensor->bytes};
    wire_encoder *encoder = wire_encoder_create(&encoding, NULL, &fault);
    REQUIRE(encoder);
    int64_t size = wire_encoder_pull(encoder, text, sizeof text);
    REQUIRE(size > 0 && (uint64_t)size <= wire_encoder_bound(encoder));
    wire_encoder_destroy(encoder);
    return upload((wire_span){text, (size_t)size}, sc_dtypes[tensor->layout.dtype].name, SIZE_MAX,
                  true);
}

static void check_formats(const outcome *tensor)
{
    require_same(tensor, send_again(tensor, WIRE_FORMAT_BASE64));
    require_same(tensor, send_again(tensor, WIRE_FORMAT_NPY));
    /* The first trip as numbers may change a NaN's payload or an odd bool; no later one may. */
    outcome settled = send_again(tensor, WIRE_FORMAT_VALUES);
    REQUIRE(settled.fault.cause == WIRE_OK);
    require_same(&settled, send_again(&settled, WIRE_FORMAT_VALUES));
    free(settled.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wire_span body = {(const char *)data, size};
    outcome whole = upload(body, NULL, SIZE_MAX, true);
    if (whole.size <= LARGEST_TENSOR || whole.fault.cause != WIRE_OK)
        require_same(&whole, upload(body, NULL, 1 + size % 61, size % 4));
    if (!wire_starts_with(body, "\x93"))
        require_same(&whole, read_in_one_piece(body));
    if (whole.fault.cause == WIRE_OK && whole.size <= LARGEST_TENSOR)
        check_formats(&whole);
    free(whole.bytes);
    return 0;
}
