/* The settings of a keyed table, in JSON. */
#ifndef PROTO_KEYED_H
#define PROTO_KEYED_H

#include "proto/tensor/tensor.h"

/* What is under "keyed". All zero stands for a tensor that is not. */
typedef struct wire_keyed {
    int64_t max_rows; /* 0 for no limit */
    double admit;     /* above 0 */
} wire_keyed;

typedef struct wire_table_settings {
    wire_keyed keyed;

    /* The initial values: drawn, unless `random.row_step` is 0, and else all `element`. */
    wire_random random;
    char element[WIRE_LARGEST_ELEMENT];
} wire_table_settings;

/* Reads the body of the upload that makes a keyed table, and the layout and metadata in it. */
bool wire_keyed_upload_read(const wire_document *document, const json_t *body, wire_tensor *tensor,
                            wire_table_settings *settings, wire_fault *fault);

/* The text that a table keeps: "keyed", and "fill" or "random". `allocator` may be NULL. */
void wire_settings_write(const wire_table_settings *settings, sc_dtype dtype, wire_text *out);
bool wire_settings_read(wire_span text, sc_dtype dtype, const sc_allocator *allocator,
                        wire_table_settings *settings, wire_fault *fault);

/* Adds the value of "keyed", without the defaults. */
void wire_keyed_write(wire_keyed keyed, wire_text *out);

#endif
