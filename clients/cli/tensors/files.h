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

typedef enum header_rule { HEADER_UNSAID, HEADER_PRESENT, HEADER_ABSENT } header_rule;

/* How to read lines of numbers. All zero reads every column, and says nothing. */
typedef struct text_options {
    const char *columns;    /* NULL, or as for --columns */
    const char *ids;        /* NULL, or as for --ids */
    host_tensor *found_ids; /* takes that column */
    header_rule header;
    bool rounds;        /* an integer may change on becoming a float */
    bool has_size_line; /* is likely to, as a .vec file is */

    __attribute__((format(printf, 1, 2))) void (*note)(const char *format, ...);

    /* In bytes. `total` may be WIRE_UNKNOWN_SIZE, and equals `done` in the last call. */
    void (*progress)(uint64_t done, uint64_t total);
} text_options;

/* What a file may not say of itself, spelled as in a query. Each may be NULL. */
typedef struct file_hints {
    const char *dtype;             /* of raw bytes, text, a bare JSON array, or a void .npy file */
    const char *shape;             /* of raw bytes or text */
    wire_table_settings *settings; /* takes those of a keyed table, which is otherwise refused */
    text_options text;
} file_hints;

/*
 * One --dtype serves files of several types, so a .npy file takes it only if its type is void. Sets
 * *dtype to NULL for any other file that starts with these bytes.
 */
bool npy_choose_dtype(wire_span start, const char **dtype, wire_fault *fault);

/* Reads raw bytes if `is_raw`, and otherwise .npy or JSON. "-" is standard input. */
bool file_load(const char *path, bool is_raw, file_hints hints, host_tensor *tensor,
               wire_fault *fault);

/* Reads lines of numbers, unless the file turns out to be .npy or a JSON object. */
bool file_load_text(const char *path, file_hints hints, host_tensor *tensor, wire_fault *fault);

/* Reads .npy or JSON that is in memory. `name` is for messages. */
bool memory_load(wire_span bytes, const char *name, file_hints hints, host_tensor *tensor,
                 wire_fault *fault);

/* "-" is standard output. JSON ends with a new line. `key` is NULL, or one to wrap it under. */
bool file_save(const char *path, wire_format format, const char *key, const host_tensor *tensor,
               wire_fault *fault);

/* Appends the whole file to `text`, as UTF-8 without a byte order mark. */
bool file_read_text(const char *path, wire_text *text, wire_fault *fault);

/* Appends the file's next 256 KiB, or less at its end. This fault does not name it. */
bool file_read_chunk(FILE *file, wire_text *text, wire_fault *fault);

/* WIRE_UNKNOWN_SIZE for a pipe, or for standard input. */
uint64_t file_length(FILE *file);

#endif
