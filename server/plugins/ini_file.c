#include "server/plugins/ini_file.h"

#include "proto/text/unicode.h"

#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * Left to itself, inih cuts long lines and section names, takes an indented key for more of the
 * last value, and passes over an empty section. So it is fed line by line, and a long line is
 * folded into continuation lines, which are joined again.
 */
typedef struct parser {
    wire_span rest; /* of the file */
    wire_span line; /* what is left of the current one */
    unsigned number;
    bool folded;   /* the piece that inih has now continues the line */
    bool expected; /* it should yield an entry */
    ini_entry **end;
    ini_entry *last;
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

static bool add_entry(parser *p, wire_span key, bool heading)
{
    ini_entry *entry = calloc(1, sizeof *entry + key.size + 1);
    if (!entry)
        return fail(p, "out of memory");
    memcpy(entry->key, key.at, key.size);
    entry->line = p->number;
    entry->heading = heading;
    *p->end = p->last = entry;
    p->end = &entry->next;
    return true;
}

static bool add_value(parser *p, const char *value)
{
    wire_text_add(&p->last->value, value);
    return (wire_text_reserve(&p->last->value, 1) && !p->last->value.failed) ||
           fail(p, "out of memory");
}

/* Moves on to the next line that should hold a key. False at the end, and on failure. */
static bool find_key_line(parser *p)
{
    while (p->rest.size > 0) {
        wire_span line = take_line(p);
        if (line.size == 0)
            continue;
        if (memchr(line.at, '\0', line.size))
            return fail(p, "it holds a zero byte, so this is not a text file");
        if (line.at[0] != '[') {
            p->line = line;
            return true;
        }
        if (line.size < 2 || line.at[line.size - 1] != ']')
            return fail(p, "a section's name must be closed by ] at the end of the line");
        if (!add_entry(p, trimmed((wire_span){line.at + 1, line.size - 2}), true))
            return false;
    }
    return false;
}

static char *feed(char *out, int capacity, void *context)
{
    parser *p = context;
    if (p->expected && p->fault->cause == WIRE_OK)
        fail(p, "it is neither a [section] nor a key=value");
    p->folded = p->line.size > 0;
    if (p->fault->cause != WIRE_OK || (!p->folded && !find_key_line(p)))
        return NULL;

    /* inih trims each piece, so the fold goes between two characters that are not blank. */
    size_t room = (size_t)capacity - sizeof " \r\n";
    size_t size = p->line.size < room ? p->line.size : room;
    while (size > 1 && size < p->line.size &&
           (is_blank(p->line.at[size - 1]) || strchr(" \t;#", p->line.at[size])))
        size--;
    snprintf(out, (size_t)capacity, "%s%.*s\n", p->folded ? " " : "", (int)size, p->line.at);
    p->line = (wire_span){p->line.at + size, p->line.size - size};
    p->expected = true;
    return out;
}

static int accept_pair(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    parser *p = context;
    p->expected = false;
    return (p->folded || add_entry(p, (wire_span){key, strlen(key)}, false)) && add_value(p, value);
}

bool ini_file_parse(wire_span text, ini_entry **entries, wire_fault *fault)
{
    *entries = NULL;
    *fault = (wire_fault){0};
    wire_text converted = {0};
    if (wire_to_utf8(&text, &converted, fault)) {
        parser p = {.rest = text, .end = entries, .fault = fault};
        if (ini_parse_stream(feed, &p, accept_pair, &p) != 0 && fault->cause == WIRE_OK)
            fail(&p, "it cannot be parsed");
    }
    wire_text_release(&converted);
    return fault->cause == WIRE_OK;
}

void ini_file_release(ini_entry *entries)
{
    for (ini_entry *next; entries; entries = next) {
        next = entries->next;
        wire_text_release(&entries->value);
        free(entries);
    }
}
