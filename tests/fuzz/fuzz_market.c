/* A Matrix Market file. Its three vectors have one length, and no index is negative. */
#include "fuzz.h"

#include "base/element.h"
#include "cli/text/market.h"

static void check_vectors(const host_tensor *vectors)
{
    int64_t count = vectors[MARKET_DATA].layout.shape[0];
    for (const host_tensor *at = vectors; at < vectors + MARKET_DATA; at++) {
        sc_dtype dtype = at->layout.dtype;
        REQUIRE(at->layout.shape[0] == count);
        for (int64_t i = 0; i < count; i++)
            REQUIRE(sc_element_value(dtype, (char *)at->data + i * sc_dtypes[dtype].size) >= 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const dtypes[] = {NULL, "float16", "int8", "uint64", "bool", "complex64"};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        FILE *file = fmemopen((void *)data, size, "r");
        host_tensor vectors[MARKET_VECTORS];
        wire_fault fault = {0};
        REQUIRE(file);
        if (market_read(file, (file_hints){.dtype = dtypes[i]}, vectors, &fault))
            check_vectors(vectors);
        else
            REQUIRE(fault.cause == WIRE_INVALID && fault.message[0]);
        for (int vector = 0; vector < MARKET_VECTORS; vector++)
            host_release(&vectors[vector]);
        fclose(file);
    }
    return 0;
}
