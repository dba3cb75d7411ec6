/* Public structs that start with their own size, which shows one that was never filled in. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <scatter/op.h>

static inline sc_status sc_check_size(const void *given, size_t size, const char *type,
                                      sc_error *error)
{
    if (!given)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the %s is NULL", type);
    size_t stated = *(const size_t *)given;
    if (stated != size)
        return SC_FAIL(error, SC_ERR_INVALID, "size",
                       "%s.size is %zu, but it must be sizeof(%s), which is %zu in version %s",
                       type, stated, type, size, SCATTERD_VERSION);
    return SC_OK;
}

#endif
