/* batch. The file is the HTTP API's body, but an operand may also be the path of a file. */
#include "commands.h"
#include "draft.h"

#include "proto/json/cursor.h"

#include <stdlib.h>

enum { MOST_CALLS = 1024 };

/* A member of an item, as text. */
typedef struct member {
    char *name;
    char *json;
    char *string; /* NULL unless the value is one */
} member;

typedef struct item {
    member members[MOST_FIELDS];
    size_t count;
    const char *verb; /* for a change */
    const char *deleted;
    draft draft;
} item;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        REFUSE("out of memory");
    return memory;
}

/* Reading. The text has been parsed, so it is known to be valid. */

static char *unescaped(wire_span inside)
{
    char *text = allocate(inside.size, 1);
    wire_unescape(inside, text);
    return text;
}

static void take_members(wire_span *rest, item *self, size_t position)
{
    if (!wire_take(rest, '{'))
        REFUSE("call %zu must be an object", position);
    for (wire_span name; wire_take_string(rest, &name); wire_take(rest, ',')) {
        if (self->count == MOST_FIELDS)
            REFUSE("call %zu has more than %d fields", position, MOST_FIELDS);
        wire_take(rest, ':');
        wire_span value = wire_take_value(rest, &(size_t){0});
        if (!wire_starts_with(value, "null"))
            self->members[self->count++] =
                (member){unescaped(name), memcpy(allocate(value.size, 1), value.at, value.size),
                         *value.at == '"' ? unescaped(wire_inside(value)) : NULL};
    }
    wire_take(rest, '}');
    wire_take(rest, ',');
}

/* Returns the number of calls, and leaves `text` at the first. */
static size_t find_calls(const session *s, wire_span *text)
{
    wire_fault fault;
    wire_limits limits = {.envelope = (size_t)1 << 30};
    wire_document *document =
        wire_document_parse(*text, WIRE_DOCUMENT_CASES, &limits, NULL, &fault);
    if (!document)
        quit(session_fail(s, &fault));
    const json_t *calls = wire_document_root(document);
    if (json_object_size(calls) == 1 && wire_take(text, '{') &&
        wire_take_string(text, &(wire_span){0}) && wire_take(text, ':'))
        calls = json_object_get(calls, "calls");
    if (!json_is_array(calls) || !wire_take(text, '['))
        REFUSE("a batch must be {\"calls\": [...]}, or that list alone");
    size_t count = json_array_size(calls);
    wire_document_destroy(document);
    if (count > MOST_CALLS)
        REFUSE("the batch has %zu calls, but the limit is %d", count, MOST_CALLS);
    return count;
}

/* Adding */

/* Takes the member out of those that are left. NULL if there is none. */
static const member *take(item *self, const char *name)
{
    for (member *each = self->members; each < self->members + self->count; each++) {
        if (strcmp(each->name, name) == 0) {
            each->name[0] = '\0';
            return each;
        }
    }
    return NULL;
}

static const char *take_string(item *self, const char *name)
{
    const member *found = take(self, name);
    if (found && !found->string)
        REFUSE("%s is %s, but must be a string", name, wire_shown(found->json).text);
    return found ? found->string : NULL;
}

/* So that the daemon is asked about each operator once. NULL if no earlier item has it. */
static json_t *known_prototype(const item *items, size_t count, const char *op)
{
    for (const item *each = items; each < items + count; each++)
        if (each->draft.prototype && strcmp(each->draft.call.op, op) == 0)
            return each->draft.prototype;
    return NULL;
}

static void add_call(session *s, scd_batch *batch, item *self, const char *op, json_t *prototype)
{
    scd_call_options options = {.size = sizeof options, .batch = batch};
    options.if_match = take_string(self, "if_match");
    options.if_none_match = take_string(self, "if_none_match");
    draft *d = &self->draft;
    draft_begin(d, op);
    d->prototype = json_incref(prototype);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        bool is_file =
            each->string && strcmp(each->name, "out") != 0 && looks_like_path(each->string);
        if (each->name[0])
            draft_add(s, d, each->name, is_file ? each->string : each->json);
    }
    if (draft_settle_out(s, d))
        self->verb = d->call.out.kind == SCD_INPLACE ? "updated" : "stored";
    else if (session_option(s, OPTION_JSON) && !session_option(s, OPTION_OUTPUT))
        d->call.out = scd_none();
    session_require(s, scd_call(s->client, &d->call, &options));
}

