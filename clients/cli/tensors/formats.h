/* Which format a file has, and reading or writing a tensor in it. A fault starts with the path. */
#ifndef CLI_FORMATS_H
#define CLI_FORMATS_H

#include "files.h"

typedef enum file_kind {
    FILE_UNKNOWN, /* read as whatever its contents show, and written as .npy */
    FILE_NPY,
    FILE_JSON,
    FILE_RAW,
    FILE_CSV,
    FILE_TSV,
    FILE_TXT,
    FILE_LINES,   /* such as .edges and .dat: read as text, and otherwise as FILE_UNKNOWN */
    FILE_VECTORS, /* the same, with a size line */
    FILE_NPZ,
    FILE_SAFETENSORS,
    FILE_MARKET,  /* only imported */
    FILE_FOREIGN, /* a well-known format that is not offered, such as .pt */
} file_kind;

/* By its extension. */
file_kind file_kind_of(const char *path);

/* Whether it is read as lines of numbers. */
bool file_kind_is_text(file_kind kind);

/* Whether a word on the command line is itself a JSON tensor or array, and not a path. */
bool is_inline_tensor(const char *word);

/* Whether it is a number, true or false, as JSON spells them. */
bool is_inline_scalar(const char *word);

/* True for raw bytes, text and an inline array. */
bool file_needs_dtype(const char *path);

/*
 * By its extension, or a slash: whether a word on the command line is meant as a path. Those that
 * are only read need the slash, since graph.edges is as likely to be a stored tensor.
 */
bool looks_like_path(const char *word);

/* `path` may be "-" or an inline tensor. NumPy's magic wins over any `kind` but FILE_RAW. */
bool format_load(const char *path, file_kind kind, file_hints hints, host_tensor *tensor,
                 wire_fault *fault);

/* Refuses an extension that promises a format which cannot be written. */
bool format_check_writable(const char *path, wire_fault *fault);

/* Writes what the extension says. `name` is the tensor's in a file that can hold several. */
bool format_save(const char *path, const char *name, const host_tensor *tensor, wire_fault *fault);

#endif
