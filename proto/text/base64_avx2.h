/* The bulk of base64, 32 characters at a time. Each returns the number of 3-byte groups done. */
#ifndef PROTO_BASE64_AVX2_H
#define PROTO_BASE64_AVX2_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The others may be called only if this is true. */
bool wire_avx2_usable(void);

size_t wire_avx2_encode(const uint8_t *bytes, size_t groups, char *out);

/* Stops at the first group with a character outside the two alphabets. */
size_t wire_avx2_decode(const char *text, size_t groups, uint8_t *out);

#endif
