#include "pretty.h"

#include "element.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <stdlib.h>

/* NumPy's defaults. */
enum { LINE_WIDTH = 75, MOST_SHOWN_IN_FULL = 1000, EDGE = 3, INDENT = sizeof "array(" - 1 };

/* The elements that are shown, as a tensor of their own. */
typedef struct excerpt {
    const sc_layout *whole;
    int64_t shape[SC_MAX_RANK];
    int64_t count;
    char *elements;
    int before[2]; /* the widths on either side of the point, for each part of a number */
    int after[2];
} excerpt;

bool pretty_read_memory(void *context, uint64_t offset, void *out, size_t size)
{
    memcpy(out, (const char *)context + offset, size);
    return true;
}

static bool is_cut(const excerpt *shown, int axis)
{
    return shown->shape[axis] < shown->whole->shape[axis];
}

static int64_t position_in_whole(const excerpt *shown, int64_t position)
{
    int64_t result = 0;
    for (int axis = shown->whole->rank - 1; axis >= 0; axis--) {
        int64_t size = sc_max(shown->shape[axis], 1);
        int64_t index = position % size;
        position /= size;
        if (index >= EDGE)
            index += shown->whole->shape[axis] - shown->shape[axis];
        result += index * shown->whole->strides[axis];
    }
    return result;
}

static bool fetch(excerpt *shown, wire_read_fn *read, void *context)
{
    int last = shown->whole->rank - 1;
    int64_t run = last < 0 ? 1 : is_cut(shown, last) ? EDGE : shown->shape[last];
    int64_t size = sc_dtypes[shown->whole->dtype].size;
    for (int64_t at = 0; at < shown->count; at += run)
        if (!read(context, (uint64_t)(position_in_whole(shown, at) * size),
                  shown->elements + at * size, (size_t)(run * size)))
            return false;
    return true;
}

/* One part of an element as Python spells it: True, 3., -0.5, nan, and +2.j for the second. */
static wire_number spell(const excerpt *shown, int64_t position, int part)
{
    static const char *const words[][2] = {
        {"true", "True"},        {"false", "False"},        {"\"NaN\"", "nan"},
        {"\"Infinity\"", "inf"}, {"\"-Infinity\"", "-inf"}, {"-0.0", "-0."},
    };
    const sc_dtype_info *info = &sc_dtypes[shown->whole->dtype];
    wire_number json = wire_number_of(info->part, shown->elements + position * info->size +
                                                      part * sc_dtypes[info->part].size);
    const char *text = json.text;
    bool needs_point = sc_dtypes[info->part].kind == SC_KIND_FLOAT && !strpbrk(text, ".\"");
    for (size_t i = 0; i < SC_COUNT_OF(words); i++)
        if (strcmp(json.text, words[i][0]) == 0)
            text = words[i][1];

    int digits = (int)(needs_point ? strcspn(text, "e") : strlen(text));
    wire_number out;
    snprintf(out.text, sizeof out.text, "%s%.*s%s%.8s%s", part && *text != '-' ? "+" : "", digits,
             text, needs_point ? "." : "", text + digits, part ? "j" : "");
    return out;
}

static int part_count(const excerpt *shown)
{
    return sc_dtypes[shown->whole->dtype].kind == SC_KIND_COMPLEX ? 2 : 1;
}

static void measure(excerpt *shown)
{
    for (int part = 0; part < part_count(shown); part++) {
        int widest = 0;
        for (int64_t position = 0; position < shown->count; position++) {
            wire_number word = spell(shown, position, part);
            const char *point = strchr(word.text, '.');
            widest = (int)sc_max(widest, (int64_t)strlen(word.text));
            if (!point)
                continue;
            shown->before[part] = (int)sc_max(shown->before[part], point - word.text);
            shown->after[part] = (int)sc_max(shown->after[part], (int64_t)strlen(point));
        }
        shown->before[part] = (int)sc_max(shown->before[part], widest - shown->after[part]);
    }
}

