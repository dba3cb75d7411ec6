/* The small files that settings name: a token, a certificate, a key. */
#ifndef SERVER_COMMON_FILE_H
#define SERVER_COMMON_FILE_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

/* Reads up to 1 MiB into an empty `text`, with a NUL after it. Release it also on failure. */
bool file_read(const char *path, wire_text *text, wire_fault *fault);

#endif
