#include "runtime/machine.h"

#include "base/checked.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

enum { KIB = 1024, MIB = 1024 * KIB };

#if defined(__x86_64__)
static sc_kernels avx512_kernels;

static void make_avx512_kernels(void)
{
    sc_make_avx512_kernels(&avx512_kernels);
}
#endif

/* The builds that this processor can run, best last. Returns how many. */
static int list_kernels(const sc_kernels **list)
{
    int count = 0;
    list[count++] = &sc_kernels_portable;
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    if (!__builtin_cpu_supports("avx2") || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
        !(ecx & bit_F16C))
        return count;
    list[count++] = &sc_kernels_avx2;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, make_avx512_kernels);
        list[count++] = &avx512_kernels;
    }
#endif
    return count;
}

/* The best if `isa` is NULL or empty. NULL if the processor cannot run it. */
static const sc_kernels *kernels_named(const char *isa)
{
    const sc_kernels *list[3];
    for (int i = list_kernels(list) - 1; i >= 0; i--)
        if (!isa || !*isa || strcasecmp(isa, list[i]->isa) == 0)
            return list[i];
    return NULL;
}

/*
 * sysconf reports nothing on Arm, and on AMD all of a socket's caches together. The bounds stand in
 * for a missing file, and for a cache that many guests share.
 */
static int64_t cache_size(int level, int64_t low, int64_t high)
{
    char path[64], kibibytes[16] = "";
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", level);
    FILE *file = fopen(path, "re");
    if (!file)
        return low;
    bool known = fgets(kibibytes, sizeof kibibytes, file);
    fclose(file);
    return known ? sc_clamp(strtoll(kibibytes, NULL, 10) * KIB, low, high) : low;
}

sc_status sc_machine_detect(sc_machine *machine, const char *isa, sc_error *error)
{
    const char *wanted = isa ? isa : getenv("SCATTER_ISA");
    *machine = (sc_machine){
        .kernels = kernels_named(wanted),
        .core_cache = cache_size(2, 256 * KIB, 2 * MIB),
        .shared_cache = cache_size(3, 4 * MIB, 32 * MIB),
        .grain = 512 * KIB,
        .narrow_keys = SC_SKIP,
    };
    if (!machine->kernels)
        return SC_FAIL(error, SC_ERR_INVALID, "isa",
                       "%s is \"%.40s\", but it must be one from \"portable\" up to this "
                       "processor's best, \"%s\"",
                       isa ? "isa" : "SCATTER_ISA", wanted, kernels_named(NULL)->isa);
    return SC_OK;
}
