#include "server/store/ranges.h"

#include "server/store/varint.h"

_Static_assert(sizeof((st_ranges *)NULL)->cover >= 2 * (size_t)ST_VARINT_MAX, "a range fits");

static size_t write_range(char *out, uint64_t offset, uint64_t size)
{
    return (size_t)(st_varint_write(st_varint_write(out, offset), size) - out);
}

static bool costs_less_than(const st_ranges *ranges, uint64_t bytes)
{
    return !ranges->table.failed && ranges->table.size + ranges->bytes < bytes;
}

void st_ranges_add(st_ranges *ranges, uint64_t offset, uint64_t size)
{
    if (size == 0 || offset >= ranges->limit)
        return;
    if (size > ranges->limit - offset)
        size = ranges->limit - offset;
    if (ranges->high == 0 || offset < ranges->low)
        ranges->low = offset;
    if (offset + size > ranges->high)
        ranges->high = offset + size;

    wire_text *table = &ranges->table;
    if (costs_less_than(ranges, ranges->limit) && wire_text_reserve(table, sizeof ranges->cover)) {
        table->size += write_range(table->at + table->size, offset, size);
        ranges->bytes += size;
    }
}

wire_span st_ranges_table(st_ranges *ranges, uint64_t *bytes)
{
    uint64_t covered = ranges->high - ranges->low;
    if (costs_less_than(ranges, covered)) {
        *bytes = ranges->bytes;
        return (wire_span){ranges->table.at, ranges->table.size};
    }
    *bytes = covered;
    return (wire_span){ranges->cover, write_range(ranges->cover, ranges->low, covered)};
}

bool st_ranges_next(wire_span *table, st_range *range)
{
    wire_span rest = *table;
    if (!st_varint_read(&rest, &range->offset) || !st_varint_read(&rest, &range->size))
        return false;
    *table = rest;
    return true;
}
