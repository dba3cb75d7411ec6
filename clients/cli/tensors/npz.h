/* NumPy's .npz: a zip file of .npy files. The faults here name neither the file nor the array. */
#ifndef CLI_NPZ_H
#define CLI_NPZ_H

#include "files.h"

#include "proto/tensor/npy.h"

#include <zip.h>

/* Takes over `descriptor` on success. The result is for zip_discard. */
zip_t *npz_open(int descriptor, wire_fault *fault);

/* Reads and checks only the header of a member. `dtype` is NULL, or that of a void array. */
bool npz_describe(zip_t *zip, uint64_t member, const char *dtype, wire_npy *npy, wire_fault *fault);

/* Reads the array that npz_describe found into `out`, row-major and little-endian. */
bool npz_read(zip_t *zip, uint64_t member, const wire_npy *npy, void *out, wire_fault *fault);

bool npz_save(const char *path, const char *name, const host_tensor *tensor, wire_fault *fault);

#endif
