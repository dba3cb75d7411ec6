/* import. */
#include "cli/tensors/archive.h"
#include "commands.h"
#include "source.h"

#include "base/checked.h"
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
    const char *owner = json_string_value(json_object_get(taken, name.text));
    if (!owner || strcmp(owner, table.text) != 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is a part, but the file lacks its table");
    if (!json_object_get(self->parts, table.text))
        json_object_set_new(self->parts, table.text, json_array());
    json_t *places = json_object_get(self->parts, table.text);
    if (json_array_size(places) == WIRE_PARTS - 1) /* several files may repeat a part */
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its table has too many parts");
    return json_array_append_new(places, json_integer(entry - self->file.entries)) == 0 ||
           WIRE_FAIL_MEMORY(fault, "the names");
}

static bool check_entries(importing *self, wire_fault *fault)
{
    const archive *file = &self->file;
    const archive_entry *end = file->entries + file->count;
    json_t *taken = json_object();
    bool ok = !*self->prefix || wire_name_check(self->prefix, "--prefix", fault);
    for (const archive_entry *at = file->entries; ok && at < end; at++)
        ok = at->part || check_entry(self, at, taken, fault) || archive_fail_within(at, fault);
    for (const archive_entry *at = file->entries; ok && at < end; at++)
        ok = !at->part || note_part(self, at, taken, fault) || archive_fail_within(at, fault);
    self->count = json_object_size(taken);
    json_decref(taken);
    return ok;
}

/* Some entries as one safetensors file, which is made as it is sent */

typedef struct outgoing {
    archive *file;
    const archive_entry **entries;
    size_t count;
    wire_text header;
    uint64_t size;

    size_t next;    /* the entry that is being sent */
    uint64_t start; /* of that one, in the file */
    wire_fault fault;
} outgoing;

/* The header has the names that the daemon will give, but without their prefix. */
static wire_safetensor describe(const archive_entry *entry, const char *prefix)
{
    wire_name table, foreign = entry->part ? wire_table_name(entry->name) : (wire_name){""};
    wire_name_adapt(prefix, entry->part ? foreign.text : entry->name, &table, &(wire_fault){0});
    return (wire_safetensor){strdup(wire_full_name(table.text + strlen(prefix), entry->part).text),
                             entry->array.layout,
                             entry->metadata ? json_dumps(entry->metadata, JSON_COMPACT) : NULL,
                             .part = entry->part,
                             .has_checksum = entry->has_checksum,
                             .checksum = entry->checksum};
}

static bool write_header(outgoing *out, const char *prefix)
{
    wire_safetensor *tensors = calloc(out->count + 1, sizeof *tensors);
    bool ok = tensors != NULL;
    for (size_t i = 0; ok && i < out->count; i++) {
        tensors[i] = describe(out->entries[i], prefix);
        ok = tensors[i].name && (tensors[i].metadata || !out->entries[i]->metadata);
        out->size += (uint64_t)sc_layout_bytes(&tensors[i].layout);
    }
    if (ok)
        wire_safetensors_write(tensors, out->count, &out->header);
    for (size_t i = 0; tensors && i < out->count; i++) {
        free((char *)tensors[i].name);
        free((char *)tensors[i].metadata);
    }
    free(tensors);
    out->size += out->header.size;
    return (ok && !out->header.failed) || WIRE_FAIL_MEMORY(&out->fault, "the header");
}

static bool give_bytes(void *context, uint64_t offset, void *bytes, size_t size)
{
    outgoing *out = context;
    uint64_t begin = offset, end = offset + size;
    if (offset < out->header.size) {
        offset = (uint64_t)sc_min((int64_t)end, (int64_t)out->header.size);
        memcpy(bytes, out->header.at + begin, offset - begin);
        out->next = 0;
        out->start = out->header.size;
    }
    while (offset < end) {
        const archive_entry *entry = out->entries[out->next];
        uint64_t stop = out->start + (uint64_t)sc_layout_bytes(&entry->array.layout);
        size_t length = (uint64_t)sc_min((int64_t)end, (int64_t)stop) - offset;
        if (!archive_read(out->file, entry, offset - out->start, (char *)bytes + (offset - begin),
                          length, &out->fault))
            return false;
        offset += length;
        out->next += offset == stop;
        out->start = offset == stop ? stop : out->start;
    }
    return true;
}

/* Storing */

static exit_status store(importing *self, const archive_entry **entries, size_t count)
{
    session *s = self->session;
    outgoing out = {&self->file, entries, .count = count};
    scd_tensor_options options = session_tensor_options(s);
    scd_status outcome = SCD_OK;
    if (write_header(&out, self->prefix))
        outcome = scd_import_from(s->client, self->prefix, (scd_source){out.size, give_bytes, &out},
                                  &options);
    wire_text_release(&out.header);
    session_reply(s);
    return out.fault.cause != WIRE_OK ? session_fail(s, &out.fault) : session_check(s, outcome);
}

static exit_status store_all(importing *self)
{
    const archive *file = &self->file;
    const archive_entry **entries = calloc(file->count + 1, sizeof(archive_entry *));
    if (!entries)
        REFUSE("there is not enough memory for the list of tensors");
    for (size_t i = 0; i < file->count; i++)
        entries[i] = &file->entries[i];
    exit_status status = store(self, entries, file->count);
    free((void *)entries);
    const scd_reply *reply = session_reply(self->session);
    if (reply->http == 413 || (reply->http == 507 && strstr(reply->message, "memory")))
        complain("nothing was stored; with --one-by-one the %stensors need not all fit together",
                 reply->http == 507 ? "old and the new " : "");
    return status;
}

/* A table goes with its parts. */
static exit_status store_one(importing *self, const archive_entry *table)
{
    const json_t *parts = json_object_get(self->parts, table->name);
    const archive_entry *entries[WIRE_PARTS] = {table};
    for (size_t i = 0; i < json_array_size(parts); i++)
        entries[1 + i] = &self->file.entries[json_integer_value(json_array_get(parts, i))];
    return store(self, entries, 1 + json_array_size(parts));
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
    bool is_atomic = !session_option(self->session, OPTION_ONE_BY_ONE);
    exit_status status = is_atomic ? store_all(self) : EXIT_FINE;
    for (size_t i = 0; status == EXIT_FINE && i < file->count; i++) {
        const archive_entry *entry = &file->entries[i];
        wire_name name;
        self->bytes += (uint64_t)sc_layout_bytes(&entry->array.layout);
        if (entry->part || !wire_name_adapt(self->prefix, entry->name, &name, &(wire_fault){0}))
            continue;
        status = is_atomic ? EXIT_FINE : store_one(self, entry);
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
    bool ok = archive_open(&self.file, s->arguments[0], source_hints(s), &fault) &&
              check_entries(&self, &fault);
    for (size_t i = 0; ok && i < json_array_size(self.file.left_out); i++)
        complain("%s: left out %s", self.file.path,
                 json_string_value(json_array_get(self.file.left_out, i)));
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