static void add_move(session *s, scd_batch *batch, item *self, size_t position)
{
    scd_tensor_options options = {.size = sizeof options, .batch = batch};
    options.if_match = take_string(self, "if_match");
    const char *renamed = take_string(self, "rename"), *to = NULL;
    if (renamed) {
        const member *ttl = take(self, "ttl");
        const char *absent = take_string(self, "if_none_match");
        to = take_string(self, "to");
        options.if_absent = absent != NULL;
        options.ttl = ttl ? strtod(ttl->json, NULL) : 0;
        if ((absent && strcmp(absent, "*") != 0) || (ttl && !(options.ttl > 0)))
            REFUSE("call %zu: a rename's if_none_match must be \"*\", and its ttl above 0",
                   position);
    } else if (!(self->deleted = take_string(self, "delete"))) {
        REFUSE("call %zu must have \"op\", \"rename\" or \"delete\"", position);
    }
    for (const member *each = self->members; each < self->members + self->count; each++)
        if (each->name[0])
            REFUSE("call %zu has the unknown field \"%s\"", position, wire_shown(each->name).text);
    self->verb = renamed ? "renamed to" : "deleted";
    session_require(s, renamed ? scd_rename(s->client, renamed, to, &options)
                               : scd_delete(s->client, self->deleted, &options));
}

/* Reporting */

/* rows.npy becomes rows.3.npy. */
static void deliver(session *s, const scd_buffer *result, size_t position)
{
    const char *pattern = session_option(s, OPTION_OUTPUT);
    wire_text path = {0};
    if (pattern) {
        const char *dot = strrchr(pattern, '.');
        const char *extension = dot && !strchr(dot, '/') ? dot : strchr(pattern, '\0');
        wire_text_printf(&path, "%.*s.%zu%s", (int)(extension - pattern), pattern, position,
                         extension);
    }
    if (path.failed)
        REFUSE("out of memory");
    session_deliver(s, path.at, "output", &(host_tensor){result->layout, result->data, NULL});
    wire_text_release(&path);
}

static void report(session *s, const item *items)
{
    const scd_reply *reply = session_reply(s);
    if (session_option(s, OPTION_JSON) && !session_option(s, OPTION_OUTPUT)) {
        puts(reply->text);
        return;
    }
    for (size_t i = 0; i < reply->output_count; i++) {
        const scd_tensor_info *output = reply->outputs[i];
        if (!items[i].verb) {
            deliver(s, &items[i].draft.result, i);
        } else if (!session_option(s, OPTION_QUIET)) {
            printf("%s ", items[i].verb);
            print_plain(stdout, output ? output->name : items[i].deleted, 0);
            printf("%s%s\n", output ? ": " : "", output ? layout_phrase(&output->layout).text : "");
        }
    }
}

static void release(item *self)
{
    for (member *each = self->members; each < self->members + self->count; each++) {
        free(each->name);
        free(each->json);
        free(each->string);
    }
    draft_release(&self->draft);
}

exit_status command_batch(session *s)
{
    const char *source = s->arguments[0], *path = session_option(s, OPTION_OUTPUT);
    if (path && strcmp(path, "-") == 0)
        REFUSE("a batch has several results, so -o must name a file");
    session_check_delivery(s, path);
    wire_text file = {0};
    wire_fault fault;
    bool is_inline = *source == '{' || *source == '[';
    if (!is_inline && !file_read_text(source, &file, &fault))
        quit(session_fail(s, &fault));
    wire_span text = is_inline ? wire_span_of(source) : (wire_span){file.at, file.size};

    size_t count = find_calls(s, &text);
    item *items = allocate(count, sizeof *items);
    scd_batch *batch;
    if (scd_batch_create(&batch) != SCD_OK)
        REFUSE("out of memory");
    for (size_t i = 0; i < count; i++) {
        take_members(&text, &items[i], i);
        const char *op = take_string(&items[i], "op");
        if (op)
            add_call(s, batch, &items[i], op, known_prototype(items, i, op));
        else
            add_move(s, batch, &items[i], i);
        if (path && items[i].verb)
            REFUSE("-o saves results, but call %zu stores its own", i);
    }
    session_require(s, scd_batch_run(s->client, batch, NULL));
    report(s, items);

    scd_batch_destroy(batch);
    for (size_t i = 0; i < count; i++)
        release(&items[i]);
    free(items);
    wire_text_release(&file);
    return EXIT_FINE;
}
