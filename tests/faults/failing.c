#include "failing.h"

#include "server/http/request.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The loader and the sanitizers allocate before instrumented code can run. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#define REPLACEMENT EARLY __attribute__((visibility("default")))

/* The function that was replaced: a sanitizer's if there is one, else glibc's. */
#define DECLARE_NEXT(name, ...)                                                                    \
    __attribute__((weak)) void *sanitizer_##name(__VA_ARGS__) __asm__("__interceptor_" #name);     \
    void *glibc_##name(__VA_ARGS__) __asm__("__libc_" #name)
#define NEXT(name) (sanitizer_##name ? sanitizer_##name : glibc_##name)

DECLARE_NEXT(malloc, size_t);
DECLARE_NEXT(calloc, size_t, size_t);
DECLARE_NEXT(realloc, void *, size_t);
DECLARE_NEXT(memalign, size_t, size_t);

/* Global, since malloc takes no context. */
static _Atomic uint64_t countdown;
static _Atomic full_arenas full;
static _Thread_local bool is_client;

uint64_t heap_fail_at(uint64_t nth)
{
    is_client = true;
    return atomic_exchange(&countdown, nth);
}

EARLY static bool failure_is_due(void)
{
    uint64_t left = is_client ? 0 : countdown;
    while (left > 0 && !atomic_compare_exchange_weak(&countdown, &left, left - 1))
        continue;
    if (left == 1)
        errno = ENOMEM;
    return left == 1;
}

REPLACEMENT void *malloc(size_t size)
{
    return failure_is_due() ? NULL : NEXT(malloc)(size);
}

REPLACEMENT void *calloc(size_t nmemb, size_t size)
{
    return failure_is_due() ? NULL : NEXT(calloc)(nmemb, size);
}

REPLACEMENT void *realloc(void *ptr, size_t size)
{
    return failure_is_due() ? NULL : NEXT(realloc)(ptr, size);
}

REPLACEMENT void *aligned_alloc(size_t alignment, size_t size)
{
    return failure_is_due() ? NULL : NEXT(memalign)(alignment, size);
}

void arenas_fill(full_arenas which)
{
    full = which;
}

/* The linker puts this in place of the first thing that a request does once it has its arenas. */
void begin_with_full_arenas(http_request *request) __asm__("__wrap_trace_begin");
void begin_as_usual(http_request *request) __asm__("__real_trace_begin");

void begin_with_full_arenas(http_request *request)
{
    if (full != FULL_NONE)
        request->scratch.used = ARENA_SIZE;
    if (full == FULL_BOTH)
        request->output.used = ARENA_SIZE;
    begin_as_usual(request);
}
