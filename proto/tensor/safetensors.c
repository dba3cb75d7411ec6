#include "proto/tensor/safetensors.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/params.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DATA_ALIGNMENT = 64 };

/* The format's own key is a valid tensor name. Such a tensor gets a tilde, which no name has. */
#define NOTES "__metadata__"
#define ESCAPED_NOTES NOTES "~"

static bool is_complex(sc_dtype dtype)
{
    return sc_dtypes[dtype].kind == SC_KIND_COMPLEX;
}

/* Writing */

static void write_note(wire_text *notes, const char *key, const char *name, const char *value)
{
    wire_text_printf(notes, "%s\"%s.%s\":", notes->size ? "," : "", key, name);
    wire_text_quote(notes, value);
}

static void write_entry(const wire_safetensor *tensor, uint64_t *offset, wire_text *out)
{
    const sc_layout *layout = &tensor->layout;
    int64_t shape[SC_MAX_RANK + 1];
    memcpy(shape, layout->shape, sizeof layout->shape);
    shape[layout->rank] = 2;
    uint64_t begin = *offset;
    *offset += (uint64_t)sc_layout_bytes(layout);

    wire_text_quote(out, strcmp(tensor->name, NOTES) == 0 ? ESCAPED_NOTES : tensor->name);
    wire_text_printf(out, ":{\"dtype\":\"%s\",\"shape\":", sc_dtypes[layout->dtype].safetensors);
    wire_text_integers(out, shape, (size_t)layout->rank + is_complex(layout->dtype));
    wire_text_printf(out, ",\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", begin, *offset);
}

void wire_safetensors_write(const wire_safetensor *tensors, size_t count, wire_text *out)
{
    size_t start = out->size;
    wire_text notes = {.allocator = out->allocator};
    uint64_t offset = 0;
    wire_text_printf(out, "%*s{", WIRE_SAFETENSORS_PREFIX, "");
    for (size_t i = 0; i < count; i++) {
        const wire_safetensor *tensor = &tensors[i];
        wire_text_add(out, i ? "," : "");
        write_entry(tensor, &offset, out);
        if (is_complex(tensor->layout.dtype))
            write_note(&notes, "scatterd.dtype", tensor->name,
                       sc_dtypes[tensor->layout.dtype].name);
        if (tensor->metadata)
            write_note(&notes, "scatterd.metadata", tensor->name, tensor->metadata);
    }
    if (notes.size > 0)
        wire_text_printf(out, ",\"" NOTES "\":{%s}", notes.at);
    out->failed |= notes.failed;
    wire_text_release(&notes);
    wire_text_printf(out, "}%*s", (int)((start - out->size - 1) % DATA_ALIGNMENT), "");

    uint64_t length = out->size - start - WIRE_SAFETENSORS_PREFIX;
    if (!out->failed)
        memcpy(out->at + start, &length, sizeof length);
}

/* Reading */

bool wire_safetensors_header_size(const char prefix[WIRE_SAFETENSORS_PREFIX], uint64_t file_size,
                                  size_t *size, wire_fault *fault)
{
    uint64_t length;
    memcpy(&length, prefix, sizeof length);
    *size = WIRE_SAFETENSORS_PREFIX + length;
    if (length > WIRE_SAFETENSORS_HEADER_MAX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it is not a safetensors file, or is damaged: its header claims %" PRIu64
                         " bytes, but may have %d",
                         length, WIRE_SAFETENSORS_HEADER_MAX);
    return *size <= file_size || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                                           "it is cut short: its header claims %" PRIu64
                                           " bytes, but the file has %" PRIu64,
                                           length, file_size);
}

/* A snapshot's file holds one tensor, and its keys have no name at the end. */
static const char *find_note(const json_t *root, const char *key, const char *name)
{
    const json_t *notes = json_object_get(root, NOTES);
    char named[64 + WIRE_NAME_MAX];
    snprintf(named, sizeof named, "%s.%s", key, name);
    const json_t *note = json_object_get(notes, named);
    if (!note && json_object_size(root) == 2)
        note = json_object_get(notes, key);
    return json_string_value(note);
}

static bool read_dtype(const char *code, sc_dtype *dtype, wire_fault *fault)
{
    *dtype = SC_COMPLEX64;
    if (strcmp(code, "C64") == 0)
        return true;
    for (*dtype = 0; sc_dtype_valid(*dtype); ++*dtype)
        if (!is_complex(*dtype) && strcmp(code, sc_dtypes[*dtype].safetensors) == 0)
            return true;
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its dtype is \"%s\", which cannot be stored",
                     wire_excerpt_of(code, strlen(code)).text);
}

