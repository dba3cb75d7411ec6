#include "plan/writes.h"

#include "base/layout.h"
#include "runtime/cpu.h"

#include <string.h>

sc_writes sc_writes_begin(const sc_compute *compute, const sc_layout *output)
{
    return (sc_writes){.compute = compute, .reach = sc_layout_reach(output)};
}

void sc_writes_end(sc_writes *writes)
{
    const sc_compute *compute = writes->compute;
    if (writes->end > writes->start)
        compute->will_write(compute->written_contexts[0], writes->start,
                            writes->end - writes->start);
}

void sc_writes_add(sc_writes *writes, int64_t offset, int64_t size)
{
    int64_t grain = writes->compute->exact_writes ? 1 : SC_CACHE_LINE;
    int64_t start = offset & -grain;
    int64_t end = offset + sc_min(size + (-(offset + size) & (grain - 1)), writes->reach - offset);
    if (start >= writes->start && start <= writes->end) {
        writes->end = sc_max(writes->end, end);
        return;
    }
    sc_writes_end(writes);
    writes->start = start;
    writes->end = end;
}

void sc_will_write_all(const sc_compute *compute, const sc_layout *output)
{
    if (!compute->will_write || sc_layout_elements(output) == 0)
        return;
    sc_writes writes = sc_writes_begin(compute, output);
    sc_nest nest = sc_nest_of(output, output);
    int64_t size = (int64_t)sc_dtype_size(output->dtype);
    int64_t step = sc_nest_inner(&nest)->step[SC_TARGET];
    sc_range all = {0, sc_layout_elements(output)};
    for (sc_strip strip = sc_strips(&nest, all, step * size <= SC_CACHE_LINE ? INT64_MAX : 1);
         sc_next_strip(&strip);)
        sc_writes_add(&writes, strip.offset[SC_TARGET] * size,
                      ((strip.length - 1) * step + 1) * size);
    sc_writes_end(&writes);
}

static sc_range take_line(sc_range *rest)
{
    return sc_take(rest, SC_CACHE_LINE - rest->first % SC_CACHE_LINE);
}

void sc_writes_add_changes(sc_writes *writes, const char *output, const char *result, int64_t size)
{
    for (sc_range rest = {0, size}; rest.count > 0;) {
        sc_range line = take_line(&rest);
        if (memcmp(output + line.first, result + line.first, line.count) != 0)
            sc_writes_add(writes, line.first, line.count);
    }
}

void sc_copy_changed_lines(char *output, int64_t offset, const char *from, int64_t size)
{
    for (sc_range rest = {offset, size}; rest.count > 0;) {
        sc_range line = take_line(&rest);
        const char *changed = from + (line.first - offset);
        if (memcmp(output + line.first, changed, line.count) != 0)
            memcpy(output + line.first, changed, line.count);
    }
}
