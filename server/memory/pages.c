#include "server/memory/pages.h"

#include "base/checked.h"

#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

uint64_t st_pages_round(uint64_t size)
{
    uint64_t mask = (uint64_t)getpagesize() - 1;
    return sc_saturating_add(size, mask) & ~mask;
}

void st_pages_unmap(void *pages, size_t size)
{
    if (size > 0)
        munmap(pages, size);
}

static char *map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static void ask_for_huge_pages(void *pages, size_t size)
{
    if (size >= HUGE_PAGE)
        madvise(pages, size, MADV_HUGEPAGE);
}

void *st_pages_map(size_t size)
{
    if (size < HUGE_PAGE)
        return map(size);

    char *region = map(sc_saturating_add(size, HUGE_PAGE));
    if (!region)
        return NULL;
    size_t lead = -(uintptr_t)region % HUGE_PAGE;
    st_pages_unmap(region, lead);
    st_pages_unmap(region + lead + size, HUGE_PAGE - lead);
    ask_for_huge_pages(region + lead, size);
    return region + lead;
}

void *st_pages_resize(void *pages, size_t size, size_t new_size)
{
    if (new_size <= size) {
        st_pages_unmap((char *)pages + new_size, size - new_size);
        return pages;
    }

    /* Left to itself, mremap would not keep the alignment. */
    void *target = st_pages_map(new_size);
    if (!target)
        return NULL;
    /* A failure may have unmapped the target, which could be another thread's by now: leave it. */
    if (mremap(pages, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, target) == MAP_FAILED)
        return NULL;
    ask_for_huge_pages(target, new_size);
    return target;
}
