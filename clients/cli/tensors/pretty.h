/* Prints a tensor as NumPy's repr does, with only the edges of a large one. */
#ifndef CLI_PRETTY_H
#define CLI_PRETTY_H

#include "proto/tensor/encoder.h"

#include <stdio.h>

/* Asks `read` only for what is shown. False if that fails, or memory runs out. */
bool pretty_print(FILE *out, const sc_layout *layout, bool in_full, wire_read_fn *read,
                  void *context);

/* A wire_read_fn whose context is the tensor's bytes. */
bool pretty_read_memory(void *context, uint64_t offset, void *out, size_t size);

#endif
