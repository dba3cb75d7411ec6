#include "memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, MOST_KEPT = 256 << 20 };

static workspace spare;

void prefer_huge_pages(void *memory, size_t size)
{
    size_t gap = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= 2 * (size_t)HUGE_PAGE)
        madvise((char *)memory + gap, (size - gap) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

workspace workspace_take(size_t size)
{
    workspace taken = spare;
    if (taken.memory && taken.size >= size) {
        spare = (workspace){0};
        return taken;
    }
    taken = (workspace){malloc(size + 1), size};
    if (taken.memory)
        prefer_huge_pages(taken.memory, size);
    return taken;
}

void workspace_return(workspace used)
{
    if (used.size > MOST_KEPT || used.size < spare.size) {
        free(used.memory);
        return;
    }
    free(spare.memory);
    spare = used;
}
