#include "case_reader.h"

#include "base/names.h"

bool case_pick(case_reader *in, const char *field, bool is_list, const json_t **value)
{
    if (!is_list)
        return true;
    size_t size = json_array_size(*value);
    if (size == 0)
        return WIRE_FAIL(in->fault, WIRE_INVALID, field, "%s is an empty list", field);
    if (size > 1 && in->count > 1 && size != in->count)
        return WIRE_FAIL(in->fault, WIRE_INVALID, field,
                         "%s has %zu entries, but %s has %zu: lists run in parallel, so they must "
                         "have one length, or a single entry",
                         field, size, in->counted_by, in->count);
    if (size > in->count) {
        in->count = size;
        snprintf(in->counted_by, sizeof in->counted_by, "%s.%s", in->place, field);
    }
    *value = json_array_get(*value, size > 1 ? in->position : 0);
    return true;
}

bool case_unsupported(case_reader *in, const char *field, const json_t *value)
{
    if (!in->test->unsupported[0])
        snprintf(in->test->unsupported, sizeof in->test->unsupported, "%s %s is not supported",
                 field, wire_describe(in->document, value).text);
    return true;
}

bool case_read_string(case_reader *in, const json_t *value, const char *field, const char **string)
{
    *string = json_string_value(value);
    return (*string && **string) ||
           wire_fail_value(in->document, value, field, "a name", in->fault);
}

size_t case_find_word(const char *word, const char *const *words, size_t count)
{
    size_t i = 0;
    while (i < count && !(words[i] && sc_names_match(word, words[i])))
        i++;
    return i;
}
