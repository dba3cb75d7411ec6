/*
 * The file's header lists every tensor, with its checksum. So a scan first collects a reader of
 * each, and each is hashed, in a pool. The bytes are then read out in order, and each reader is
 * closed as soon as it has been read.
 *
 * A scan cannot pass a name until its earlier writers have finished, and no thread may wait for
 * that. So the command alternates between two steps. Holding no claim, it collects until the scan
 * is blocked. Then it queues a read claim on that name, and releases it as soon as it is granted.
 */
#include "server/commands/export.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/safetensors.h"
#include "server/commands/command.h"
#include "server/store/scan.h"

#include <stdlib.h>
#include <xxhash.h>

enum { HASHED_PIECE = 32 << 10 };

struct st_export {
    st_command command;
    const char *prefix; /* as it was asked for; the scan's may be narrower */
    st_scan scan;
    bool is_waiting; /* which of the two steps it is at */
    wire_text list;  /* an array of st_scanned pointers */
    wire_text header;
    uint64_t size;

    size_t header_read;
    size_t next;     /* the tensor that is being read; those before it have been released */
    uint64_t offset; /* in that tensor */
};

static st_scanned **tensors_of(const st_export *self)
{
    return (st_scanned **)self->list.at;
}

static size_t count_of(const st_export *self)
{
    return self->list.size / sizeof(st_scanned *);
}

/* The widest elements come first, so that each tensor is aligned for readers that map the file. */
static int compare_tensors(const void *left, const void *right)
{
    const st_scanned *a = *(st_scanned *const *)left;
    const st_scanned *b = *(st_scanned *const *)right;
    int a_size = sc_dtypes[a->layout.dtype].size;
    int b_size = sc_dtypes[b->layout.dtype].size;
    return a_size != b_size ? b_size - a_size : strcmp(a->name, b->name);
}

static bool describe(const st_scanned *scanned, XXH3_state_t *hash, wire_safetensor *entry,
                     wire_fault *fault)
{
    int64_t size = sc_layout_bytes(&scanned->layout);
    XXH3_64bits_reset(hash);
    for (int64_t offset = 0; offset < size; offset += HASHED_PIECE) {
        char piece[HASHED_PIECE];
        size_t length = (size_t)sc_min(size - offset, HASHED_PIECE);
        if (!st_reader_peek(scanned->reader, (uint64_t)offset, piece, length))
            return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                             "tensor \"%s\" changed, and there was no room for its old contents",
                             scanned->name);
        XXH3_64bits_update(hash, piece, length);
    }
    *entry = (wire_safetensor){scanned->name,
                               scanned->layout,
                               scanned->tensor->metadata,
                               .has_checksum = true,
                               .checksum = XXH3_64bits_digest(hash),
                               .part = scanned->part};
    return true;
}

static bool describe_all(const st_export *self, wire_safetensor *entries, wire_fault *fault)
{
    XXH3_state_t *hash = XXH3_createState();
    bool ok = hash || WIRE_FAIL_MEMORY(fault, "a checksum");
    for (size_t i = 0; ok && i < count_of(self); i++)
        ok = describe(tensors_of(self)[i], hash, &entries[i], fault);
    XXH3_freeState(hash);
    return ok;
}

