/*
 * A file that is being written. The one that it replaces may be the only copy of something, so the
 * bytes go to a new file beside it, which takes its name once it is whole and on the disk. Only
 * "-" (standard output), /dev/fd/N, devices and pipes are written in place. One may be open at a
 * time.
 */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "proto/text/fault.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

typedef struct output {
    FILE *stream;
    const char *path;    /* borrowed */
    const char *partial; /* the new file's path for now, or NULL if `path` is written in place */

    char target[PATH_MAX]; /* `path`, with its links followed */
    struct stat like;      /* the owner and mode that the new file gets */
} output;

/* Describes errno, for any file. Always returns false. */
bool file_fail(const char *path, wire_fault *fault);

/* A fault of these two starts with the path. */
bool output_open(output *file, const char *path, wire_fault *fault);

/*
 * Keeps the file if it `is_whole` and the stream has had no error. If it is not whole, `fault`
 * already says why, and is left alone.
 */
bool output_close(output *file, bool is_whole, wire_fault *fault);

#endif
