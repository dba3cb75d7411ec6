/* An export: the tensors without a ttl as one safetensors file, all as of one moment. */
#ifndef SERVER_COMMANDS_EXPORT_H
#define SERVER_COMMANDS_EXPORT_H

#include "server/commands/result.h"

typedef struct st_export st_export;

/*
 * Exports the names that start with `prefix`, as they are once all running commands have ended. It
 * can be read once the result is ready and has no fault. NULL comes only with a fault. An export
 * of nothing is WIRE_NOT_FOUND.
 */
st_export *st_export_open(st_state *state, const st_caller *caller, const char *prefix,
                          st_result *result);

uint64_t st_export_size(const st_export *self);

/*
 * Copies out the file's next `capacity` bytes, or fewer at its end. -1 if a tensor was changed and
 * there was no memory to keep its old contents. One thread at a time may call it.
 */
int64_t st_export_read(st_export *self, void *out, size_t capacity);

/* Accepts NULL. The result must be ready, with or without a fault. */
void st_export_close(st_export *self);

#endif
