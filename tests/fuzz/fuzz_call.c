/*
 * The body of a call. The scanner changes nothing about what jansson makes of a document but its
 * payloads, whatever is accepted stays in bounds, and every refusal makes a valid error body.
 */
#include "fuzz.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/json/error.h"
#include "proto/tensor/operand.h"

enum { LARGEST_TENSOR = 1 << 12 };

static void check_refusal(const wire_fault *fault)
{
    char body[WIRE_ERROR_MAX];
    sc_error error;
    REQUIRE(fault->cause != WIRE_OK && fault->message[0]);
    REQUIRE(wire_error_read(body, wire_error_write(fault, body), &error, NULL));
}

static void decode(const wire_tensor *tensor, size_t body_size)
{
    size_t size = (size_t)sc_layout_reach(&tensor->layout);
    REQUIRE(tensor->source == WIRE_SOURCE_FILL || size <= 8 * body_size);
    if (size > LARGEST_TENSOR)
        return;
    /* Decoding over two backgrounds shows that every byte is written. */
    char *zeros = calloc(1, size + !size);
    char *ones = malloc(size + !size);
    REQUIRE(zeros && ones);
    wire_fault fault = {0};
    if (wire_tensor_decode(tensor, zeros, &fault))
        REQUIRE(wire_tensor_decode(tensor, memset(ones, 1, size), &fault) &&
                memcmp(zeros, ones, size) == 0);
    else
        check_refusal(&fault);
    free(zeros);
    free(ones);
}

static void resolve(const wire_view *view, const sc_layout *stored)
{
    sc_layout layout;
    int64_t offset;
    wire_fault fault = {0};
    if (!wire_view_resolve(view, stored, "x", &layout, &offset, &fault)) {
        check_refusal(&fault);
    } else if (sc_layout_elements(&layout) > 0) {
        int64_t last = 0;
        for (int axis = 0; axis < layout.rank; axis++)
            last += (layout.shape[axis] - 1) * layout.strides[axis];
        REQUIRE(offset >= 0 &&
                offset + (last + 1) * sc_dtypes[layout.dtype].size <= sc_layout_bytes(stored));
    }
}

static void read_member(const wire_document *document, const json_t *value, wire_span body)
{
    sc_layout stored;
    sc_layout_init(&stored, (sc_dtype)(body.size % SC_DTYPE_COUNT), 2, (int64_t[]){2, 3}, NULL);
    wire_operand operand;
    wire_fault fault = {0};
    if (wire_tensor_read_data(document, json_object_get(json_array_get(value, 0), "data"), "x",
                              &stored, &operand.tensor, &fault))
        decode(&operand.tensor, body.size);

    if (!wire_operand_read(document, value, "x", &body, &operand, &fault)) {
        check_refusal(&fault);
    } else if (operand.kind == WIRE_OPERAND_NAME || operand.kind == WIRE_OPERAND_VIEW) {
        resolve(&operand.view, &stored);
    } else {
        if (operand.kind == WIRE_OPERAND_SCALAR)
            operand.tensor.layout.dtype = stored.dtype;
        decode(&operand.tensor, body.size);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner has limited the depth. */
static void require_same_tree(const wire_document *document, json_t *ours, json_t *theirs)
{
    wire_span source;
    if (wire_document_source(document, ours, &source)) {
        json_t *lifted = json_loadb(source.at, source.size, JSON_DECODE_ANY, NULL);
        REQUIRE(json_equal(lifted, theirs));
        json_decref(lifted);
    } else if (json_is_array(ours)) {
        REQUIRE(json_is_array(theirs) && json_array_size(ours) == json_array_size(theirs));
        for (size_t i = 0; i < json_array_size(ours); i++)
            require_same_tree(document, json_array_get(ours, i), json_array_get(theirs, i));
    } else if (json_is_object(ours)) {
        REQUIRE(json_is_object(theirs) && json_object_size(ours) == json_object_size(theirs));
        for (void *at = json_object_iter(ours); at; at = json_object_iter_next(ours, at))
            require_same_tree(document, json_object_iter_value(at),
                              json_object_get(theirs, json_object_iter_key(at)));
    } else {
        REQUIRE(json_equal(ours, theirs));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wire_span body = {(const char *)data, size};
    bool is_inference = memmem(data, size, "puts", 4);
    wire_fault fault = {0};
    wire_document *document = wire_document_parse(
        body, is_inference ? WIRE_DOCUMENT_INFERENCE : WIRE_DOCUMENT_CALL, NULL, NULL, &fault);
    /* jansson lets a NUL after a number pass, which is no part of JSON. */
    json_t *theirs =
        memchr(data, 0, size) ? NULL : json_loadb(body.at, size, JSON_REJECT_DUPLICATES, NULL);
    if (!document) {
        REQUIRE(!json_is_object(theirs) || fault.cause == WIRE_TOO_LARGE);
        check_refusal(&fault);
    } else {
        json_t *root = wire_document_root(document);
        if (theirs)
            require_same_tree(document, root, theirs);
        for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at))
            read_member(document, json_object_iter_value(at), body);
    }
    json_decref(theirs);
    wire_document_destroy(document);
    return 0;
}
