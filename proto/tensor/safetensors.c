#include "proto/tensor/safetensors.h"

#include "base/alloc.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/json/cursor.h"
#include "proto/number/number.h"
#include "proto/tensor/params.h"
#include "proto/tensor/safetensors_notes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_PART = 1 << 20 }; /* a name, a description, or a tensor's metadata escaped twice */

#define IF_EDITED "; if it was edited on purpose, save it without its scatterd notes"

/* Checksums */

static bool parse_hex(wire_span digits, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (wire_hex_value(digits.at[i]) < 0)
            return false;
        *value = *value << 4 | (uint64_t)wire_hex_value(digits.at[i]);
    }
    return digits.size == 16;
}

bool wire_safetensor_verify(const wire_safetensor *tensor, uint64_t checksum, wire_fault *fault)
{
    return !tensor->has_checksum || checksum == tensor->checksum ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "it is damaged: its bytes do not match their checksum" IF_EDITED);
}

/* Reading */

bool wire_safetensors_header_size(const char prefix[WIRE_SAFETENSORS_PREFIX], uint64_t file_size,
                                  size_t *size, wire_fault *fault)
{
    uint64_t length;
    memcpy(&length, prefix, sizeof length);
    *size = WIRE_SAFETENSORS_PREFIX + length;
    if (length > WIRE_SAFETENSORS_HEADER_MAX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it is not a safetensors file, or is damaged: its header claims %" PRIu64
                         " bytes, but may have %d",
                         length, WIRE_SAFETENSORS_HEADER_MAX);
    return *size <= file_size || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                                           "it is cut short: its header claims %" PRIu64
                                           " bytes, but the file has %" PRIu64,
                                           length, file_size);
}

/* One tensor's object in the header. */
typedef struct description {
    wire_span code; /* of the dtype */
    size_t rank;
    int64_t shape[SC_MAX_RANK + 1]; /* with room for the axis of a complex tensor's parts */
    size_t offset_count;
    int64_t offsets[2];
} description;

/* What is kept of it until the notes have been read, since they may come last. */
typedef struct listed {
    const char *name;
    wire_span object;
    wire_span notes[NOTE_KINDS]; /* still escaped */
} listed;

/* A header may have 100 MB, of which jansson would take ten seconds to make a tree of some GB. */
typedef struct reader {
    wire_span header;
    wire_fault *fault;
    char *strings; /* the free part of wire_safetensors.strings */
    wire_text listed;
    wire_span notes;
    listed unnamed; /* takes the notes whose keys have no name */
    wire_span seal;
    bool is_ours; /* it has the note of our format */
} reader;

static bool fail_at(const reader *self, wire_span where, const char *problem)
{
    return WIRE_FAIL(self->fault, WIRE_INVALID, NULL, "its header is damaged: %s at byte %zu",
                     problem, (size_t)(where.at - self->header.at));
}

static bool fail_within_tensor(const char *name, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, NULL, "tensor \"%.160s\": %.260s", name, inner.message);
}

/* No string is kept twice, so all of them fit in as many bytes as the header has. */
static bool keep_string(reader *self, wire_span inside, const char **text)
{
    if (inside.size > LONGEST_PART)
        return fail_at(self, inside, "there is a string of over 1 MiB");
    if (!wire_unescape(inside, self->strings))
        return fail_at(self, inside, "there is an invalid string");
    *text = self->strings;
    self->strings += strlen(*text) + 1;
    return true;
}

static bool take_key(wire_span *rest, wire_span *key)
{
    return wire_take_string(rest, key) && wire_take(rest, ':');
}

static bool take_value(wire_span *rest, wire_span *value)
{
    *value = wire_take_value(rest, &(size_t){0});
    return value->size > 0 && !strchr(",:]}", *value->at);
}

typedef bool member_fn(reader *self, wire_span key, wire_span value);

/* `rest` is an object, and then only white space. */
static bool each_member(reader *self, wire_span rest, member_fn *visit)
{
    if (!wire_take(&rest, '{'))
        return fail_at(self, rest, "a JSON object should start");
    for (bool is_first = true; !wire_take(&rest, '}'); is_first = false) {
        wire_span key, value;
        if ((!is_first && !wire_take(&rest, ',')) || !take_key(&rest, &key) ||
            !take_value(&rest, &value))
            return fail_at(self, rest, "the JSON is invalid");
        if (!visit(self, key, value))
            return false;
    }
    return wire_skip_space(rest.at, rest.at + rest.size) == rest.at + rest.size ||
           fail_at(self, rest, "the JSON should end");
}

