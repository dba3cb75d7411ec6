/*
 * An import: the tensors of one safetensors file, which all appear at one instant.
 *
 *   create -> feed... -> run -> destroy
 *
 * Each tensor gets its memory as soon as the header has come, and its bytes go straight there.
 */
#ifndef SERVER_COMMANDS_IMPORT_H
#define SERVER_COMMANDS_IMPORT_H

#include "proto/tensor/safetensors.h"
#include "server/commands/result.h"

typedef struct st_import st_import;

/* All of it is borrowed. */
typedef struct st_import_options {
    const char *prefix; /* for every name; may be "" */
    double ttl;
    uint64_t size; /* of the file, or WIRE_UNKNOWN_SIZE */
} st_import_options;

/* NULL on failure. */
st_import *st_import_create(st_state *state, const st_caller *caller, st_import_options options,
                            wire_fault *fault);

/* Takes the file's next bytes. After a failure it may only be destroyed. */
bool st_import_feed(st_import *self, wire_span bytes, wire_fault *fault);

/*
 * After the last bytes. It builds the maps of keyed tables, so it is not for an I/O thread. The
 * result's `tensor` is a vector with no name, whose length is the number of tensors stored.
 */
void st_import_run(st_import *self, st_result *result);

/* Lists the file's tensors, with the unfit ones that were left out. It lasts as long as `self`. */
const wire_safetensors *st_import_header(const st_import *self);

/* Accepts NULL. Any result must be ready. */
void st_import_destroy(st_import *self);

#endif
