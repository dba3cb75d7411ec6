/* The few things that are done differently on each processor family. */
#ifndef RUNTIME_CPU_H
#define RUNTIME_CPU_H

#include <stdint.h>
#include <time.h>

enum { SC_CACHE_LINE = 64 };

/*
 * A program built with -ffast-math flushes denormals, and any program may change the rounding.
 * sc_float_mode_enter selects IEEE's defaults and returns what sc_float_mode_leave restores.
 */
#if defined(__x86_64__)

static inline void sc_cpu_relax(void)
{
    __builtin_ia32_pause();
}

static inline void sc_float_mode_leave(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

static inline uint64_t sc_float_mode_enter(void)
{
    uint64_t previous = __builtin_ia32_stmxcsr();
    sc_float_mode_leave(0x1f80);
    return previous;
}

#elif defined(__aarch64__)

static inline void sc_cpu_relax(void)
{
    __asm__ volatile("yield");
}

static inline void sc_float_mode_leave(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline uint64_t sc_float_mode_enter(void)
{
    uint64_t previous;
    __asm__ volatile("mrs %0, fpcr" : "=r"(previous));
    sc_float_mode_leave(0);
    return previous;
}

#else

static inline void sc_cpu_relax(void)
{
}

static inline void sc_float_mode_leave(uint64_t mode)
{
    (void)mode;
}

static inline uint64_t sc_float_mode_enter(void)
{
    return 0;
}

#endif

static inline int64_t sc_nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

#endif
