#include "proto/tensor/tensor.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/params.h"
#include "proto/text/base64.h"

#include <inttypes.h>
#include <string.h>

enum { FILL_BLOCK = 16 << 10 };

/* The payload of "data": null. */
static const char empty_array[] = "[]";

static bool is_complex(sc_dtype dtype)
{
    return sc_dtypes[dtype].kind == SC_KIND_COMPLEX;
}

static sc_shape_text shape_of(const sc_layout *layout)
{
    return sc_shape_text_of(layout->rank, layout->shape);
}

/* Base64 */

static bool check_size(const sc_layout *layout, uint64_t size, wire_fault *fault)
{
    return size == (uint64_t)sc_layout_bytes(layout) ||
           WIRE_FAIL(fault, WIRE_INVALID, "data",
                     "data decodes to %" PRIu64 " bytes, but %s of shape %s takes %" PRId64, size,
                     sc_dtypes[layout->dtype].name, shape_of(layout).text, sc_layout_bytes(layout));
}

static bool decode_base64(const wire_tensor *tensor, void *out, wire_fault *fault)
{
    wire_span text = tensor->payload;
    wire_span_skip(&text, 1);
    wire_base64_decoder decoder = {0};
    wire_base64_status status =
        wire_base64_decode(&decoder, &text, out, (size_t)sc_layout_bytes(&tensor->layout));
    if (status == WIRE_BASE64_FULL)
        status = wire_base64_decode(&decoder, &text, NULL, 0);
    if (status == WIRE_BASE64_INVALID)
        return wire_base64_fail(&decoder, text, fault);
    return check_size(&tensor->layout, decoder.written, fault);
}

/* One element */

static bool decode_element(const wire_tensor *tensor, char element[WIRE_LARGEST_ELEMENT],
                           wire_fault *fault)
{
    sc_dtype dtype = tensor->layout.dtype;
    wire_span text = tensor->payload;
    bool is_array = text.at[0] == '['; /* [re, im], or one number as R writes it */
    bool is_pair = is_array && is_complex(dtype) && memchr(text.at, ',', text.size);
    wire_nesting nesting = {is_array, {is_pair ? 2 : 1}};
    memset(element, 0, WIRE_LARGEST_ELEMENT);
    return wire_array_decode(text, &nesting, sc_dtypes[dtype].part, tensor->label, element, fault);
}

bool wire_tensor_is_zeros(const wire_tensor *tensor)
{
    static const char zero[WIRE_LARGEST_ELEMENT];
    char element[WIRE_LARGEST_ELEMENT];
    wire_fault ignored;
    return tensor->source == WIRE_SOURCE_FILL && decode_element(tensor, element, &ignored) &&
           memcmp(element, zero, sizeof zero) == 0;
}

void wire_repeat(wire_span pattern, void *out, int64_t size)
{
    if (size == 0)
        return;
    if (memcmp(pattern.at, pattern.at + 1, pattern.size - 1) == 0) {
        memset(out, pattern.at[0], (size_t)size);
        return;
    }
    memcpy(out, pattern.at, pattern.size);
    for (int64_t piece, done = (int64_t)pattern.size; done < size; done += piece) {
        piece = sc_min(sc_min(done, FILL_BLOCK), size - done);
        memcpy((char *)out + done, out, (size_t)piece);
    }
}

static bool decode_fill(const wire_tensor *tensor, char *out, wire_fault *fault)
{
    char element[WIRE_LARGEST_ELEMENT];
    if (!decode_element(tensor, element, fault))
        return false;
    if (out)
        wire_repeat((wire_span){element, sc_dtypes[tensor->layout.dtype].size}, out,
                    sc_layout_bytes(&tensor->layout));
    return true;
}

static bool decode_random(const wire_tensor *tensor, void *out, wire_fault *fault)
{
    if (!wire_random_check(&tensor->random, tensor->layout.dtype, fault))
        return false;
    if (out)
        wire_random_fill(&tensor->random, &tensor->layout, 0, out);
    return true;
}

/* Numbers */

static bool decode_numbers(const wire_tensor *tensor, void *out, wire_fault *fault)
{
    return wire_array_decode(tensor->payload, &tensor->nesting,
                             sc_dtypes[tensor->layout.dtype].part, tensor->label, out, fault);
}

