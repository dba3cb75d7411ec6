#include "server/memory/warm.h"

#include "server/common/clock.h"
#include "server/memory/pages.h"

#include <string.h>

static st_region remove_at(st_warm *warm, size_t position)
{
    st_region region = warm->regions[position];
    warm->count--;
    warm->bytes -= region.size;
    memmove(&warm->regions[position], &warm->regions[position + 1],
            (warm->count - position) * sizeof region);
    return region;
}

void st_warm_put(st_warm *warm, void *pages, size_t size)
{
    if (size > warm->capacity) {
        st_pages_unmap(pages, size);
        return;
    }
    pthread_mutex_lock(&warm->lock);
    st_region oldest = warm->count == ST_WARM_REGIONS ? remove_at(warm, 0) : (st_region){0};
    warm->regions[warm->count++] = (st_region){pages, size, st_now()};
    warm->bytes += size;
    pthread_mutex_unlock(&warm->lock);

    st_pages_unmap(oldest.pages, oldest.size);
    st_warm_shed(warm, warm->capacity, 0);
}

void *st_warm_take(st_warm *warm, size_t size)
{
    /* A region of a very different size is kept for the next allocation of that size. */
    size_t least_gap = size / 4;
    size_t best = SIZE_MAX;
    pthread_mutex_lock(&warm->lock);
    for (size_t i = 0; i < warm->count; i++) {
        size_t other = warm->regions[i].size;
        size_t gap = other > size ? other - size : size - other;
        if (gap <= least_gap) {
            best = i;
            least_gap = gap;
        }
    }
    st_region region = best == SIZE_MAX ? (st_region){0} : remove_at(warm, best);
    pthread_mutex_unlock(&warm->lock);

    void *pages = region.pages ? st_pages_resize(region.pages, region.size, size) : NULL;
    if (!pages)
        st_pages_unmap(region.pages, region.size);
    return pages;
}

void st_warm_shed(st_warm *warm, uint64_t keep, uint64_t cutoff)
{
    st_region region;
    do {
        region = (st_region){0};
        pthread_mutex_lock(&warm->lock);
        if (warm->count > 0 && (warm->bytes > keep || warm->regions[0].freed_at < cutoff))
            region = remove_at(warm, 0);
        pthread_mutex_unlock(&warm->lock);
        st_pages_unmap(region.pages, region.size);
    } while (region.pages);
}
