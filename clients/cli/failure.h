/*
 * How scatterctl fails. It runs one command, so most faults end the process where they are found,
 * and the system takes back what was held. Only an open `output` must be closed first.
 */
#ifndef CLI_FAILURE_H
#define CLI_FAILURE_H

#include <stdio.h>

typedef enum exit_status {
    EXIT_FINE = 0,
    EXIT_MISMATCH = 1,  /* tensors differ, or a case failed */
    EXIT_BAD_INPUT = 2, /* the command line, or a local file */
    EXIT_REFUSED = 3,   /* by the daemon */
    EXIT_NO_ANSWER = 4,
} exit_status;

_Noreturn void quit(exit_status status);

/* "scatterctl: ..." on standard error. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

#define REFUSE(...) (complain(__VA_ARGS__), quit(EXIT_BAD_INPUT))

/* Writes someone else's text with '?' for control characters, padded to `width`. */
void print_plain(FILE *out, const char *text, int width);

#endif
