/* import. */
#include "cli/tensors/archive.h"
#include "commands.h"

#include "base/layout.h"
#include "proto/tensor/safetensors.h"

#include <stdlib.h>

typedef struct importing {
    session *session;
    archive file;
    const char *prefix;
    json_t *parts;  /* for each table that has any, an array of their places among the entries */
    json_t *listed; /* NULL, or the array that --json prints at the end */
    size_t count, stored; /* of the entries that are no parts */
    uint64_t bytes;
} importing;

/* Checking */

/* `taken` maps each name so far to the entry that gets it. */
static bool check_entry(const importing *self, const archive_entry *entry, json_t *taken,
                        wire_fault *fault)
{
    wire_name name;
    if (!wire_name_adapt(self->prefix, entry->name, &name, fault))
        return false;
    const char *other = json_string_value(json_object_get(taken, name.text));
    if (other)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it and \"%.100s\" would both be stored as \"%s\"", other, name.text);
    if (json_object_size(entry->metadata) > MOST_METADATA)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it has over %d metadata keys", MOST_METADATA);
    return json_object_set_new(taken, name.text, json_string_nocheck(entry->name)) == 0 ||
           WIRE_FAIL_MEMORY(fault, "the names");
}

static bool note_part(const importing *self, const archive_entry *entry, const json_t *taken,
                      wire_fault *fault)
{
    wire_name table = wire_table_name(entry->name), name;
    if (!wire_name_adapt(self->prefix, table.text, &name, fault))
        return false;
    if (!json_object_get(taken, name.text))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is a part, but the file lacks its table");
    if (!json_object_get(self->parts, table.text))
        json_object_set_new(self->parts, table.text, json_array());
    json_t *place = json_integer(entry - self->file.entries);
    return json_array_append_new(json_object_get(self->parts, table.text), place) == 0 ||
           WIRE_FAIL_MEMORY(fault, "the names");
}

static bool check_entries(importing *self, wire_fault *fault)
{
    const archive *file = &self->file;
    const archive_entry *end = file->entries + file->count;
    json_t *taken = json_object();
    bool ok = !*self->prefix || wire_name_check(self->prefix, "--prefix", fault);
    for (const archive_entry *at = file->entries; ok && at < end; at++)
        ok =
            at->part || check_entry(self, at, taken, fault) || archive_fail_within(file, at, fault);
    for (const archive_entry *at = file->entries; ok && at < end; at++)
        ok = !at->part || note_part(self, at, taken, fault) || archive_fail_within(file, at, fault);
    self->count = json_object_size(taken);
    json_decref(taken);
    return ok;
}

/* Storing */

static exit_status send_file(const importing *self, const scd_bytes *pieces, size_t count)
{
    session *s = self->session;
    scd_tensor_options options = session_tensor_options(s);
    return session_check(s, scd_import(s->client, self->prefix, pieces, count, &options));
}

static exit_status store_all(importing *self)
{
    wire_fault fault;
    scd_bytes whole;
    if (!(whole.data = archive_read_whole(&self->file, &whole.size, &fault)))
        return session_fail(self->session, &fault);
    exit_status status = send_file(self, &whole, 1);
    const scd_reply *reply = session_reply(self->session);
    if (status != EXIT_FINE && reply->http == 507 && strstr(reply->message, "memory"))
        complain("nothing was stored; with --one-by-one the old and the new tensors need not all "
                 "fit together");
    return status;
}

