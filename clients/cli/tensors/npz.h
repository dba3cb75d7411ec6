/* NumPy's .npz: a zip file of .npy files. The faults here name neither the file nor the array. */
#ifndef CLI_NPZ_H
#define CLI_NPZ_H

#include "files.h"

#include "proto/tensor/npy.h"

#include <zip.h>

typedef struct npz_reader {
    zip_t *zip;
    zip_file_t *member; /* that is being read */
    char *rearranged;   /* all of that one, if its bytes are stored in another order */
} npz_reader;

/* `descriptor` stays the caller's. All zero is fine to close. */
bool npz_open(npz_reader *reader, int descriptor, wire_fault *fault);
void npz_close(npz_reader *reader);

typedef enum npz_member {
    NPZ_ARRAY,
    NPZ_UNFIT, /* an array that no tensor can hold, such as one of strings */
    NPZ_OTHER, /* no .npy file */
    NPZ_FAULTY,
} npz_member;

/*
 * Reads and checks only the header of a member, and sets `fault` unless it is NPZ_ARRAY. `dtype` is
 * NULL, or that of a void array.
 */
npz_member npz_describe(zip_t *zip, uint64_t member, const char *dtype, wire_npy *npy,
                        wire_fault *fault);

/* As archive_read, for the array that npz_describe found. */
bool npz_read(npz_reader *reader, uint64_t member, const wire_npy *npy, uint64_t offset, void *out,
              size_t size, wire_fault *fault);

bool npz_save(const char *path, const char *name, const host_tensor *tensor, wire_fault *fault);

#endif
