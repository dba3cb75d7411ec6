#include "server/common/secret.h"

enum { LONGEST_TOKEN = 4096 };

wire_span secret_trim(const char *text)
{
    static const char space[] = " \t\r\n";
    wire_span span = {text + strspn(text, space), 0};
    for (span.size = strlen(span.at); span.size && strchr(space, span.at[span.size - 1]);)
        span.size--;
    return span;
}

bool secret_check(wire_span secret, wire_fault *fault)
{
    if (secret.size == 0 || secret.size > LONGEST_TOKEN)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the token has %zu characters, but must have 1 to %d", secret.size,
                         LONGEST_TOKEN);
    for (size_t i = 0; i < secret.size; i++)
        if (secret.at[i] < ' ' || secret.at[i] > '~')
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "the token must be one line of printable ASCII");
    return true;
}
