#include "files.h"

#include "output.h"

#include "base/layout.h"
#include "cli/text/table.h"
#include "proto/tensor/encoder.h"
#include "proto/tensor/npy.h"
#include "proto/tensor/sniff.h"
#include "proto/tensor/upload.h"
#include "proto/text/unicode.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { CHUNK = 256 << 10, HUGE_PAGE = 2 << 20 };

static bool resize(void *context, size_t size, void **memory, wire_fault *fault)
{
    host_tensor *tensor = context;
    void *resized = realloc(tensor->data, size ? size : 1);
    if (!resized)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "there is no memory for %zu bytes", size);
    /* Faulting in small pages takes longer than reading a file into them. */
    size_t skipped = -(uintptr_t)resized % HUGE_PAGE;
    if (size > skipped + HUGE_PAGE)
        madvise((char *)resized + skipped, size - skipped, MADV_HUGEPAGE);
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

static FILE *open_input(const char *path)
{
    return strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
}

static void close_input(FILE *file)
{
    if (file != stdin)
        fclose(file);
}

bool file_read_chunk(FILE *file, wire_text *text, wire_fault *fault)
{
    if (!wire_text_reserve(text, CHUNK))
        return WIRE_FAIL_MEMORY(fault, "the file");
    text->size += fread(text->at + text->size, 1, CHUNK, file);
    text->at[text->size] = '\0';
    return !ferror(file) || WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s", strerror(errno));
}

/* NumPy saves the floats that it lacks as void, and then only their size is known. */
static bool is_void_npy(wire_span header)
{
    wire_fault ignored;
    wire_npy npy;
    return !wire_npy_read_header(header, NULL, &npy, &ignored) &&
           (wire_npy_read_header(header, &(sc_dtype){SC_BFLOAT16}, &npy, &ignored) ||
            wire_npy_read_header(header, &(sc_dtype){SC_FLOAT8_E5M2}, &npy, &ignored));
}

bool npy_choose_dtype(wire_span start, const char **dtype, wire_fault *fault)
{
    size_t size;
    if (start.size < WIRE_NPY_PREFIX_SIZE || wire_sniff_start(start) != WIRE_SNIFFED_NPY ||
        !wire_npy_header_size(start.at, &size, fault) || size > start.size ||
        !is_void_npy((wire_span){start.at, size})) {
        *dtype = NULL;
        return true;
    }
    return *dtype || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                               "it has a void type; say what it holds with --dtype bfloat16, "
                               "float8_e4m3fn or float8_e5m2");
}

uint64_t file_length(FILE *file)
{
    struct stat status;
    bool is_known = file != stdin && fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
    return is_known ? (uint64_t)status.st_size : WIRE_UNKNOWN_SIZE;
}

static bool decode(FILE *file, bool is_raw, file_hints hints, wire_text *chunk, host_tensor *tensor,
                   wire_fault *fault)
{
    if (is_raw && (!hints.dtype || !hints.shape))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "raw bytes need --dtype and --shape");
    wire_span start = {chunk->at, chunk->size};
    if (!is_raw && wire_sniff_start(start) != WIRE_SNIFFED_ARRAY &&
        !npy_choose_dtype(start, &hints.dtype, fault))
        return false;
    wire_upload_options options = {.dtype = hints.dtype,
                                   .shape = is_raw ? hints.shape : NULL,
                                   .length = file_length(file),
                                   .is_file = true,
                                   .settings = hints.settings,
                                   .sink = {.resize = resize, .context = tensor}};
    wire_upload *upload = wire_upload_create(&options, fault);
    bool ok = upload != NULL;
    while (ok && chunk->size > 0) {
        ok = wire_upload_feed(upload, chunk->at, chunk->size, fault);
        chunk->size = 0;
        ok = ok && file_read_chunk(file, chunk, fault);
    }
    ok = ok && wire_upload_finish(upload, &tensor->layout, &tensor->metadata, fault);
    json_incref(tensor->metadata);
    wire_upload_destroy(upload);
    return ok;
}

typedef enum reading { AS_DESCRIBED, AS_RAW, AS_TEXT } reading;

/* Where columns are chosen, a line may start with any word, such as "{". */
static bool is_lines(wire_span start, const text_options *options)
{
    wire_sniffed found = wire_sniff_start(start);
    return options->columns || options->ids ||
           (found != WIRE_SNIFFED_NPY && found != WIRE_SNIFFED_OBJECT);
}

/* Closes the file. */
static bool load(FILE *file, const char *name, reading how, file_hints hints, host_tensor *tensor,
                 wire_fault *fault)
{
    *tensor = (host_tensor){0};
    if (!file)
        return file_fail(name, fault);
    wire_text chunk = {0};
    bool ok = file_read_chunk(file, &chunk, fault);
    wire_span start = {chunk.at, chunk.size};
    if (ok && how == AS_TEXT && is_lines(start, &hints.text))
        ok = table_read(file, start, hints, tensor, fault);
    else if (ok)
        ok = decode(file, how == AS_RAW, hints, &chunk, tensor, fault);
    wire_text_release(&chunk);
    close_input(file);
    if (!ok)
        host_release(tensor);
    return ok || wire_fail_within(fault, name);
}

bool file_load(const char *path, bool is_raw, file_hints hints, host_tensor *tensor,
               wire_fault *fault)
{
    return load(open_input(path), path, is_raw ? AS_RAW : AS_DESCRIBED, hints, tensor, fault);
}

bool file_load_text(const char *path, file_hints hints, host_tensor *tensor, wire_fault *fault)
{
    return load(open_input(path), path, AS_TEXT, hints, tensor, fault);
}

bool memory_load(wire_span bytes, const char *name, file_hints hints, host_tensor *tensor,
                 wire_fault *fault)
{
    return load(fmemopen((char *)bytes.at, bytes.size, "r"), name, AS_DESCRIBED, hints, tensor,
                fault);
}

/* An error in writing is left in the stream. */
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
    return true;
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
    output file;
    return output_open(&file, path, fault) &&
           output_close(&file, write_encoding(file.stream, &encoding, fault), fault);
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
        ok = file_read_chunk(file, &bytes, fault);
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
