#include "server/plugins/ini_file.h"

#include "proto/text/unicode.h"

#include <stdlib.h>
#include <string.h>

typedef struct parser {
    wire_span rest;  /* of the file */
    unsigned number; /* of the line that was taken last */
    ini_entry **end;
    wire_fault *fault;
} parser;

bool ini_blame(unsigned line, wire_fault *fault)
{
    wire_fault cause = *fault;
    return WIRE_FAIL(fault, cause.cause, NULL, "line %u: %s", line, cause.message);
}

static bool fail(parser *p, const char *problem)
{
    wire_fault_set(p->fault, WIRE_INVALID, NULL, "%s", problem);
    return ini_blame(p->number, p->fault);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static wire_span trimmed(wire_span text)
{
    while (text.size > 0 && is_blank(text.at[0]))
        text = (wire_span){text.at + 1, text.size - 1};
    while (text.size > 0 && is_blank(text.at[text.size - 1]))
        text.size--;
    return text;
}

/* Without its end, its comment and the blanks around it. */
static wire_span take_line(parser *p)
{
    const char *start = p->rest.at;
    const char *end = start + p->rest.size;
    const char *comment = NULL;
    const char *c = start;
    for (; c < end && *c != '\n' && *c != '\r'; c++)
        if (!comment && (*c == ';' || *c == '#') && (c == start || is_blank(c[-1])))
            comment = c;
    wire_span line = {start, (size_t)((comment ? comment : c) - start)};
    if (c < end)
        c += c + 1 < end && c[0] == '\r' && c[1] == '\n' ? 2 : 1;
    p->rest = (wire_span){c, (size_t)(end - c)};
    p->number++;
    return trimmed(line);
}

/* The key and the value follow the entry, each with a NUL. */
static bool add_entry(parser *p, wire_span key, wire_span value, bool heading)
{
    ini_entry *entry = calloc(1, sizeof *entry + key.size + value.size + 2);
    if (!entry)
        return fail(p, "out of memory");
    entry->line = p->number;
    entry->heading = heading;
    memcpy(entry->key, key.at, key.size);
    entry->value = memcpy(entry->key + key.size + 1, value.at, value.size);
    *p->end = entry;
    p->end = &entry->next;
    return true;
}

static bool read_line(parser *p, wire_span line)
{
    if (line.size == 0)
        return true;
    if (memchr(line.at, '\0', line.size))
        return fail(p, "it holds a zero byte, so this is not a text file");
    if (line.at[0] == '[') {
        if (line.at[line.size - 1] != ']')
            return fail(p, "a section's name must be closed by ] at the end of the line");
        return add_entry(p, trimmed((wire_span){line.at + 1, line.size - 2}), (wire_span){"", 0},
                         true);
    }
    size_t sign = 0;
    while (sign < line.size && line.at[sign] != '=' && line.at[sign] != ':')
        sign++;
    if (sign == line.size)
        return fail(p, "it is neither a [section] nor a key=value");
    return add_entry(p, trimmed((wire_span){line.at, sign}),
                     trimmed((wire_span){line.at + sign + 1, line.size - sign - 1}), false);
}

bool ini_file_parse(wire_span text, ini_entry **entries, wire_fault *fault)
{
    *entries = NULL;
    wire_text converted = {0};
    bool parsed = wire_to_utf8(&text, &converted, fault);
    for (parser p = {.rest = text, .end = entries, .fault = fault}; parsed && p.rest.size > 0;)
        parsed = read_line(&p, take_line(&p));
    wire_text_release(&converted);
    return parsed;
}

void ini_file_release(ini_entry *entries)
{
    for (ini_entry *next; entries; entries = next) {
        next = entries->next;
        free(entries);
    }
}
