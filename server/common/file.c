#include "server/common/file.h"

#include "proto/text/unicode.h"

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

/* Zero bytes are ignored, so that a file may end in one, or lack the last one of its UTF-16. */
bool file_read_text(const char *path, wire_text *text, wire_fault *fault)
{
    wire_text file = {0}, converted = {0};
    bool done = file_read(path, &file, fault);
    wire_span decoded = {file.at, file.size + file.size % 2};
    done = done &&
           (wire_decode_text(&decoded, &converted, fault) || wire_fail_within(fault, path)) &&
           (wire_text_reserve(text, decoded.size + 1) || WIRE_FAIL_MEMORY(fault, path));
    for (size_t i = 0; done && i < decoded.size; i++)
        if (decoded.at[i] != '\0')
            text->at[text->size++] = decoded.at[i];
    if (done)
        text->at[text->size] = '\0';
    wire_text_release(&converted);
    wire_text_release(&file);
    return done;
}