/* The data is flat, or nested as the shape is. An empty array cannot show the axes inside it. */
static bool nesting_fits(int depth, const int64_t *lengths, const sc_layout *layout)
{
    if (depth <= 1 && (depth ? lengths[0] : 1) == sc_layout_elements(layout))
        return true;
    bool is_empty = depth > 0 && lengths[depth - 1] == 0;
    return (depth == layout->rank || (depth < layout->rank && is_empty)) &&
           memcmp(lengths, layout->shape, (size_t)depth * sizeof *lengths) == 0;
}

static bool check_numbers(const wire_tensor *tensor, wire_fault *fault)
{
    const sc_layout *layout = &tensor->layout;
    const int64_t *lengths = tensor->nesting.lengths;
    int depth = tensor->nesting.depth;
    bool has_pairs = is_complex(layout->dtype) && (depth == 0 || lengths[depth - 1] > 0);
    if (has_pairs && (depth == 0 || lengths[--depth] != 2))
        return WIRE_FAIL(fault, WIRE_INVALID, "data", "each element of %s data must be [re, im]",
                         sc_dtypes[layout->dtype].name);
    if (nesting_fits(depth, lengths, layout))
        return true;
    if (tensor->payload.at == empty_array)
        return WIRE_FAIL(fault, WIRE_INVALID, "data", "data is null, but shape %s has elements",
                         shape_of(layout).text);
    /* A syntax error also makes the count wrong, and is the more useful thing to report. */
    if (!decode_numbers(tensor, NULL, fault))
        return false;
    if (depth > 1)
        return WIRE_FAIL(fault, WIRE_INVALID, "data", "data is nested as %s, but shape is %s",
                         sc_shape_text_of(depth, lengths).text, shape_of(layout).text);
    int64_t count = depth ? lengths[0] : 1;
    return WIRE_FAIL(fault, WIRE_INVALID, "data",
                     "data has %" PRId64 " %s%s, but shape %s has %" PRId64, count,
                     has_pairs ? "[re, im] pair" : "element", count == 1 ? "" : "s",
                     shape_of(layout).text, sc_layout_elements(layout));
}

/* The object */

static bool read_data(const wire_document *document, const json_t *data, sc_dtype dtype,
                      wire_tensor *tensor, wire_fault *fault)
{
    if (json_is_null(data)) /* Go's empty slice */
        tensor->payload = (wire_span){empty_array, strlen(empty_array)};
    else if (!wire_document_source(document, data, &tensor->payload))
        return wire_fail_value(document, data, "data", "base64 or an array of numbers", fault);
    char first = tensor->payload.at[0];
    tensor->label = "data";
    tensor->source = first == '"' ? WIRE_SOURCE_BASE64 : WIRE_SOURCE_NUMBERS;
    return first == '"' ||
           wire_array_measure(tensor->payload, dtype, "data", &tensor->nesting, fault);
}

/*
 * R puts a string of base64 in an array too. The base64 of one element always ends in padding, so
 * it cannot be taken for a quoted number. Digits alone are a number, even if more were expected.
 */
static void unbox_base64(wire_tensor *tensor)
{
    if (tensor->source != WIRE_SOURCE_NUMBERS || tensor->nesting.depth != 1 ||
        tensor->nesting.lengths[0] != 1)
        return;
    const char *last = tensor->payload.at + tensor->payload.size - 1;
    const char *open = wire_skip_space(tensor->payload.at + 1, last);
    const char *close = *open == '"' ? memchr(open + 1, '"', (size_t)(last - open)) : NULL;
    if (!close || wire_skip_space(close + 1, last) != last)
        return;
    bool is_integer = close > open + 1 && open + 1 + strspn(open + 1, "-0123456789") == close;
    if (close[-1] == '=' || (!is_integer && sc_layout_elements(&tensor->layout) != 1)) {
        tensor->source = WIRE_SOURCE_BASE64;
        tensor->payload = (wire_span){open, (size_t)(close + 1 - open)};
    }
}

static bool read_fill(const wire_document *document, const json_t *fill, wire_tensor *tensor,
                      wire_fault *fault)
{
    tensor->label = "fill";
    tensor->source = WIRE_SOURCE_FILL;
    return wire_document_source(document, fill, &tensor->payload) ||
           wire_fail_value(document, fill, "fill", "a number", fault);
}