/* Descriptions */

/* Counts all of an array's whole numbers, but stores no more than `most`. */
static bool take_integers(wire_span *rest, int64_t *items, size_t most, size_t *count)
{
    if (!wire_take(rest, '['))
        return false;
    for (*count = 0; !wire_take(rest, ']'); ++*count) {
        wire_span word;
        int64_t item;
        if ((*count > 0 && !wire_take(rest, ',')) || !take_value(rest, &word) ||
            wire_number_parse_all(word, SC_INT64, &item) != WIRE_NUMBER_OK)
            return false;
        if (*count < most)
            items[*count] = item;
    }
    return true;
}

static bool describe(wire_span rest, description *found, wire_fault *fault)
{
    *found = (description){.rank = SIZE_MAX, .offset_count = SIZE_MAX};
    if (rest.size > LONGEST_PART)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its description has over 1 MiB");
    bool ok = wire_take(&rest, '{');
    for (bool goes_on = ok; goes_on; goes_on = ok && wire_take(&rest, ',')) {
        wire_span key, ignored;
        if (!take_key(&rest, &key))
            ok = false;
        else if (wire_spells(key, "dtype"))
            ok = !found->code.at && wire_take_string(&rest, &found->code);
        else if (wire_spells(key, "data_offsets"))
            ok = found->offset_count == SIZE_MAX &&
                 take_integers(&rest, found->offsets, 2, &found->offset_count);
        else if (!wire_spells(key, "shape"))
            ok = take_value(&rest, &ignored);
        else if ((ok = found->rank == SIZE_MAX) &&
                 !take_integers(&rest, found->shape, SC_MAX_RANK + 1, &found->rank))
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "its shape must hold whole numbers");
    }
    return (ok && wire_take(&rest, '}') && found->code.at && found->rank != SIZE_MAX &&
            found->offset_count == 2) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "it must have a dtype, a shape and two data_offsets");
}

static bool read_dtype(wire_span code, sc_dtype *dtype, wire_fault *fault)
{
    *dtype = SC_COMPLEX64;
    if (wire_spells(code, "C64"))
        return true;
    for (*dtype = 0; sc_dtype_valid(*dtype); ++*dtype)
        if (!is_complex(*dtype) && wire_spells(code, sc_dtypes[*dtype].safetensors))
            return true;
    return WIRE_FAIL(fault, WIRE_UNSUPPORTED, NULL, "its dtype is \"%s\", which cannot be stored",
                     wire_excerpt_of(code.at, code.size).text);
}

/* `noted` is empty, or the name of the dtype that the tensor had when it was written. */
static bool read_layout(const description *found, wire_span noted, sc_layout *layout,
                        wire_fault *fault)
{
    sc_dtype dtype;
    if (!read_dtype(found->code, &dtype, fault))
        return false;
    size_t rank = found->rank;
    sc_dtype pair = dtype == SC_FLOAT32 ? SC_COMPLEX64 : SC_COMPLEX128;
    if (sc_dtypes[pair].part == dtype && wire_spells(noted, sc_dtypes[pair].name) && rank > 0 &&
        rank <= SC_MAX_RANK + 1 && found->shape[rank - 1] == 2) {
        dtype = pair;
        rank--;
    }
    if (rank > SC_MAX_RANK)
        return WIRE_FAIL(fault, WIRE_UNSUPPORTED, NULL, "it has %zu axes, but may have %d", rank,
                         SC_MAX_RANK);
    return wire_layout_make(dtype, (int)rank, found->shape, layout, fault);
}

static wire_span note_of(const reader *self, const listed *entry, note_kind kind)
{
    bool is_alone = self->listed.size == sizeof(listed);
    return entry->notes[kind].at || !is_alone ? entry->notes[kind] : self->unnamed.notes[kind];
}

