#include "formats.h"

#include "npz.h"
#include "output.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "cli/text/market.h"
#include "cli/text/table.h"
#include "proto/number/number.h"
#include "proto/tensor/safetensors.h"
#include "proto/tensor/sniff.h"
#include "proto/text/unicode.h"

#include <ctype.h>
#include <stdlib.h>
#include <xxhash.h>

file_kind file_kind_of(const char *path)
{
    /* In these lists each extension stands between two dots. */
    static const char foreign[] =
        ".pt.pth.ckpt.pkl.pickle.joblib.onnx.pb.tflite.keras.gguf.msgpack.h5.hdf5.hdf.nc.mat."
        "zarr.rds.parquet.arrow.feather.avro.orc.xls.xlsx.ods.jsonl.yaml.yml.xml.png.jpg.jpeg.tif."
        "tiff.wav.zip.tar.tgz.gz.bz2.xz.zst.7z.";
    static const char *const extensions[] = {
        [FILE_NPY] = ".npy.",
        [FILE_JSON] = ".json.",
        [FILE_RAW] = ".bin.raw.",
        [FILE_CSV] = ".csv.",
        [FILE_TSV] = ".tsv.",
        [FILE_TXT] = ".txt.",
        [FILE_NPZ] = ".npz.",
        [FILE_SAFETENSORS] = ".safetensors.",
        [FILE_LINES] = ".edges.edgelist.cites.dat.",
        [FILE_VECTORS] = ".vec.",
        [FILE_MARKET] = ".mtx.",
        [FILE_FOREIGN] = foreign,
    };
    const char *dot = strrchr(path, '.');
    char word[16];
    if (!dot || (size_t)snprintf(word, sizeof word, "%s.", dot) >= sizeof word)
        return FILE_UNKNOWN;
    for (file_kind kind = FILE_NPY; kind <= FILE_FOREIGN; kind++)
        if (strcasestr(extensions[kind], word))
            return kind;
    return FILE_UNKNOWN;
}

static bool is_written_as_text(file_kind kind)
{
    return kind == FILE_CSV || kind == FILE_TSV || kind == FILE_TXT;
}

bool file_kind_is_text(file_kind kind)
{
    return is_written_as_text(kind) || kind == FILE_LINES || kind == FILE_VECTORS;
}

static bool is_writable(file_kind kind)
{
    return kind != FILE_FOREIGN && kind != FILE_MARKET;
}

static bool is_inline_array(const char *word)
{
    return *word == '[' && word[strlen(word) - 1] == ']';
}

bool is_inline_tensor(const char *word)
{
    return word[strspn(word, " \t\r\n")] == '{' || is_inline_array(word);
}

bool is_inline_scalar(const char *word)
{
    return wire_number_parse_all(wire_span_of(word), SC_FLOAT64, &(double){0}) == WIRE_NUMBER_OK ||
           strcmp(word, "true") == 0 || strcmp(word, "false") == 0;
}

bool file_needs_dtype(const char *path)
{
    return file_kind_of(path) == FILE_RAW || file_kind_is_text(file_kind_of(path)) ||
           is_inline_array(path);
}

bool looks_like_path(const char *word)
{
    file_kind kind = file_kind_of(word);
    return strchr(word, '/') || strcmp(word, "-") == 0 ||
           (kind != FILE_UNKNOWN && kind != FILE_LINES && kind != FILE_VECTORS &&
            is_writable(kind));
}

/* Reading */

/* Whether the bytes are lines of numbers, however few. */
static bool holds_text(wire_span bytes)
{
    bool has_separator = false;
    wire_span_skip(&bytes, wire_starts_with(bytes, WIRE_UTF8_MARK) ? strlen(WIRE_UTF8_MARK) : 0);
    for (size_t i = 0; i < bytes.size; i++) {
        if (!isprint((unsigned char)bytes.at[i]) && !wire_is_space(bytes.at[i]))
            return false;
        has_separator |= strchr(",; \t\n", bytes.at[i]) != NULL;
    }
    host_tensor numbers = {0};
    wire_fault ignored;
    file_hints hints = {"float64", .text.rounds = true};
    FILE *file = has_separator ? fmemopen((char *)bytes.at, bytes.size, "r") : NULL;
    bool is_table = file && table_read(file, wire_span_of(""), hints, &numbers, &ignored);
    if (file)
        fclose(file);
    host_release(&numbers);
    return is_table;
}

