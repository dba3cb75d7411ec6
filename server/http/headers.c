#include "server/http/headers.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "proto/tensor/params.h"

#include <assert.h>
#include <ctype.h>
#include <strings.h>

/* What a second line of the header does. */
typedef enum on_repeat { REFUSE, REFUSE_IF_DIFFERENT, JOIN, IGNORE } on_repeat;

typedef struct known_header {
    const char *name;
    size_t length;
    on_repeat repeat;
} known_header;

#define NAME(text) text, sizeof(text) - 1

static const known_header known[] = {
    {NAME("Host"), REFUSE},
    {NAME("Content-Length"), REFUSE},
    {NAME("Transfer-Encoding"), REFUSE},
    {NAME("Authorization"), REFUSE_IF_DIFFERENT},
    {NAME("Content-Range"), REFUSE_IF_DIFFERENT},
    {NAME("Idempotency-Key"), REFUSE_IF_DIFFERENT},
    {NAME("If-Range"), REFUSE_IF_DIFFERENT},
    {NAME("Origin"), REFUSE_IF_DIFFERENT},
    {NAME("Range"), REFUSE_IF_DIFFERENT},
    {NAME("Scatterd-Instance"), REFUSE_IF_DIFFERENT},
    {NAME("Scatterd-Min-Position"), REFUSE_IF_DIFFERENT},
    {NAME("Scatterd-Store"), REFUSE_IF_DIFFERENT},
    {NAME(WIRE_HEADER_JSON_LENGTH), REFUSE_IF_DIFFERENT},
    {NAME("Accept-Encoding"), JOIN},
    {NAME("Content-Encoding"), JOIN},
    {NAME("Expect"), JOIN},
    {NAME("If-Match"), JOIN},
    {NAME("If-None-Match"), JOIN},
    {NAME("Content-Type"), IGNORE},
    {NAME("X-Request-Id"), IGNORE},
};
_Static_assert(SC_COUNT_OF(known) == HEADERS_KNOWN, "there is room for each known header");

static const known_header *look_up(wire_span name)
{
    for (size_t i = 0; i < HEADERS_KNOWN; i++)
        if (known[i].length == name.size && strncasecmp(known[i].name, name.at, name.size) == 0)
            return &known[i];
    return NULL;
}

static bool is_token(wire_span name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.at[i]) && !strchr("-!#$%&'*+.^_`|~", name.at[i]))
            return false;
    return true;
}

/* Makes the header own its value so far, if it has one, followed by `more`. */
static bool append(const http_headers *headers, http_header *header, wire_span more,
                   wire_fault *fault)
{
    const char *before = header->value;
    char *copy = sc_allocate(headers->allocator, strlen(before) + more.size + sizeof ", ");
    if (!copy)
        return WIRE_FAIL_MEMORY(fault, "the headers");
    char *end = stpcpy(stpcpy(copy, before), *before && more.size ? ", " : "");
    *(char *)mempcpy(end, more.at, more.size) = '\0';
    sc_release(headers->allocator, header->copy);
    header->value = header->copy = copy;
    return true;
}

static bool add_again(const http_headers *headers, http_header *header, on_repeat repeat,
                      wire_span value, wire_fault *fault)
{
    if (repeat == JOIN)
        return append(headers, header, value, fault);
    bool is_same = strlen(header->value) == value.size && wire_starts_with(value, header->value);
    return repeat == IGNORE || (repeat == REFUSE_IF_DIFFERENT && is_same) ||
           WIRE_FAIL(fault, WIRE_INVALID, header->name, "a request may have only one %s header",
                     header->name);
}

bool headers_add(http_headers *headers, wire_span name, wire_span value, wire_fault *fault)
{
    const known_header *row = look_up(name);
    if (!row) /* "If-Match : x" must not pass for a header that can be ignored */
        return is_token(name) ||
               WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "\"%s\" is not a header's name, which has no spaces or separators",
                         wire_excerpt_of(name.at, name.size).text);
    while (value.size > 0 && wire_is_space(value.at[value.size - 1]))
        value.size--;
    for (size_t i = 0; i < headers->count; i++)
        if (headers->present[i].name == row->name)
            return add_again(headers, &headers->present[i], row->repeat, value, fault);

    bool is_trimmed = value.at[value.size] != '\0';
    http_header *header = &headers->present[headers->count++];
    *header = (http_header){row->name, is_trimmed ? "" : value.at, NULL};
    return !is_trimmed || append(headers, header, value, fault);
}

const char *headers_find(const http_headers *headers, const char *name)
{
    assert(look_up((wire_span){name, strlen(name)}));
    for (size_t i = 0; i < headers->count; i++)
        if (headers->present[i].name[0] == name[0] && strcmp(headers->present[i].name, name) == 0)
            return headers->present[i].value;
    return NULL;
}

void headers_release(http_headers *headers)
{
    while (headers->count > 0)
        sc_release(headers->allocator, headers->present[--headers->count].copy);
}