/* Another program's member of a dtype or rank that we lack is listed as bytes, with the reason. */
static bool list_as_unfit(reader *self, const listed *entry, const description *found,
                          wire_safetensor *tensor)
{
    wire_fault *fault = self->fault;
    if (fault->cause != WIRE_UNSUPPORTED)
        return false;
    fault->cause = WIRE_INVALID;
    if (self->is_ours || found->offsets[0] < 0 || found->offsets[1] < found->offsets[0])
        return false;
    /* The description is not kept, so its room is free. */
    snprintf(self->strings, entry->object.size, "%s", fault->message);
    tensor->unfit = self->strings;
    self->strings += strlen(tensor->unfit) + 1;
    *fault = (wire_fault){0};
    return wire_layout_make(SC_UINT8, 1, &(int64_t){found->offsets[1] - found->offsets[0]},
                            &tensor->layout, fault);
}

static bool read_tensor(reader *self, const listed *entry, wire_safetensor *tensor)
{
    wire_span checksum = note_of(self, entry, NOTE_CHECKSUM);
    wire_span metadata = note_of(self, entry, NOTE_METADATA);
    *tensor = (wire_safetensor){.name = entry->name, .has_checksum = checksum.at != NULL};
    if (checksum.at && !parse_hex(checksum, &tensor->checksum))
        return fail_at(self, checksum, "there is an invalid checksum");
    tensor->part = entry->notes[NOTE_PART].at ? wire_part_of(entry->name) : WIRE_WHOLE;
    if (entry->notes[NOTE_PART].at &&
        !(tensor->part && wire_full_name_check(entry->name, NULL, self->fault)))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "it is marked as a part, but this version knows no such part");
    description found;
    if ((metadata.at && !keep_string(self, metadata, &tensor->metadata)) ||
        !describe(entry->object, &found, self->fault))
        return false;
    if (!read_layout(&found, note_of(self, entry, NOTE_DTYPE), &tensor->layout, self->fault) &&
        !list_as_unfit(self, entry, &found, tensor))
        return false;
    int64_t begin = found.offsets[0], end = found.offsets[1];
    int64_t bytes = sc_layout_bytes(&tensor->layout);
    tensor->offset = self->header.size + (uint64_t)begin;
    return (begin >= 0 && begin <= end && end - begin == bytes) ||
           WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                     "its dtype and shape make %" PRId64
                     " bytes, but its data_offsets are [%" PRId64 ", %" PRId64 "]",
                     bytes, begin, end);
}

/* The list of tensors, and their notes */

static listed *entries_of(const reader *self, size_t *count)
{
    *count = self->listed.size / sizeof(listed);
    return (listed *)(void *)self->listed.at;
}

/* A description is checked at once, so that only a long header can make a long list. */
static bool list_member(reader *self, wire_span key, wire_span value)
{
    if (wire_spells(key, NOTES)) {
        bool is_first = !self->notes.at;
        self->notes = value;
        return is_first || fail_at(self, key, "there is a duplicate key");
    }
    listed entry = {NOTES, value, {{0}}};
    description unused;
    if (!wire_spells(key, ESCAPED_NOTES) && !keep_string(self, key, &entry.name))
        return false;
    if (!describe(value, &unused, self->fault))
        return fail_within_tensor(entry.name, self->fault);
    wire_text_append(&self->listed, &entry, sizeof entry);
    return !self->listed.failed || WIRE_FAIL_MEMORY(self->fault, "the header");
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const listed *)left)->name, ((const listed *)right)->name);
}

static bool sort_by_name(reader *self)
{
    size_t count;
    listed *entries = entries_of(self, &count);
    if (count > 0)
        qsort(entries, count, sizeof *entries, compare_names);
    for (size_t i = 1; i < count; i++)
        if (compare_names(&entries[i - 1], &entries[i]) == 0)
            return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                             "tensor \"%.160s\": it has a duplicate", entries[i].name);
    return true;
}

/* `suffix` follows the note's kind in its key. */
static listed *subject_of(reader *self, const char *suffix)
{
    size_t count;
    listed *entries = entries_of(self, &count);
    if (suffix[0] != '.' || count == 0)
        return suffix[0] ? NULL : &self->unnamed;
    return bsearch(&(listed){.name = suffix + 1}, entries, count, sizeof *entries, compare_names);
}

