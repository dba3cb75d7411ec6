/* A text file of numbers. What is read is written again, and must read back as the same. */
#include "fuzz.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "cli/text/table.h"

static bool read_text(const void *text, size_t size, file_hints hints, host_tensor *tensor)
{
    FILE *file = fmemopen((void *)text, size, "r");
    wire_fault fault = {0};
    REQUIRE(file);
    bool is_read = table_read(file, wire_span_of(""), hints, tensor, &fault);
    REQUIRE(is_read || (fault.cause == WIRE_INVALID && fault.message[0]));
    fclose(file);
    return is_read;
}

static void check_round_trip(const host_tensor *tensor, int separator)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    REQUIRE(file && table_write(file, separator, tensor) && fclose(file) == 0);
    host_tensor again;
    file_hints hints = {.dtype = sc_dtypes[tensor->layout.dtype].name};
    REQUIRE(read_text(text, size, hints, &again));
    REQUIRE(sc_layout_equal(&again.layout, &tensor->layout));
    REQUIRE(memcmp(again.data, tensor->data, (size_t)sc_layout_bytes(&again.layout)) == 0);
    host_release(&again);
    free(text);
}

static void try_reading(const uint8_t *data, size_t size, sc_dtype dtype, text_options options)
{
    host_tensor tensor, ids = {0};
    options.found_ids = options.ids ? &ids : NULL;
    if (read_text(data, size, (file_hints){sc_dtypes[dtype].name, .text = options}, &tensor)) {
        REQUIRE(!options.ids || ids.layout.shape[0] == tensor.layout.shape[0]);
        check_round_trip(&tensor, ",\t "[size % 3]);
    }
    host_release(&tensor);
    host_release(&ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const text_options ways[] = {
        {.columns = "1:"},  {.columns = "1:", .has_size_line = true},
        {.columns = "2,0"}, {.columns = "b,a"},
        {.ids = "0"},       {.ids = "a", .columns = "1:3"},
        {.ids = "a"},       {.has_size_line = true},
    };
    for (sc_dtype dtype = 0; sc_dtype_valid(dtype); dtype++)
        try_reading(data, size, dtype, (text_options){.header = dtype % 3, .rounds = size % 2});
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        text_options options = ways[i];
        options.header = size % 3;
        try_reading(data, size, SC_FLOAT32, options);
    }
    static const char table[] = "a,b,c\n1,2,3\n";
    char *list = string_of(data, size);
    try_reading((const uint8_t *)table, strlen(table), SC_INT8, (text_options){.columns = list});
    free(list);
    return 0;
}