/* `noted` is NULL, or the name of the dtype that the tensor had when it was written. */
static bool read_layout(const char *code, const json_t *sizes, const char *noted, sc_layout *layout,
                        wire_fault *fault)
{
    sc_dtype dtype;
    if (!read_dtype(code, &dtype, fault))
        return false;
    size_t rank = json_array_size(sizes);
    sc_dtype original;
    if (noted && sc_dtype_parse(noted, &original) && is_complex(original) &&
        sc_dtypes[original].part == dtype && rank > 0 &&
        json_integer_value(json_array_get(sizes, rank - 1)) == 2) {
        dtype = original;
        rank--;
    }
    if (rank > SC_MAX_RANK)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it has %zu axes, but may have %d", rank,
                         SC_MAX_RANK);
    int64_t shape[SC_MAX_RANK] = {0};
    for (size_t axis = 0; axis < rank; axis++) {
        if (!json_is_integer(json_array_get(sizes, axis)))
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its shape must hold whole numbers");
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    }
    return wire_layout_make(dtype, (int)rank, shape, layout, fault);
}

static bool read_entry(const json_t *root, json_t *entry, size_t header_size,
                       wire_safetensor *tensor, wire_fault *fault)
{
    const char *code;
    json_t *sizes;
    json_int_t begin, end;
    if (json_unpack(entry, "{ss so s[II!]}", "dtype", &code, "shape", &sizes, "data_offsets",
                    &begin, &end) != 0 ||
        !json_is_array(sizes))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it must have a dtype, a shape and two data_offsets");
    const char *noted = find_note(root, "scatterd.dtype", tensor->name);
    if (!read_layout(code, sizes, noted, &tensor->layout, fault))
        return false;
    tensor->metadata = find_note(root, "scatterd.metadata", tensor->name);
    tensor->offset = header_size + (uint64_t)begin;
    int64_t bytes = sc_layout_bytes(&tensor->layout);
    return (begin >= 0 && begin <= end && end - begin == bytes) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "its dtype and shape make %" PRId64
                     " bytes, but its data_offsets are [%lld, %lld]",
                     bytes, (long long)begin, (long long)end);
}

static bool fail_within_tensor(const wire_safetensor *tensor, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, NULL, "tensor \"%.160s\": %.260s", tensor->name,
                     inner.message);
}

/* An empty tensor comes before one that starts at the same place. */
static int compare_places(const void *left, const void *right)
{
    const wire_safetensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    int order = (sc_layout_bytes(&a->layout) > 0) - (sc_layout_bytes(&b->layout) > 0);
    return order ? order : strcmp(a->name, b->name);
}

static bool check_place(const wire_safetensor *tensor, uint64_t *next, uint64_t file_size,
                        wire_fault *fault)
{
    uint64_t bytes = (uint64_t)sc_layout_bytes(&tensor->layout);
    if (tensor->offset != *next)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s",
                         tensor->offset < *next ? "its bytes overlap those of another tensor"
                                                : "there is a gap before its bytes");
    *next += bytes;
    return *next <= file_size || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                                           "the file is cut short: it has %" PRIu64
                                           " bytes, but this tensor ends at %" PRIu64,
                                           file_size, *next);
}

static bool check_places(wire_safetensors *file, uint64_t next, uint64_t file_size,
                         wire_fault *fault)
{
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_places);
    for (size_t i = 0; i < file->count; i++)
        if (!check_place(&file->tensors[i], &next, file_size, fault))
            return fail_within_tensor(&file->tensors[i], fault);
    return next == file_size ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "its last %" PRIu64 " bytes belong to no tensor",
                     file_size - next);
}

bool wire_safetensors_read(wire_span header, uint64_t file_size, wire_safetensors *file,
                           wire_fault *fault)
{
    json_error_t error;
    json_t *root =
        json_loadb(header.at + WIRE_SAFETENSORS_PREFIX, header.size - WIRE_SAFETENSORS_PREFIX,
                   JSON_REJECT_DUPLICATES, &error);
    *file = (wire_safetensors){.root = root};
    if (!json_is_object(root))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its header is damaged: %s",
                         root ? "it is not a JSON object" : error.text);
    file->tensors = calloc(json_object_size(root) + 1, sizeof *file->tensors);
    if (!file->tensors)
        return WIRE_FAIL_MEMORY(fault, "the header");

    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, NOTES) == 0)
            continue;
        wire_safetensor *tensor = &file->tensors[file->count++];
        tensor->name = strcmp(key, ESCAPED_NOTES) == 0 ? NOTES : key;
        if (!read_entry(root, json_object_iter_value(at), header.size, tensor, fault))
            return fail_within_tensor(tensor, fault);
    }
    return check_places(file, header.size, file_size, fault);
}

void wire_safetensors_release(wire_safetensors *file)
{
    free(file->tensors);
    json_decref(file->root);
    *file = (wire_safetensors){0};
}
