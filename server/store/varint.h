/* Unsigned LEB128: seven bits a byte, the lowest first. A set top bit says that more follow. */
#ifndef SERVER_STORE_VARINT_H
#define SERVER_STORE_VARINT_H

#include "proto/text/text.h"

enum { ST_VARINT_MAX = 10 };

/* Returns the end of what it wrote. */
static inline char *st_varint_write(char *out, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        *out++ = (char)(value | 128);
    *out++ = (char)value;
    return out;
}

/* Takes one off the front of `bytes`. False if it is cut short or too long. */
static inline bool st_varint_read(wire_span *bytes, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && bytes->size > 0; shift += 7) {
        unsigned char byte = (unsigned char)*bytes->at++;
        bytes->size--;
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return true;
    }
    return false;
}

#endif
