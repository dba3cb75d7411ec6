#include "failure.h"

#include <stdarg.h>
#include <stdlib.h>

/* Not by exit, at which a leak checker would report what the callers still hold. */
void quit(exit_status status)
{
    fflush(stdout);
    quick_exit((int)status);
}

void print_plain(FILE *out, const char *text, int width)
{
    for (; *text; text++) {
        fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, out);
        width -= (*text & 0xc0) != 0x80;
    }
    fprintf(out, "%*s", width > 0 ? width : 0, "");
}

void complain(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fputs("scatterctl: ", stderr);
    print_plain(stderr, message, 0);
    fputc('\n', stderr);
}