/* A table and its parts go as a file of their own. */
static exit_status store_table(importing *self, const archive_entry *table, const json_t *parts)
{
    wire_fault fault;
    const char *whole = archive_read_whole(&self->file, &(size_t){0}, &fault);
    if (!whole)
        return session_fail(self->session, &fault);
    wire_safetensor tensors[WIRE_PARTS];
    scd_bytes pieces[1 + WIRE_PARTS];
    size_t count = 1 + json_array_size(parts);
    char *metadata = json_dumps(table->metadata, JSON_COMPACT);
    for (size_t i = 0; i < count; i++) {
        const archive_entry *at =
            i == 0 ? table : &self->file.entries[json_integer_value(json_array_get(parts, i - 1))];
        tensors[i] = (wire_safetensor){at->name, at->array.layout, i == 0 ? metadata : NULL,
                                       .part = at->part};
        pieces[1 + i] = (scd_bytes){whole + at->place, (size_t)sc_layout_bytes(&at->array.layout)};
    }
    wire_text header = {0};
    wire_safetensors_write(tensors, count, &header);
    pieces[0] = (scd_bytes){header.at, header.size};
    exit_status status = send_file(self, pieces, 1 + count);
    wire_text_release(&header);
    free(metadata);
    return status;
}

static exit_status store_one(importing *self, const archive_entry *entry, const char *name)
{
    session *s = self->session;
    const json_t *parts = json_object_get(self->parts, entry->name);
    if (parts)
        return store_table(self, entry, parts);
    const sc_layout *layout = &entry->array.layout;
    wire_fault fault;
    const void *data = archive_read(&self->file, entry, &fault);
    if (!data)
        return session_fail(s, &fault);
    scd_operand tensor = scd_host(layout->dtype, layout->rank, layout->shape, data);
    return session_check(s, session_put(s, name, tensor, entry->metadata));
}

static void report(importing *self, const archive_entry *entry, const char *name)
{
    session *s = self->session;
    self->stored++;
    if (strcmp(name + strlen(self->prefix), entry->name) != 0)
        complain("renamed \"%s\" to \"%s\", since a name cannot hold all its characters",
                 entry->name, name);
    if (self->listed) {
        const scd_reply *reply = session_require(s, scd_stat(s->client, name, NULL));
        json_array_append_new(self->listed, json_of(reply->tensor));
    } else if (!session_option(s, OPTION_QUIET)) {
        printf("[%zu/%zu] stored %s: %s\n", self->stored, self->count, name,
               layout_phrase(&entry->array.layout).text);
        fflush(stdout);
    }
}

static exit_status store_entries(importing *self)
{
    archive *file = &self->file;
    bool is_atomic = !file->zip && !session_option(self->session, OPTION_ONE_BY_ONE);
    exit_status status = is_atomic ? store_all(self) : EXIT_FINE;
    for (size_t i = 0; status == EXIT_FINE && i < file->count; i++) {
        const archive_entry *entry = &file->entries[i];
        wire_name name;
        self->bytes += (uint64_t)sc_layout_bytes(&entry->array.layout);
        if (entry->part || !wire_name_adapt(self->prefix, entry->name, &name, &(wire_fault){0}))
            continue;
        status = is_atomic ? EXIT_FINE : store_one(self, entry, name.text);
        if (status == EXIT_FINE)
            report(self, entry, name.text);
        else
            complain("%s: stopped at tensor \"%s\", with %zu of %zu stored", file->path,
                     entry->name, self->stored, self->count);
    }
    return status;
}

exit_status command_import(session *s)
{
    const char *prefix = session_option(s, OPTION_PREFIX);
    json_t *all = session_option(s, OPTION_JSON) ? json_pack("{s:[]}", "tensors") : NULL;
    importing self = {s, .prefix = prefix ? prefix : "", .parts = json_object(),
                      .listed = json_object_get(all, "tensors")};
    wire_fault fault;
    bool ok = archive_open(&self.file, s->arguments[0], session_option(s, OPTION_DTYPE), &fault) &&
              check_entries(&self, &fault);
    exit_status status = ok ? store_entries(&self) : session_fail(s, &fault);
    if (status == EXIT_FINE && all)
        print_json(all);
    else if (status == EXIT_FINE && !session_option(s, OPTION_QUIET))
        printf("imported %zu tensor%s, %s\n", self.count, self.count == 1 ? "" : "s",
               size_phrase(self.bytes).text);
    archive_close(&self.file);
    json_decref(self.parts);
    json_decref(all);
    return status;
}
