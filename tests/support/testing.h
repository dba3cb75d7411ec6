/* cmocka, and the small things that every test against the daemon needs. */
#ifndef SUPPORT_TESTING_H
#define SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* How long to wait for what must happen. Only a failing test waits that long. */
#define PATIENCE_SECONDS 300

/* For a test's own set-up, on any thread: ends the program. cmocka's checks need the main one. */
#define REQUIRE(condition) ((condition) ? (void)0 : unmet(#condition, __FILE__, __LINE__))
_Noreturn void unmet(const char *condition, const char *file, int line);

/* Polls until `condition` holds. */
#define AWAIT(condition)                                                                           \
    for (double deadline_ = now() + PATIENCE_SECONDS; !(condition); pause_for(0.005))              \
    REQUIRE(now() < deadline_)

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

/* In seconds. */
double now(void);
void pause_for(double seconds);

typedef struct short_text {
    char text[512];
} short_text;

/* A string that lasts to the end of the enclosing block. */
#define FORMAT(...) ((short_text[]) { short_format(__VA_ARGS__) } -> text)
__attribute__((format(printf, 1, 2))) short_text short_format(const char *format, ...);

/* A new, empty folder, and its removal with all that it then holds. */
short_text scratch_create(void);
void scratch_remove(const char *folder);

void write_file(const char *path, const void *data, size_t size);

#endif
