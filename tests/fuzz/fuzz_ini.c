/* A plug-in's .ini file. No library is loaded. */
#include "fuzz.h"

#include "base/dtype.h"
#include "server/plugins/op_info.h"

static bool check_info(void *context, const op_info *info, wire_fault *fault)
{
    (void)context;
    (void)fault;
    REQUIRE(info->library[0] && info->function[0] && info->workspace_size <= INT64_MAX);
    REQUIRE(!strpbrk(info->op_type, "\r\n") && !strpbrk(info->library, "\r\n"));
    for (size_t i = 0; i < SC_MAX_INPUTS; i++)
        REQUIRE(!(info->inputs[i].dtypes & ~SC_KNOWN_DTYPES));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wire_fault fault;
    if (!op_info_parse((wire_span){(const char *)data, size}, check_info, NULL, &fault))
        REQUIRE(fault.cause == WIRE_INVALID && fault.message[0]);
    return 0;
}
