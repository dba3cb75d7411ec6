/* A text file of numbers. What is read is written again, and must read back as the same. */
#include "fuzz.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "cli/tensors/table.h"

static void check_round_trip(const host_tensor *tensor, int separator)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    REQUIRE(file && table_write(file, separator, tensor) && fclose(file) == 0);
    host_tensor again;
    wire_fault fault;
    file_hints hints = {.dtype = sc_dtypes[tensor->layout.dtype].name};
    REQUIRE(table_read((wire_span){text, size}, hints, &again, &fault));
    REQUIRE(sc_layout_equal(&again.layout, &tensor->layout));
    REQUIRE(memcmp(again.data, tensor->data, (size_t)sc_layout_bytes(&again.layout)) == 0);
    host_release(&again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (sc_dtype dtype = 0; sc_dtype_valid(dtype); dtype++) {
        host_tensor tensor;
        wire_fault fault = {0};
        file_hints hints = {.dtype = sc_dtypes[dtype].name};
        if (table_read((wire_span){(const char *)data, size}, hints, &tensor, &fault))
            check_round_trip(&tensor, ",\t "[size % 3]);
        else
            REQUIRE(fault.cause == WIRE_INVALID && fault.message[0]);
        host_release(&tensor);
    }
    return 0;
}
