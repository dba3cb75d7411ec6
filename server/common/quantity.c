#include "server/common/quantity.h"

#include "base/checked.h"

#include <stddef.h>
#include <strings.h>

typedef struct unit {
    const char *names[3];
    uint64_t scale;
} unit;

static const unit size_units[] = {
    {{"", "B"}, 1},
    {{"K", "KB", "KiB"}, UINT64_C(1) << 10},
    {{"M", "MB", "MiB"}, UINT64_C(1) << 20},
    {{"G", "GB", "GiB"}, UINT64_C(1) << 30},
    {{"T", "TB", "TiB"}, UINT64_C(1) << 40},
    {{"Ki"}, UINT64_C(1) << 10},
    {{"Mi"}, UINT64_C(1) << 20},
    {{"Gi"}, UINT64_C(1) << 30},
    {{"Ti"}, UINT64_C(1) << 40},
};

static const unit duration_units[] = {
    {{"ms"}, 1}, {{"", "s"}, 1000}, {{"m", "min"}, 60000}, {{"h"}, 3600000}, {{"d"}, 86400000},
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool quantity_scan(const char **cursor, uint64_t *value)
{
    const char *at = *cursor;
    int64_t sum = 0;
    if (!is_digit(*at))
        return false;
    for (; is_digit(*at); at++)
        if (!sc_checked_mul(sum, 10, &sum) || !sc_checked_add(sum, *at - '0', &sum))
            return false;
    *cursor = at;
    *value = (uint64_t)sum;
    return true;
}

bool quantity_parse_count(const char *text, uint64_t *count)
{
    return quantity_scan(&text, count) && *text == '\0';
}

/* Reads an optional ".5" as millionths, rounded up. */
static uint64_t scan_millionths(const char **cursor)
{
    const char *at = *cursor;
    if (at[0] != '.' || !is_digit(at[1]))
        return 0;
    uint64_t millionths = 0;
    bool inexact = false;
    for (uint64_t place = 100000; is_digit(*++at); place /= 10) {
        millionths += place * (uint64_t)(*at - '0');
        inexact |= place == 0 && *at != '0';
    }
    *cursor = at;
    return millionths + inexact;
}

/* 0 if there is no such unit. */
static uint64_t scale_of(const char *name, const unit *units, size_t count)
{
    for (const unit *row = units; row < units + count; row++)
        for (size_t i = 0; i < SC_COUNT_OF(row->names) && row->names[i]; i++)
            if (strcasecmp(name, row->names[i]) == 0)
                return row->scale;
    return 0;
}

static bool parse_with_unit(const char *text, const unit *units, size_t count, uint64_t *value)
{
    uint64_t whole;
    if (!quantity_scan(&text, &whole))
        return false;
    uint64_t millionths = scan_millionths(&text);
    uint64_t scale = scale_of(text, units, count);
    uint64_t part = (millionths * scale + 999999) / 1000000;
    *value = sc_saturating_add(sc_saturating_mul(whole, scale), part);
    return scale != 0 && *value <= INT64_MAX;
}

bool quantity_parse_size(const char *text, uint64_t *bytes)
{
    return parse_with_unit(text, size_units, SC_COUNT_OF(size_units), bytes);
}

bool quantity_parse_duration(const char *text, uint64_t *milliseconds)
{
    return parse_with_unit(text, duration_units, SC_COUNT_OF(duration_units), milliseconds);
}
