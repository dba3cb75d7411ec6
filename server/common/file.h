/* The small files that settings name: a token, a certificate, a key. */
#ifndef SERVER_COMMON_FILE_H
#define SERVER_COMMON_FILE_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

/* Reads up to 1 MiB into an empty `text`, with a NUL after it. Release it also on failure. */
bool file_read(const char *path, wire_text *text, wire_fault *fault);

/* The same for text, as editors save it, with no zero byte left in it. */
bool file_read_text(const char *path, wire_text *text, wire_fault *fault);

#endif