static bool attach_note(reader *self, wire_span key, wire_span value)
{
    wire_span inside;
    if (!wire_take_string(&value, &inside))
        return true;
    if (wire_spells(key, SEAL_KEY))
        self->seal = inside;
    self->is_ours |= wire_spells(key, FORMAT_KEY);
    if (wire_spells(key, FORMAT_KEY) && !wire_spells(inside, FORMAT))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "it has format %s, but this version reads only format " FORMAT,
                         wire_excerpt_of(inside.at, inside.size).text);

    note_kind kind = 0;
    while (kind < NOTE_KINDS && !wire_starts_with(key, note_keys[kind]))
        kind++;
    const char *text;
    if (kind == NOTE_KINDS)
        return true;
    if (!keep_string(self, key, &text))
        return false;
    listed *entry = subject_of(self, text + strlen(note_keys[kind]));
    if (entry && entry->notes[kind].at)
        return fail_at(self, key, "there is a duplicate key");
    if (entry)
        entry->notes[kind] = inside;
    return true;
}

static bool attach_notes(reader *self)
{
    return !self->notes.at || wire_spells(self->notes, "null") ||
           each_member(self, self->notes, attach_note);
}

static bool check_seal(const reader *self, const wire_safetensors *file)
{
    uint64_t seal;
    return !self->seal.at ||
           (parse_hex(self->seal, &seal) &&
            seal == wire_safetensors_seal(file->tensors, file->count)) ||
           WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                     "its header is damaged: it does not match its checksum" IF_EDITED);
}

static bool read_tensors(reader *self, wire_safetensors *file)
{
    wire_span text = self->header;
    wire_span_skip(&text, WIRE_SAFETENSORS_PREFIX);
    if (!each_member(self, text, list_member) || !sort_by_name(self) || !attach_notes(self))
        return false;
    size_t count;
    const listed *entries = entries_of(self, &count);
    file->tensors = sc_allocate(file->allocator, (count + 1) * sizeof *file->tensors);
    if (!file->tensors)
        return WIRE_FAIL_MEMORY(self->fault, "the header");
    for (; file->count < count; file->count++)
        if (!read_tensor(self, &entries[file->count], &file->tensors[file->count]))
            return fail_within_tensor(entries[file->count].name, self->fault);
    return check_seal(self, file);
}

/* Places */

/* An empty tensor comes before one that starts at the same place. */
static int compare_places(const void *left, const void *right)
{
    const wire_safetensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    int order = (sc_layout_bytes(&a->layout) > 0) - (sc_layout_bytes(&b->layout) > 0);
    return order ? order : strcmp(a->name, b->name);
}

static bool check_place(const wire_safetensor *tensor, uint64_t *next, uint64_t file_size,
                        wire_fault *fault)
{
    uint64_t bytes = (uint64_t)sc_layout_bytes(&tensor->layout);
    if (tensor->offset != *next)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s",
                         tensor->offset < *next ? "its bytes overlap those of another tensor"
                                                : "there is a gap before its bytes");
    *next += bytes;
    return *next <= file_size || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                                           "the file is cut short: it has %" PRIu64
                                           " bytes, but this tensor ends at %" PRIu64,
                                           file_size, *next);
}

static bool check_places(wire_safetensors *file, uint64_t next, uint64_t file_size,
                         wire_fault *fault)
{
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_places);
    for (size_t i = 0; i < file->count; i++)
        if (!check_place(&file->tensors[i], &next, file_size, fault))
            return fail_within_tensor(file->tensors[i].name, fault);
    return next == file_size || file_size == WIRE_UNKNOWN_SIZE ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "its last %" PRIu64 " bytes belong to no tensor",
                     file_size - next);
}

bool wire_safetensors_read(wire_span header, uint64_t file_size, const sc_allocator *allocator,
                           wire_safetensors *file, wire_fault *fault)
{
    *file = (wire_safetensors){.allocator = allocator};
    file->strings = sc_allocate(allocator, header.size);
    if (!file->strings)
        return WIRE_FAIL_MEMORY(fault, "the header");
    reader self = {header, fault, .strings = file->strings, .listed.allocator = allocator};
    bool is_read = read_tensors(&self, file);
    wire_text_release(&self.listed);
    return is_read && check_places(file, header.size, file_size, fault);
}

void wire_safetensors_release(wire_safetensors *file)
{
    sc_release(file->allocator, file->tensors);
    sc_release(file->allocator, file->strings);
    *file = (wire_safetensors){0};
}
