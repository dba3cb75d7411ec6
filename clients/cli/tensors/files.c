#include "files.h"

#include "base/layout.h"
#include "proto/tensor/encoder.h"
#include "proto/tensor/npy.h"
#include "proto/tensor/upload.h"
#include "proto/text/unicode.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

enum { CHUNK = 256 << 10 };

static bool resize(void *context, size_t size, void **memory, wire_fault *fault)
{
    host_tensor *tensor = context;
    void *resized = realloc(tensor->data, size ? size : 1);
    if (!resized)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "there is no memory for %zu bytes", size);
    *memory = tensor->data = resized;
    return true;
}

bool host_allocate(host_tensor *tensor, const sc_layout *layout, wire_fault *fault)
{
    *tensor = (host_tensor){.layout = *layout};
    return resize(tensor, (size_t)sc_layout_bytes(layout), &tensor->data, fault);
}

void host_release(host_tensor *tensor)
{
    free(tensor->data);
    json_decref(tensor->metadata);
    *tensor = (host_tensor){0};
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

wire_format file_format_of(const char *path)
{
    if (has_extension(path, "bin") || has_extension(path, "raw"))
        return WIRE_FORMAT_RAW;
    return has_extension(path, "json") ? WIRE_FORMAT_VALUES : WIRE_FORMAT_NPY;
}

bool looks_like_path(const char *word)
{
    return strchr(word, '/') || strcmp(word, "-") == 0 || has_extension(word, "npy") ||
           has_extension(word, "npz") || file_format_of(word) != WIRE_FORMAT_NPY;
}

bool file_fail(const char *path, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: %s", path, strerror(errno));
}

static FILE *open_input(const char *path)
{
    return strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
}

static void close_input(FILE *file)
{
    if (file != stdin)
        fclose(file);
}

/* Appends up to CHUNK bytes; none at the end of the file. */
static bool read_chunk(FILE *file, wire_text *text, wire_fault *fault)
{
    if (!wire_text_reserve(text, CHUNK))
        return WIRE_FAIL_MEMORY(fault, "the file");
    text->size += fread(text->at + text->size, 1, CHUNK, file);
    text->at[text->size] = '\0';
    return !ferror(file) || WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s", strerror(errno));
}

/* One --dtype serves files of several types, so it is passed on only to a header that needs it. */
static bool is_void_npy(wire_span start)
{
    wire_fault ignored;
    wire_npy npy;
    size_t size;
    return start.size >= WIRE_NPY_PREFIX_SIZE && wire_starts_with(start, WIRE_NPY_MAGIC) &&
           wire_npy_header_size(start.at, &size, &ignored) && size <= start.size &&
           wire_npy_read_header((wire_span){start.at, size}, &(sc_dtype){SC_BFLOAT16}, &npy,
                                &ignored);
}

static uint64_t length_of(FILE *file)
{
    struct stat status;
    bool is_known = file != stdin && fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
    return is_known ? (uint64_t)status.st_size : WIRE_UNKNOWN_SIZE;
}

static bool decode(FILE *file, bool is_raw, file_hints hints, wire_text *chunk, host_tensor *tensor,
                   wire_fault *fault)
{
    if (!read_chunk(file, chunk, fault))
        return false;
    bool needs_dtype = is_raw || is_void_npy((wire_span){chunk->at, chunk->size});
    if (needs_dtype && (!hints.dtype || (is_raw && !hints.shape)))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s",
                         is_raw ? "raw bytes need --dtype and --shape"
                                : "it has a void type; if that is bfloat16, say --dtype bfloat16");
    wire_upload_options options = {.dtype = needs_dtype ? hints.dtype : NULL,
                                   .shape = is_raw ? hints.shape : NULL,
                                   .length = length_of(file),
                                   .is_file = true,
                                   .sink = {.resize = resize, .context = tensor}};
    wire_upload *upload = wire_upload_create(&options, fault);
    bool ok = upload != NULL;
    while (ok && chunk->size > 0) {
        ok = wire_upload_feed(upload, chunk->at, chunk->size, fault);
        chunk->size = 0;
        ok = ok && read_chunk(file, chunk, fault);
    }
    ok = ok && wire_upload_finish(upload, &tensor->layout, &tensor->metadata, fault);
    json_incref(tensor->metadata);
    wire_upload_destroy(upload);
    return ok;
}

/* Closes the file. */
static bool load(FILE *file, const char *name, bool is_raw, file_hints hints, host_tensor *tensor,
                 wire_fault *fault)
{
    *tensor = (host_tensor){0};
    if (!file)
        return file_fail(name, fault);
    wire_text chunk = {0};
    bool ok = decode(file, is_raw, hints, &chunk, tensor, fault);
    wire_text_release(&chunk);
    close_input(file);
    if (!ok)
        host_release(tensor);
    return ok || wire_fail_within(fault, name);
}

bool file_load(const char *path, bool is_raw, file_hints hints, host_tensor *tensor,
               wire_fault *fault)
{
    return load(open_input(path), path, is_raw, hints, tensor, fault);
}

bool text_load(const char *text, host_tensor *tensor, wire_fault *fault)
{
    return load(fmemopen((char *)text, strlen(text), "r"), "the inline tensor", false,
                (file_hints){0}, tensor, fault);
}

static bool write_encoding(FILE *file, const wire_encoding *encoding, wire_fault *fault)
{
    char chunk[64 << 10];
    wire_encoder *encoder = wire_encoder_create(encoding, NULL, fault);
    if (!encoder)
        return false;
    size_t size;
    do
        size = (size_t)wire_encoder_pull(encoder, chunk, sizeof chunk);
    while (size > 0 && fwrite(chunk, 1, size, file) == size);
    wire_encoder_destroy(encoder);
    return (size == 0 && fflush(file) == 0) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s", strerror(errno));
}

bool file_save(const char *path, wire_format format, const char *key, const host_tensor *tensor,
               wire_fault *fault)
{
    char before[64];
    snprintf(before, sizeof before, "{\"%s\":", key ? key : "");
    wire_encoding encoding = {.format = format,
                              .layout = tensor->layout,
                              .before = key ? before : NULL,
                              .after = key ? "}\n" : "\n",
                              .data = tensor->data};
    if (strcmp(path, "-") == 0)
        return write_encoding(stdout, &encoding, fault) ||
               wire_fail_within(fault, "standard output");
    FILE *file = fopen(path, "wb");
    if (!file)
        return file_fail(path, fault);
    bool ok = write_encoding(file, &encoding, fault) || wire_fail_within(fault, path);
    return (fclose(file) == 0 || file_fail(path, fault)) && ok;
}

bool file_read_text(const char *path, wire_text *text, wire_fault *fault)
{
    FILE *file = open_input(path);
    if (!file)
        return file_fail(path, fault);
    wire_text bytes = {0};
    wire_text converted = {0};
    bool ok = true;
    while (ok && !feof(file))
        ok = read_chunk(file, &bytes, fault);
    close_input(file);

    wire_span span = {bytes.at, bytes.size};
    ok = ok && wire_to_utf8(&span, &converted, fault);
    if (ok)
        wire_text_append(text, span.at, span.size);
    wire_text_release(&bytes);
    wire_text_release(&converted);
    return (ok && (!text->failed || WIRE_FAIL_MEMORY(fault, "the file"))) ||
           wire_fail_within(fault, path);
}