static bool write_header(st_export *self, wire_fault *fault)
{
    st_memory *memory = self->command.state->memory;
    size_t count = count_of(self);
    wire_safetensor *entries = st_memory_zeroed(memory, count * sizeof *entries, fault);
    if (!entries)
        return false;
    qsort(self->list.at, count, sizeof(st_scanned *), compare_tensors);
    if (!describe_all(self, entries, fault)) {
        st_memory_free(memory, entries);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        self->size += (uint64_t)sc_layout_bytes(&entries[i].layout);
    wire_safetensors_write(entries, count, &self->header);
    st_memory_free(memory, entries);
    self->size += self->header.size;
    if (self->header.failed)
        return st_memory_fail(memory, self->header.size, fault);
    return self->header.size <= WIRE_SAFETENSORS_HEADER_MAX ||
           WIRE_FAIL(fault, WIRE_TOO_LARGE, "prefix",
                     "%zu tensors need a header of %zu bytes, but a safetensors file's may have "
                     "%d; export them in parts, by prefix",
                     count, self->header.size, WIRE_SAFETENSORS_HEADER_MAX);
}

static st_pool place(st_command *command)
{
    return ((st_export *)command)->is_waiting ? ST_INLINE : ST_POOL_CODEC;
}

static void perform(st_command *command)
{
    st_export *self = (st_export *)command;
    wire_fault *fault = &command->result->fault;
    if (self->is_waiting)
        return;
    for (st_scanned *scanned; (scanned = st_scan_next(&self->scan));) {
        wire_text_append(&self->list, (const void *)&scanned, sizeof(st_scanned *));
        if (self->list.failed) {
            st_scanned_release(scanned);
            st_memory_fail(command->state->memory, self->list.size, fault);
            return;
        }
    }
    if (!self->scan.blocked_at[0] && count_of(self) > 0)
        write_header(self, fault);
}

/* An empty file would replace a backup, after a mistyped prefix or a start in the wrong folder. */
static void refuse_if_empty(const st_export *self, wire_fault *fault)
{
    if (fault->cause != WIRE_OK || count_of(self) > 0)
        return;
    if (*self->prefix)
        wire_fault_set(fault, WIRE_NOT_FOUND, "prefix",
                       "there is nothing to export: no tensor without a ttl has the prefix \"%s\"",
                       self->prefix);
    else
        wire_fault_set(fault, WIRE_NOT_FOUND, NULL,
                       "there is nothing to export: no tensor without a ttl was found");
}

static void finish(st_command *command, st_ready_queue *ready)
{
    (void)ready;
    st_export *self = (st_export *)command;
    st_result *result = command->result;
    result->dated = false; /* it shows more than the name that it last waited for */
    if (result->fault.cause != WIRE_OK || !self->scan.blocked_at[0]) {
        st_scan_end(&self->scan, &result->fault);
        refuse_if_empty(self, &result->fault);
        st_result_complete(result);
        return;
    }
    command->waiting_since = 0;
    self->is_waiting = !self->is_waiting;
    if (self->is_waiting)
        st_command_claim(command, self->scan.blocked_at, false);
    st_command_start(command);
}

st_export *st_export_open(st_state *state, const st_caller *caller, const char *prefix,
                          st_result *result)
{
    static const st_command_kind kind = {.place = place, .perform = perform, .finish = finish};
    st_result_begin(state, caller, result);
    st_export *self = st_command_create(state, &kind, sizeof *self, result);
    if (!self) {
        st_result_complete(result);
        return NULL;
    }
    self->list.allocator = self->header.allocator = st_memory_allocator(state->memory);
    self->prefix = prefix;
    self->scan = (st_scan){state->store, .prefix = prefix};
    st_gate_scan(caller, &self->scan);
    st_command_start(&self->command);
    return self;
}

uint64_t st_export_size(const st_export *self)
{
    return self->size;
}

int64_t st_export_read(st_export *self, void *out, size_t capacity)
{
    size_t done = sc_min((int64_t)capacity, (int64_t)(self->header.size - self->header_read));
    memcpy(out, self->header.at + self->header_read, done);
    self->header_read += done;

    while (done < capacity && self->next < count_of(self)) {
        st_scanned *scanned = tensors_of(self)[self->next];
        uint64_t left = (uint64_t)sc_layout_bytes(&scanned->layout) - self->offset;
        size_t piece = sc_min((int64_t)(capacity - done), (int64_t)left);
        if (piece > 0 && !st_reader_read(scanned->reader, self->offset, (char *)out + done, piece))
            return -1;
        done += piece;
        self->offset += piece;
        if (piece == left) {
            st_scanned_release(scanned);
            self->next++;
            self->offset = 0;
        }
    }
    return (int64_t)done;
}

void st_export_close(st_export *self)
{
    if (!self)
        return;
    for (size_t i = self->next; i < count_of(self); i++)
        st_scanned_release(tensors_of(self)[i]);
    wire_text_release(&self->list);
    wire_text_release(&self->header);
    st_memory_free(self->command.state->memory, self);
}
