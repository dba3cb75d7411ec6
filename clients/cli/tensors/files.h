/* Tensors in this process, and the files that hold them. A fault's message starts with the path. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "proto/json/document.h"
#include "proto/tensor/params.h"

#include <stdio.h>

/* Row-major. Owns what it points to; all zero is fine to release. */
typedef struct host_tensor {
    sc_layout layout;
    void *data;
    json_t *metadata; /* from a JSON file, or NULL */
} host_tensor;

bool host_allocate(host_tensor *tensor, const sc_layout *layout, wire_fault *fault);
void host_release(host_tensor *tensor);

/* What a file may not say of itself, spelled as in a query. Either may be NULL. */
typedef struct file_hints {
    const char *dtype; /* of raw bytes; "bfloat16" also names the void type of a .npy file */
    const char *shape; /* of raw bytes */
} file_hints;

/* By its extension: .bin and .raw are raw bytes, .json is numbers, and all else is .npy. */
wire_format file_format_of(const char *path);

/* By its extension, or a slash: whether a word on the command line is meant as a path. */
bool looks_like_path(const char *word);

/* Reads raw bytes if `is_raw`, and otherwise .npy or JSON. "-" is standard input. */
bool file_load(const char *path, bool is_raw, file_hints hints, host_tensor *tensor,
               wire_fault *fault);

/* The same for tensor JSON that is at hand. */
bool text_load(const char *text, host_tensor *tensor, wire_fault *fault);

/* "-" is standard output. JSON ends with a new line. `key` is NULL, or one to wrap it under. */
bool file_save(const char *path, wire_format format, const char *key, const host_tensor *tensor,
               wire_fault *fault);

/* Appends the whole file to `text`, as UTF-8 without a byte order mark. */
bool file_read_text(const char *path, wire_text *text, wire_fault *fault);

/* Describes errno. Always returns false. */
bool file_fail(const char *path, wire_fault *fault);

#endif
