/*
 * The stored tensors. Each function checks the name, and renews the tensor that it names. A part
 * can be put and got.
 */
#ifndef SERVER_COMMANDS_TENSORS_H
#define SERVER_COMMANDS_TENSORS_H

#include "server/commands/result.h"

typedef struct st_put {
    const char *name; /* NULL: the store picks one that has the caller's prefix */
    sc_layout layout;
    st_buffer buffer;     /* exactly the tensor; taken over and left empty, also on failure */
    const char *metadata; /* NULL, or the JSON text of an object */
    double ttl;           /* seconds; 0 for none */
    st_condition condition;
    wire_random random;           /* all zero, or what has drawn the whole tensor */
    wire_table_settings settings; /* all zero, unless it is to be a keyed table */
} st_put;

/* Gives `tensor` and `created`. */
void st_tensor_put(st_state *state, const st_caller *caller, st_put *put, st_result *result);

/* Refuses now what st_tensor_put would refuse now, so that an upload need not be taken in first. */
bool st_tensor_may_put(st_state *state, const st_caller *caller, const char *name,
                       st_condition condition, wire_fault *fault);

/* Rows `start` to `stop` - 1. */
typedef struct st_rows {
    uint64_t start, stop;
} st_rows;

#define ST_LAST_ROW UINT64_MAX /* a `stop` that stands for the tensor's end */

/*
 * Gives `tensor` and `unmodified`, and `reader` if `with_data`; without, it never has to wait.
 * `rows` is NULL for the whole tensor.
 */
void st_tensor_get(st_state *state, const st_caller *caller, const char *name, const st_rows *rows,
                   st_condition condition, bool with_data, st_result *result);

typedef struct st_patch {
    const char *name;
    const sc_layout *rows; /* NULL, or what `bytes` holds, in which case `offset` counts rows */
    uint64_t offset;
    const void *bytes;
    size_t size;
    st_condition condition;
} st_patch;

/* Gives `tensor`. */
void st_tensor_patch(st_state *state, const st_caller *caller, const st_patch *patch,
                     st_result *result);

/* Refuses what st_tensor_patch would refuse for a tensor of this layout. It needs no `bytes`. */
bool st_patch_fits(const st_patch *patch, const sc_layout *layout, wire_fault *fault);

typedef struct st_resize {
    const char *name;
    int64_t rows;
    wire_tensor filler; /* makes the new rows: see wire_tensor_read_filler */
    st_condition condition;
} st_resize;

/* Gives the tensor so many rows, and its parts that have rows too. Gives `tensor`. */
void st_tensor_resize(st_state *state, const st_caller *caller, const st_resize *resize,
                      st_result *result);

#endif
