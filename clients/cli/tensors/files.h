/* Tensors in this process, and .npy, JSON and raw files. A fault's message starts with the path. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "proto/json/document.h"
#include "proto/tensor/keyed.h"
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

/* What a file may not say of itself, spelled as in a query. Each may be NULL. */
typedef struct file_hints {
    const char *dtype;             /* of raw bytes, text, a bare JSON array, or a void .npy file */
    const char *shape;             /* of raw bytes or text */
    wire_table_settings *settings; /* takes those of a keyed table, which is otherwise refused */
} file_hints;

/*
 * One --dtype serves files of several types, so a .npy file takes it only if its type is void. Sets
 * *dtype to NULL for any other file that starts with these bytes.
 */
bool npy_choose_dtype(wire_span start, const char **dtype, wire_fault *fault);

/* Reads raw bytes if `is_raw`, and otherwise .npy or JSON. "-" is standard input. */
bool file_load(const char *path, bool is_raw, file_hints hints, host_tensor *tensor,
               wire_fault *fault);

/* The same for .npy or JSON that is in memory. `name` is for messages. */
bool memory_load(wire_span bytes, const char *name, file_hints hints, host_tensor *tensor,
                 wire_fault *fault);

/* "-" is standard output. JSON ends with a new line. `key` is NULL, or one to wrap it under. */
bool file_save(const char *path, wire_format format, const char *key, const host_tensor *tensor,
               wire_fault *fault);

/* Appends the whole file to `text`, as UTF-8 without a byte order mark. */
bool file_read_text(const char *path, wire_text *text, wire_fault *fault);

#endif
