#include "server/common/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST_FILE = 1 << 20 };

/* Returns an errno, or 0. */
static int read_all(FILE *file, wire_text *text)
{
    if (!wire_text_reserve(text, LARGEST_FILE + 1))
        return ENOMEM;
    text->size = fread(text->at, 1, LARGEST_FILE, file);
    text->at[text->size] = '\0';
    return ferror(file) ? errno : feof(file) ? 0 : EFBIG;
}

bool file_read(const char *path, wire_text *text, wire_fault *fault)
{
    FILE *file = fopen(path, "rbe");
    int failure = file ? read_all(file, text) : errno;
    if (file)
        fclose(file);
    return (file && !failure) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "cannot read %s: %s", path, strerror(failure));
}
