/* model.safetensors.index.json, which says in which file each of a model's tensors is. */
#ifndef CLI_MODEL_INDEX_H
#define CLI_MODEL_INDEX_H

#include "proto/json/document.h"

/*
 * Gives an object with the path of each tensor's file, by the tensor's name, which the caller owns.
 * The files lie in or below the folder of `path`. NULL on failure; the fault does not name `path`.
 */
json_t *model_index_read(int descriptor, size_t size, const char *path, wire_fault *fault);

#endif