static bool read_random(const wire_document *document, const json_t *random, wire_tensor *tensor,
                        wire_fault *fault)
{
    tensor->source = WIRE_SOURCE_RANDOM;
    return wire_random_read(document, random, &tensor->random, fault);
}

static bool read_bytes_at(const wire_document *document, const json_t *value,
                          const wire_span *binary, wire_tensor *tensor, wire_fault *fault)
{
    int64_t offset;
    if (!binary || !binary->at)
        return WIRE_FAIL(fault, WIRE_INVALID, "bytes_at",
                         "bytes_at needs a call with bytes after its JSON, and the header %s",
                         WIRE_HEADER_JSON_LENGTH);
    if (!wire_read_integer(document, value, "bytes_at", &offset, fault))
        return false;
    uint64_t size = (uint64_t)sc_layout_reach(&tensor->layout);
    if (offset < 0 || (uint64_t)offset + size > binary->size)
        return WIRE_FAIL(fault, WIRE_INVALID, "bytes_at",
                         "bytes_at is %" PRId64 " and the tensor takes %" PRIu64
                         " bytes, which must lie within the %zu that follow the JSON",
                         offset, size, binary->size);
    tensor->source = WIRE_SOURCE_BYTES;
    tensor->payload = (wire_span){binary->at + offset, size};
    return true;
}

bool wire_read_dtype(const wire_document *document, const json_t *value, const char *field,
                     sc_dtype *dtype, wire_fault *fault)
{
    value = wire_unbox(document, value);
    if (!json_is_string(value))
        return wire_fail_value(document, value, field, "a name such as \"float32\"", fault);
    return wire_dtype_parse(json_string_value(value), field, dtype, fault);
}

bool wire_read_strides(const wire_document *document, const json_t *strides, sc_layout *layout,
                       wire_fault *fault)
{
    int count;
    if (!wire_read_sizes(document, strides, "strides", &count, layout->strides, fault))
        return false;
    return count == layout->rank ||
           WIRE_FAIL(fault, WIRE_INVALID, "strides",
                     "strides has length %d, but must have one for each axis of shape %s", count,
                     shape_of(layout).text);
}

/* Lets a broadcast operand travel without its repeats. */
static bool read_binary_strides(const wire_document *document, const json_t *strides,
                                bool is_binary, sc_layout *layout, wire_fault *fault)
{
    sc_error error;
    if (!is_binary)
        return WIRE_FAIL(fault, WIRE_INVALID, "strides",
                         "strides belongs to a view, or to an operand with bytes_at");
    return wire_read_strides(document, strides, layout, fault) &&
           (sc_layout_check(layout, NULL, &error) == SC_OK || wire_fail_with(fault, &error));
}

static bool read_layout(const wire_document *document, const json_t *shape, sc_dtype dtype,
                        wire_tensor *tensor, wire_fault *fault)
{
    int rank;
    int64_t sizes[SC_MAX_RANK];
    if (shape) {
        if (!wire_read_sizes(document, shape, "shape", &rank, sizes, fault) ||
            !wire_layout_make(dtype, rank, sizes, &tensor->layout, fault))
            return false;
        unbox_base64(tensor);
        return true;
    }
    if (tensor->source != WIRE_SOURCE_NUMBERS || is_complex(dtype))
        return WIRE_FAIL(fault, WIRE_INVALID, "shape",
                         "shape is missing; only an array of real numbers implies its own");
    return wire_layout_make(dtype, tensor->nesting.depth, tensor->nesting.lengths, &tensor->layout,
                            fault);
}

