#include "columns.h"

#include <stdlib.h>

#define DIGITS "0123456789"

enum { LONGEST_NUMBER = 12 };

/* Anything but N, A:B, A: and :B is a name, as user_id:token is. */
static bool parse_range(const char *text, column_range *range)
{
    size_t digits = strspn(text, DIGITS);
    bool has_colon = text[digits] == ':';
    const char *stop = text + digits + has_colon;
    size_t more = strspn(stop, DIGITS);
    if (stop[more] || digits > LONGEST_NUMBER || more > LONGEST_NUMBER)
        return false;
    range->first = strtoull(text, NULL, 10);
    range->stop = !has_colon ? range->first + 1 : more ? strtoull(stop, NULL, 10) : TO_THE_END;
    return true;
}

typedef struct parsing {
    column_list *list;
    bool is_valid;
} parsing;

static void add_item(void *bytes, size_t size, void *context)
{
    parsing *self = context;
    column_range *range = &self->list->ranges[self->list->count++];
    char *text = strndup(bytes, size);
    self->is_valid &= text && *text;
    if (text && parse_range(text, range)) {
        self->is_valid &= range->first < range->stop;
        free(text);
    } else {
        range->name = text;
        self->list->has_names = true;
    }
}

static bool add_items(const char *text, column_list *list)
{
    parsing self = {list, true};
    size_t before = list->count;
    struct csv_parser parser;
    csv_init(&parser, 0);
    bool is_parsed = csv_parse(&parser, text, strlen(text), add_item, NULL, &self) == strlen(text);
    csv_fini(&parser, add_item, NULL, &self);
    csv_free(&parser);
    return is_parsed && self.is_valid && list->count > before;
}

bool columns_parse(const text_options *options, column_list *list, wire_fault *fault)
{
    const char *ids = options->ids, *values = options->columns;
    size_t most = (ids ? strlen(ids) : 0) + (values ? strlen(values) : 0) + 2;
    *list = (column_list){calloc(most, sizeof(column_range)), .has_ids = ids, .has_values = values};
    const column_range *first = list->ranges;
    if (!first)
        return WIRE_FAIL_MEMORY(fault, "the columns");
    if (ids && !(add_items(ids, list) && list->count == 1 &&
                 (first->name || first->stop == first->first + 1)))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "--ids is \"%s\", but must be one column's name, or its number from 0",
                         wire_shown(ids).text);
    return !values || add_items(values, list) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "--columns is \"%s\", but must list names, numbers from 0, or ranges such as "
                     "1: and 2:5, which ends before 5",
                     wire_shown(values).text);
}

void columns_release(column_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->ranges[i].name);
    free(list->ranges);
    *list = (column_list){0};
}

/* How many columns have the name: exactly, or else but for the case of its letters. */
static size_t find_name(const record *header, const char *name, size_t *column)
{
    size_t count = 0;
    for (int is_exact = 1; is_exact >= 0 && count == 0; is_exact--) {
        for (size_t i = 0; i < header->extent; i++) {
            if ((is_exact ? strcmp : strcasecmp)(record_field(header, i).at, name) == 0) {
                *column = i;
                count++;
            }
        }
    }
    return count;
}

const char *columns_missing(const column_list *list, const record *header)
{
    for (const column_range *at = list->ranges; at < list->ranges + list->count; at++)
        if (at->name && find_name(header, at->name, &(size_t){0}) == 0)
            return at->name;
    return NULL;
}

bool columns_resolve(column_list *list, const record *header, size_t shift, wire_fault *fault)
{
    for (column_range *at = list->ranges; at < list->ranges + list->count; at++) {
        if (!at->name)
            continue;
        size_t column = 0;
        if (find_name(header, at->name, &column) > 1)
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "line %zu has several columns called \"%s\"; choose one by its number",
                             record_line(header), wire_shown(at->name).text);
        at->first = column + shift;
        at->stop = at->first + 1;
    }
    return true;
}
