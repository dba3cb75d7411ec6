#include "plan/writes.h"

#include "base/layout.h"

#include <string.h>

void sc_writes_begin(sc_writes *writes, const sc_compute *compute, const sc_layout *output)
{
    writes->compute = compute;
    writes->element_size = (int64_t)sc_dtype_size(output->dtype);
    writes->reach = sc_layout_reach(output);
    int64_t pages = sc_min(sc_ceil_div(writes->reach, SC_WRITE_PAGE), SC_TRACKED_PAGES);
    memset(writes->told, 0, sc_ceil_div(pages, 64) * sizeof writes->told[0]);
}

static bool tell_once(sc_writes *writes, int64_t page)
{
    if (page >= SC_TRACKED_PAGES)
        return true;
    uint64_t *word = &writes->told[page / 64], bit = UINT64_C(1) << (page & 63);
    if (*word & bit)
        return false;
    *word |= bit;
    return true;
}

static void add_bytes(sc_writes *writes, int64_t offset, int64_t size)
{
    int64_t first = offset / SC_WRITE_PAGE, last = (offset + size - 1) / SC_WRITE_PAGE;
    bool news = false;
    for (int64_t page = first; page <= last; page++)
        news |= tell_once(writes, page);
    if (!news)
        return;
    int64_t start = first * SC_WRITE_PAGE, end = sc_min((last + 1) * SC_WRITE_PAGE, writes->reach);
    writes->compute->will_write(writes->compute->will_write_context, start, end - start);
}

void sc_writes_add(sc_writes *writes, int64_t offset, int64_t step, int64_t count)
{
    int64_t size = writes->element_size;
    if (step * size <= SC_WRITE_PAGE)
        add_bytes(writes, offset * size, ((count - 1) * step + 1) * size);
    else
        for (int64_t i = 0; i < count; i++)
            add_bytes(writes, (offset + i * step) * size, size);
}

void sc_will_write_all(const sc_compute *compute, const sc_layout *output)
{
    if (!compute->will_write || sc_layout_elements(output) == 0)
        return;
    sc_writes writes;
    sc_writes_begin(&writes, compute, output);
    sc_nest nest = sc_nest_of(output, output);
    sc_range all = {0, sc_layout_elements(output)};
    for (sc_strip strip = sc_strips(&nest, all, INT64_MAX); sc_next_strip(&strip);)
        sc_writes_add(&writes, strip.offset[SC_TARGET], sc_nest_inner(&nest)->step[SC_TARGET],
                      strip.length);
}