bool wire_metadata_check(const wire_document *document, json_t *metadata, wire_fault *fault)
{
    if (!metadata)
        return true;
    if (!wire_is_object(document, metadata))
        return wire_fail_value(document, metadata, "metadata", "an object of strings", fault);
    size_t bytes = 0;
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = wire_unbox(document, json_object_iter_value(at));
        if (!json_is_string(value))
            return WIRE_FAIL(fault, WIRE_INVALID, "metadata",
                             "metadata \"%s\" is %s, but must be a string", wire_shown(key).text,
                             wire_describe(document, value).text);
        if (value != json_object_iter_value(at))
            json_object_iter_set(metadata, at, (json_t *)value);
        bytes += strlen(key) + json_string_length(value);
    }
    if (json_object_size(metadata) > WIRE_METADATA_MAX_KEYS || bytes > WIRE_METADATA_MAX_BYTES)
        return WIRE_FAIL(fault, WIRE_TOO_LARGE, "metadata",
                         "metadata has %zu keys and %zu bytes, but the limits are %d and %d",
                         json_object_size(metadata), bytes, WIRE_METADATA_MAX_KEYS,
                         WIRE_METADATA_MAX_BYTES);
    return true;
}

bool wire_metadata_write(json_t *metadata, wire_text *out, wire_fault *fault)
{
    const char *separator = "{";
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        wire_text_add(out, separator);
        wire_text_quote(out, json_object_iter_key(at));
        wire_text_add(out, ":");
        wire_text_quote(out, json_string_value(json_object_iter_value(at)));
        separator = ",";
    }
    if (json_object_size(metadata) > 0)
        wire_text_add(out, "}");
    return !out->failed || WIRE_FAIL_MEMORY(fault, "the metadata");
}

bool wire_metadata_rewrite(const char *text, const wire_limits *limits, wire_text *out,
                           wire_fault *fault)
{
    wire_document *document =
        wire_document_parse(wire_span_of(text), WIRE_DOCUMENT_PLAIN, limits, out->allocator, fault);
    json_t *root = document ? wire_document_root(document) : NULL;
    bool is_written =
        root && wire_metadata_check(document, root, fault) && wire_metadata_write(root, out, fault);
    wire_document_destroy(document);
    return is_written;
}

/* All but the check of the payload against the layout. */
static bool read_members(const wire_document *document, const json_t *object,
                         const wire_span *binary, wire_tensor *tensor, wire_fault *fault)
{
    static const char *const members[] = {"dtype",    "shape",  "data",  "fill",
                                          "metadata", "name",   "bytes", "bytes_at",
                                          "strides",  "random", "etag"};
    if (!wire_is_object(document, object))
        return wire_fail_value(document, object, NULL, "a tensor object", fault);
    sc_dtype dtype = SC_BOOL;
    if (!wire_check_members(object, members, SC_COUNT_OF(members), fault) ||
        !wire_read_dtype(document, wire_member(object, "dtype"), "dtype", &dtype, fault))
        return false;

    const json_t *data = wire_member(object, "data");
    const json_t *fill = wire_member(object, "fill");
    const json_t *random = wire_member(object, "random");
    const json_t *bytes_at = wire_member(object, "bytes_at");
    const json_t *strides = wire_member(object, "strides");
    const json_t *shape = wire_member(object, "shape");
    tensor->metadata = wire_member(object, "metadata");
    if (!data && !fill && !random && !bytes_at && shape)
        data = json_object_get(object, "data"); /* null, if it is there at all */
    int sources = (data != NULL) + (fill != NULL) + (random != NULL) + (bytes_at != NULL);
    if (sources != 1)
        return WIRE_FAIL(
            fault, WIRE_INVALID, "data", "a tensor needs exactly one of %s, but has %s",
            binary || bytes_at ? "data, fill, random and bytes_at" : "data, fill and random",
            sources ? "more" : "none");
    return (!data || read_data(document, data, dtype, tensor, fault)) &&
           (!fill || read_fill(document, fill, tensor, fault)) &&
           (!random || read_random(document, random, tensor, fault)) &&
           read_layout(document, shape, dtype, tensor, fault) &&
           (!strides ||
            read_binary_strides(document, strides, bytes_at != NULL, &tensor->layout, fault)) &&
           (!bytes_at || read_bytes_at(document, bytes_at, binary, tensor, fault)) &&
           wire_metadata_check(document, tensor->metadata, fault);
}