/* Nothing but --shape says that this file is raw, so its length may fit by chance. */
static bool load_presumed_raw(const char *path, bool may_be_text, file_hints hints,
                              host_tensor *tensor, wire_fault *fault)
{
    if (!file_load(path, true, hints, tensor, fault))
        return false;
    if (tensor->layout.dtype == SC_UINT8 || tensor->layout.dtype == SC_INT8)
        return true; /* a tensor of bytes may rightly hold any file */
    wire_span bytes = {tensor->data, (size_t)sc_layout_bytes(&tensor->layout)};
    bool is_text = holds_text(bytes);
    wire_sniffed found = is_text ? WIRE_SNIFFED_NUMBERS : wire_sniff(bytes);
    if (found == WIRE_SNIFFED_NOTHING)
        return true;
    host_release(tensor);
    if (is_text && may_be_text)
        return file_load_text(path, hints, tensor, fault);
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: it looks like %s, not raw bytes; %s", path,
                     wire_sniffed_phrase(found),
                     found == WIRE_SNIFFED_NUMBERS
                         ? "name it .txt or .bin, or give put --format text or --format raw"
                         : "leave out --shape, or name it .bin to read it as raw bytes");
}

/* Dumps of raw bytes are often called .dat too. */
static bool has_raw_length(const char *path, file_hints hints)
{
    sc_layout layout;
    struct stat status;
    return hints.shape && wire_layout_parse(hints.dtype, hints.shape, &layout, &(wire_fault){0}) &&
           stat(path, &status) == 0 && status.st_size == sc_layout_bytes(&layout);
}

static bool fail_kind(const char *path, const char *problem, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: %s", path, problem);
}

bool format_load(const char *path, file_kind kind, file_hints hints, host_tensor *tensor,
                 wire_fault *fault)
{
    *tensor = (host_tensor){0};
    bool has_columns = hints.text.columns || hints.text.ids;
    bool is_open = kind == FILE_UNKNOWN || kind == FILE_FOREIGN;
    hints.text.has_size_line = kind == FILE_VECTORS;
    if (kind == FILE_MARKET)
        return fail_kind(path, MARKET_ADVICE, fault);
    if (has_columns && (is_inline_tensor(path) || !(is_open || file_kind_is_text(kind))))
        return fail_kind(path, "--columns and --ids are for text files", fault);
    if (is_inline_tensor(path))
        return memory_load(wire_span_of(path), "the inline tensor", hints, tensor, fault);
    if ((kind == FILE_LINES || kind == FILE_VECTORS) && !has_columns && has_raw_length(path, hints))
        return load_presumed_raw(path, true, hints, tensor, fault);
    if (has_columns || file_kind_is_text(kind))
        return file_load_text(path, hints, tensor, fault);
    if (hints.shape && kind != FILE_NPY && kind != FILE_JSON && kind != FILE_RAW)
        return load_presumed_raw(path, false, hints, tensor, fault);
    return file_load(path, kind == FILE_RAW, hints, tensor, fault) ||
           (strstr(fault->message, "\"weight_map\"") &&
            fail_kind(path, "it is a model's index; scatterctl import stores its tensors", fault));
}

/* Writing */

static bool write_safetensors(FILE *file, const char *name, const host_tensor *tensor)
{
    char *metadata = json_dumps(tensor->metadata, JSON_COMPACT);
    wire_text header = {0};
    size_t bytes = (size_t)sc_layout_bytes(&tensor->layout);
    wire_safetensor entry = {name, tensor->layout, metadata, .has_checksum = true,
                             .checksum = XXH3_64bits(tensor->data, bytes)};
    wire_safetensors_write(&entry, 1, &header);
    bool ok = !header.failed && fwrite(header.at, 1, header.size, file) == header.size &&
              fwrite(tensor->data, 1, bytes, file) == bytes;
    wire_text_release(&header);
    free(metadata);
    return ok;
}

bool format_check_writable(const char *path, wire_fault *fault)
{
    return is_writable(file_kind_of(path)) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "%s: %s files cannot be written; use .npy, .npz, .safetensors, .json, .csv, "
                     ".tsv, .txt or .bin",
                     path, strrchr(path, '.'));
}

static bool write_as(file_kind kind, const output *file, const char *name,
                     const host_tensor *tensor, wire_fault *fault)
{
    if (kind == FILE_NPZ)
        return npz_save(file->partial ? file->partial : file->path, name, tensor, fault) ||
               wire_fail_within(fault, file->path);
    if (kind == FILE_SAFETENSORS)
        return write_safetensors(file->stream, name, tensor) || file_fail(file->path, fault);
    if (!table_check_dtype(tensor->layout.dtype, fault))
        return wire_fail_within(fault, file->path);
    int separator = kind == FILE_CSV ? ',' : kind == FILE_TSV ? '\t' : ' ';
    return table_write(file->stream, separator, tensor) || file_fail(file->path, fault);
}

bool format_save(const char *path, const char *name, const host_tensor *tensor, wire_fault *fault)
{
    file_kind kind = file_kind_of(path);
    if (kind != FILE_NPZ && kind != FILE_SAFETENSORS && !is_written_as_text(kind))
        return file_save(path,
                         kind == FILE_RAW    ? WIRE_FORMAT_RAW
                         : kind == FILE_JSON ? WIRE_FORMAT_VALUES
                                             : WIRE_FORMAT_NPY,
                         NULL, tensor, fault);
    output file;
    return output_open(&file, path, fault) &&
           output_close(&file, write_as(kind, &file, name, tensor, fault), fault);
}
