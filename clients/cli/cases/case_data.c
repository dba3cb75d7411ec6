/* Makes the elements of a case's tensors. */
#include "cases.h"
#include "cli/tensors/element.h"
#include "cli/tensors/formats.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/tensor.h"

#include <math.h>
#include <unistd.h>

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* By name, so that adding a case to a file changes the data of no other. */
static uint64_t mix_in(uint64_t state, const char *text)
{
    for (; *text; text++)
        state = next_random(&state) ^ (unsigned char)*text;
    return state;
}

/* In [0, 1). */
static double next_uniform(uint64_t *state)
{
    return (double)(next_random(state) >> 11) * 0x1p-53;
}

/* By Box and Muller's method: in [0, 1), with three standard deviations to either end. */
static double next_normal(uint64_t *state)
{
    for (;;) {
        double radius = sqrt(-2 * log(1 - next_uniform(state)));
        double fraction = 0.5 + radius * cos(2 * M_PI * next_uniform(state)) / 6;
        if (fraction >= 0 && fraction < 1)
            return fraction;
    }
}

static long double next_value(const case_tensor *tensor, bool is_whole, uint64_t *state)
{
    long double fraction =
        tensor->source == CASE_NORMAL ? next_normal(state) : next_random(state) * 0x1p-64L;
    long double offset = fraction * (tensor->high - tensor->low + is_whole);
    return fminl(tensor->low + (is_whole ? floorl(offset) : offset), tensor->high);
}

static void generate(const case_tensor *tensor, uint64_t state, char *out)
{
    sc_dtype part = sc_dtypes[tensor->layout.dtype].part;
    size_t size = sc_dtypes[part].size;
    size_t count = (size_t)sc_layout_bytes(&tensor->layout) / size;
    for (size_t i = 0; i < count; i++)
        element_store(part, next_value(tensor, sc_dtypes[part].kind != SC_KIND_FLOAT, &state),
                      out + i * size);
    if (count < 2)
        return;
    /* Bugs show at the ends of a range, so both ends are put in. */
    size_t lowest = next_random(&state) % count;
    size_t highest = (lowest + 1 + next_random(&state) % (count - 1)) % count;
    element_store(part, tensor->low, out + lowest * size);
    element_store(part, tensor->high, out + highest * size);
}

static bool imply_layout(wire_span text, sc_dtype dtype, sc_layout *layout, wire_fault *fault)
{
    wire_nesting nesting;
    if (!wire_array_measure(text, dtype, "value", &nesting, fault))
        return false;
    int rank = nesting.depth - (sc_dtypes[dtype].kind == SC_KIND_COMPLEX && nesting.depth > 0);
    return wire_layout_make(dtype, rank, nesting.lengths, layout, fault);
}

static bool decode_inline(const case_file *file, const case_tensor *tensor, host_tensor *out,
                          wire_fault *fault)
{
    wire_tensor value = {.layout = tensor->layout, .source = WIRE_SOURCE_FILL, .label = "value"};
    wire_document_source(file->document, tensor->value, &value.payload);
    if (!tensor->has_shape &&
        !imply_layout(value.payload, value.layout.dtype, &value.layout, fault))
        return false;
    if (value.payload.at[0] == '[' && !wire_tensor_read_data(file->document, tensor->value, "value",
                                                             &value.layout, &value, fault))
        return false;
    return host_allocate(out, &value.layout, fault) && wire_tensor_decode(&value, out->data, fault);
}

/* Beside the case file if it is there, or else in the working folder. */
static void locate(const char *case_path, const char *written, wire_text *path)
{
    const char *slash = strrchr(case_path, '/');
    size_t folder = slash && *written != '/' ? (size_t)(slash + 1 - case_path) : 0;
    wire_text_append(path, case_path, folder);
    wire_text_add(path, written);
    if (path->failed)
        return;
    for (char *at = path->at + folder; (at = strchr(at, '\\'));)
        *at = '/';
    if (access(path->at, F_OK) != 0 && access(path->at + folder, F_OK) == 0)
        memmove(path->at, path->at + folder, path->size - folder + 1);
}

static bool load_path(const char *path, const case_tensor *tensor, host_tensor *out,
                      wire_fault *fault)
{
    const sc_layout *wanted = &tensor->layout;
    bool is_raw = file_kind_of(path) == FILE_RAW;
    if (is_raw && (!tensor->has_dtype || !tensor->has_shape))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: raw bytes need a type and a shape", path);
    wire_shape_param shape = wire_shape_param_of(wanted);
    file_hints hints = {tensor->has_dtype ? sc_dtypes[wanted->dtype].name : NULL,
                        .shape = shape.text};
    if (!file_load(path, is_raw, hints, out, fault))
        return false;
    if (tensor->has_dtype && out->layout.dtype != wanted->dtype)
        return WIRE_FAIL(fault, WIRE_INVALID, "type", "%s holds %s, but type is %s", path,
                         sc_dtypes[out->layout.dtype].name, hints.dtype);
    return !tensor->has_shape || sc_layout_same_shape(&out->layout, wanted) ||
           WIRE_FAIL(fault, WIRE_INVALID, "shape", "%s has shape %s, but shape is %s", path,
                     sc_shape_text_of(out->layout.rank, out->layout.shape).text,
                     sc_shape_text_of(wanted->rank, wanted->shape).text);
}

static bool load_file(const case_file *file, const case_tensor *tensor, host_tensor *out,
                      wire_fault *fault)
{
    wire_text path = {0};
    locate(file->path, json_string_value(tensor->value), &path);
    bool ok =
        path.failed ? WIRE_FAIL_MEMORY(fault, "a path") : load_path(path.at, tensor, out, fault);
    wire_text_release(&path);
    return ok;
}

bool case_tensor_make(const case_file *file, const test_case *test, const case_tensor *tensor,
                      uint64_t seed, host_tensor *out, wire_fault *fault)
{
    wire_excerpt place = case_tensor_place(test, tensor);
    *out = (host_tensor){0};
    bool ok;
    if (tensor->source == CASE_INLINE) {
        ok = decode_inline(file, tensor, out, fault);
    } else if (tensor->source == CASE_FILE) {
        ok = load_file(file, tensor, out, fault);
    } else {
        ok = host_allocate(out, &tensor->layout, fault);
        if (ok)
            generate(tensor, mix_in(mix_in(seed, test->name), place.text), out->data);
    }
    if (ok)
        return true;
    host_release(out);
    wire_fail_within(fault, place.text);
    return case_fail_within(file, test, fault);
}