typedef struct pen {
    FILE *out;
    int column;
} pen;

static void put(pen *p, const char *text)
{
    p->column += fprintf(p->out, "%s", text);
}

static void break_lines(pen *p, int count, int indent)
{
    put(p, ",");
    while (count-- > 0)
        fputc('\n', p->out);
    p->column = fprintf(p->out, "%*s", indent, "");
}

static void put_element(pen *p, const excerpt *shown, int64_t position)
{
    for (int part = 0; part < part_count(shown); part++) {
        wire_number word = spell(shown, position, part);
        const char *point = strchr(word.text, '.');
        int right = point ? shown->after[part] - (int)strlen(point) : 0;
        p->column += fprintf(p->out, "%*s%*s", shown->before[part] + shown->after[part] - right,
                             word.text, right, "");
    }
}

/* What comes between two items of `axis`, the second of them `width` wide. */
static void separate(pen *p, int rank, int axis, int width)
{
    int lines = rank - 1 - axis;
    if (lines == 0 && p->column + 2 + width + rank + 1 <= LINE_WIDTH)
        put(p, ", ");
    else
        break_lines(p, (int)sc_max(lines, 1), INDENT + axis + 1);
}

static void put_elements(pen *p, const excerpt *shown)
{
    int rank = shown->whole->rank;
    int width = shown->before[0] + shown->after[0] + shown->before[1] + shown->after[1];
    int64_t index[SC_MAX_RANK] = {0};
    int axis = -1; /* the innermost one whose bracket is open */
    for (int64_t position = 0; position < shown->count; position++) {
        if (axis >= 0 && is_cut(shown, axis) && index[axis] == EDGE) {
            separate(p, rank, axis, 3);
            put(p, "...");
        }
        if (axis >= 0)
            separate(p, rank, axis, width);
        for (; axis < rank - 1; axis++)
            put(p, "[");
        put_element(p, shown, position);
        for (; axis >= 0 && ++index[axis] == shown->shape[axis]; index[axis--] = 0)
            put(p, "]");
    }
}

static void put_ending(pen *p, const sc_layout *layout, bool with_shape)
{
    sc_shape_text shape = sc_shape_text_of(layout->rank, layout->shape);
    char ending[sizeof shape + 48] = "";
    int used = with_shape ? snprintf(ending, sizeof ending, "shape=(%.*s%s), ",
                                     (int)strlen(shape.text) - 2, shape.text + 1,
                                     layout->rank == 1 ? "," : "")
                          : 0;
    used += snprintf(ending + used, sizeof ending - (size_t)used, "dtype=%s)",
                     sc_dtypes[layout->dtype].name);
    if (p->column + 2 + used <= LINE_WIDTH)
        put(p, ", ");
    else
        break_lines(p, 1, INDENT);
    fprintf(p->out, "%s\n", ending);
}

bool pretty_print(FILE *out, const sc_layout *layout, bool in_full, wire_read_fn *read,
                  void *context)
{
    bool is_short = in_full || sc_layout_elements(layout) <= MOST_SHOWN_IN_FULL;
    excerpt shown = {.whole = layout, .count = 1};
    for (int axis = 0; axis < layout->rank; axis++) {
        shown.shape[axis] = is_short ? layout->shape[axis] : sc_min(layout->shape[axis], 2 * EDGE);
        shown.count *= shown.shape[axis];
    }
    shown.elements = calloc((size_t)shown.count + 1, sc_dtypes[layout->dtype].size);
    bool ok = shown.elements && fetch(&shown, read, context);
    if (ok) {
        pen p = {out, 0};
        measure(&shown);
        put(&p, shown.count > 0 ? "array(" : "array([]");
        put_elements(&p, &shown);
        put_ending(&p, layout, !is_short || (shown.count == 0 && layout->rank > 1));
    }
    free(shown.elements);
    return ok;
}
