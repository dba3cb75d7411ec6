/*
 * Public structs that start with their own size, so that a later release can add fields. The
 * caller's struct may be shorter or longer than ours, so it is copied once and only the copy is
 * read.
 *
 * A new field goes at the end, and zero must mean what the struct meant without it. It must not
 * start inside the tail padding of a released struct, where a program may have left anything.
 */
#ifndef BASE_VERSIONED_H
#define BASE_VERSIONED_H

#include <scatter/op.h>

#include <string.h>

/* The sizes in the first release, which are the least that libscatter takes. */
enum { SC_FIRST_RUNTIME_OPTIONS = 32, SC_FIRST_REQUEST = 112, SC_FIRST_BINDING = 128 };

/* Fields that `given` lacks become zero. Fields that `copy` lacks must be zero in `given`. */
static inline sc_status sc_copy_versioned(void *copy, size_t copy_size, const void *given,
                                          size_t least, const char *type, sc_error *error)
{
    if (!given)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the %s is NULL", type);
    size_t size = *(const size_t *)given;
    if (size < least || size > 4096)
        return SC_FAIL(error, SC_ERR_INVALID, "size", "%s.size is %zu, but it must be sizeof(%s)",
                       type, size, type);
    for (size_t i = copy_size; i < size; i++)
        if (((const char *)given)[i])
            return SC_FAIL(error, SC_ERR_INVALID, "size",
                           "%s sets a field that version %s of this library does not have", type,
                           SCATTERD_VERSION);
    memset(copy, 0, copy_size);
    memcpy(copy, given, size < copy_size ? size : copy_size);
    return SC_OK;
}

#endif
