#include "server/http/range.h"

#include "server/common/quantity.h"

#include <string.h>
#include <strings.h>

/* A position too large to read lies past any end. */
static bool scan_position(const char **cursor, uint64_t *position)
{
    size_t digits = strspn(*cursor, "0123456789");
    if (digits > 0 && !quantity_scan(cursor, position)) {
        *position = INT64_MAX;
        *cursor += digits;
    }
    return digits > 0;
}

http_range range_select(const char *header, uint64_t total)
{
    const http_range whole = {RANGE_WHOLE, 0, total};
    if (!header || strncasecmp(header, "bytes=", 6) != 0)
        return whole;
    const char *at = header + 6 + strspn(header + 6, " \t");
    uint64_t first = 0;
    uint64_t last = INT64_MAX;
    bool has_first = scan_position(&at, &first);
    if (*at++ != '-')
        return whole;
    bool has_last = scan_position(&at, &last);
    if (at[strspn(at, " \t")] != '\0' || (!has_first && !has_last))
        return whole;

    if (!has_first && last > 0 && total == 0) /* satisfiable, but no Content-Range can say so */
        return whole;
    if (!has_first) { /* the final `last` bytes */
        first = last < total ? total - last : 0;
        last = INT64_MAX;
    }
    if (first >= total || last < first)
        return (http_range){RANGE_UNSATISFIABLE, 0, 0};
    return (http_range){RANGE_PART, first, (last < total ? last + 1 : total) - first};
}