/* A NULL `out` only checks. */
static bool decode(const wire_tensor *tensor, void *out, wire_fault *fault)
{
    switch (tensor->source) {
    case WIRE_SOURCE_BASE64:
        return decode_base64(tensor, out, fault);
    case WIRE_SOURCE_NUMBERS:
        return decode_numbers(tensor, out, fault);
    case WIRE_SOURCE_FILL:
        return decode_fill(tensor, out, fault);
    case WIRE_SOURCE_RANDOM:
        return decode_random(tensor, out, fault);
    case WIRE_SOURCE_BYTES:
        if (out && tensor->payload.size > 0)
            memcpy(out, tensor->payload.at, tensor->payload.size);
    }
    return true;
}

/* Text may be long, so it is only measured, unless that shows that something is wrong. */
static bool check_payload(const wire_tensor *tensor, wire_fault *fault)
{
    if (tensor->source == WIRE_SOURCE_NUMBERS)
        return check_numbers(tensor, fault);
    bool may_fit =
        tensor->source == WIRE_SOURCE_BASE64 && (uint64_t)sc_layout_bytes(&tensor->layout) <=
                                                    (tensor->payload.size - strlen("\"\"")) * 3 / 4;
    return may_fit || decode(tensor, NULL, fault);
}

void wire_tensor_start(wire_tensor *tensor, const char *field)
{
    *tensor = (wire_tensor){0};
    if (field)
        memcpy(tensor->field, field, strnlen(field, sizeof tensor->field - 1));
}

bool wire_tensor_read(const wire_document *document, const json_t *object, const char *field,
                      const wire_span *binary, wire_tensor *tensor, wire_fault *fault)
{
    wire_tensor_start(tensor, field);
    return (read_members(document, object, binary, tensor, fault) &&
            check_payload(tensor, fault)) ||
           wire_fail_within(fault, field);
}

bool wire_tensor_read_data(const wire_document *document, const json_t *data, const char *field,
                           const sc_layout *layout, wire_tensor *tensor, wire_fault *fault)
{
    sc_layout dense = sc_layout_densified(layout);
    wire_tensor_start(tensor, field);
    tensor->layout = dense;
    return (read_data(document, data, dense.dtype, tensor, fault) &&
            check_payload(tensor, fault)) ||
           wire_fail_within(fault, field);
}

bool wire_tensor_read_array(wire_span array, sc_dtype dtype, const char *field, wire_tensor *tensor,
                            wire_fault *fault)
{
    wire_tensor_start(tensor, field);
    tensor->source = WIRE_SOURCE_NUMBERS;
    tensor->payload = array;
    tensor->label = "data";
    wire_nesting *nesting = &tensor->nesting;
    return (wire_check_bare_dtype(dtype, fault) &&
            wire_array_measure(array, dtype, tensor->label, nesting, fault) &&
            wire_layout_make(dtype, nesting->depth, nesting->lengths, &tensor->layout, fault)) ||
           wire_fail_within(fault, field);
}

bool wire_tensor_read_filler(const wire_document *document, const json_t *object,
                             wire_tensor *tensor, wire_fault *fault)
{
    const json_t *fill = wire_member(object, "fill");
    const json_t *random = wire_member(object, "random");
    *tensor = (wire_tensor){.source = WIRE_SOURCE_FILL, .payload = {"0", 1}, .label = "fill"};
    if (fill && random)
        return WIRE_FAIL(fault, WIRE_INVALID, "random", "give fill or random, but not both");
    return (!fill || read_fill(document, fill, tensor, fault)) &&
           (!random || read_random(document, random, tensor, fault));
}

bool wire_check_bare_dtype(sc_dtype dtype, wire_fault *fault)
{
    return !is_complex(dtype) ||
           WIRE_FAIL(fault, WIRE_INVALID, "dtype",
                     "a bare array cannot be %s, since [1, 2] could be one element or two: write "
                     "{\"dtype\": ..., \"shape\": ..., \"data\": ...}",
                     sc_dtypes[dtype].name);
}

bool wire_tensor_read_decoded(const wire_document *document, const json_t *object, uint64_t size,
                              wire_tensor *tensor, wire_fault *fault)
{
    wire_tensor_start(tensor, NULL);
    return read_members(document, object, NULL, tensor, fault) &&
           check_size(&tensor->layout, size, fault);
}

bool wire_tensor_decode(const wire_tensor *tensor, void *out, wire_fault *fault)
{
    return decode(tensor, out, fault) || wire_fail_within(fault, tensor->field);
}
