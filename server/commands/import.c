#include "server/commands/import.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/commands/command.h"
#include "server/store/table.h"

#include <stdlib.h>
#include <xxhash.h>

/* One of the file's tensors. */
typedef struct member {
    const wire_safetensor *said;
    wire_name name;    /* that it, or the table of a part, is to have */
    st_tensor *tensor; /* until its table or the transaction takes it */
    st_claim *claim;
} member;

struct st_import {
    st_state *state;
    const st_caller *caller;
    st_import_options options;
    wire_text header;
    size_t header_size; /* as far as it is known */
    wire_safetensors file;
    member *members; /* in the order of their bytes, until they have all come */
    size_t count;    /* of those, which leave out what cannot be a tensor */
    size_t next;     /* of the file's tensors, the one that is coming */
    size_t arrived;  /* of the members */
    uint64_t filled; /* of the one that is coming */
    XXH3_state_t *hash;
};

static bool blame(const member *at, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, NULL, "tensor \"%.160s\": %.270s", at->said->name,
                     inner.message);
}

/* The header */

static int compare_names(const void *left, const void *right)
{
    const member *a = left, *b = right;
    int order = strcmp(a->name.text, b->name.text);
    return order ? order : (int)a->said->part - (int)b->said->part;
}

static int compare_places(const void *left, const void *right)
{
    const member *a = left, *b = right;
    return (a->said > b->said) - (a->said < b->said);
}

static bool name_member(const st_import *self, member *at, wire_fault *fault)
{
    const char *name = at->said->name, *prefix = self->options.prefix;
    return wire_name_adapt(prefix, at->said->part ? wire_table_name(name).text : name, &at->name,
                           fault) &&
           st_caller_may_use(self->caller, at->name.text, true, fault);
}

/* In the order of their names, where a table comes just before its parts. */
static bool check_neighbour(const member *first, const member *at, wire_fault *fault)
{
    bool shares_name = at > first && strcmp(at[-1].name.text, at->name.text) == 0;
    if (at->said->part && !shares_name)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is a part, but the file lacks its table");
    return !shares_name || at[-1].said->part != at->said->part ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "it and \"%.100s\" would both be stored as \"%s\"",
                     at[-1].said->name, at->name.text);
}

static bool create_tensor(const st_import *self, member *at, wire_fault *fault)
{
    st_memory *memory = self->state->memory;
    const wire_safetensor *said = at->said;
    wire_text metadata = {.allocator = st_memory_allocator(memory)};
    st_buffer buffer = {0};
    if ((!said->metadata || wire_metadata_rewrite(said->metadata, NULL, &metadata, fault)) &&
        st_buffer_resize(memory, &buffer, sc_layout_bytes(&said->layout), fault))
        at->tensor =
            st_tensor_create(memory, &said->layout, &buffer, metadata.at, self->options.ttl, fault);
    st_buffer_release(memory, &buffer);
    wire_text_release(&metadata);
    return at->tensor != NULL;
}

static bool list_members(st_import *self, wire_fault *fault)
{
    const wire_safetensor *said = self->file.tensors;
    for (size_t i = 0; i < self->file.count; i++)
        if (!said[i].unfit)
            self->members[self->count++].said = &said[i];
    if (self->count == 0 && self->file.count > 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "nothing in the file can be stored; \"%.160s\": %s", said->name,
                         said->unfit);
    size_t count = self->count;
    member *first = self->members, *end = first + count;
    for (member *at = first; at < end; at++)
        if (!name_member(self, at, fault))
            return blame(at, fault);
    qsort(first, count, sizeof *first, compare_names);
    for (const member *at = first; at < end; at++)
        if (!check_neighbour(first, at, fault))
            return blame(at, fault);
    qsort(first, count, sizeof *first, compare_places);
    for (member *at = first; at < end; at++)
        if (!create_tensor(self, at, fault))
            return blame(at, fault);
    return true;
}

static bool read_header(st_import *self, wire_fault *fault)
{
    st_memory *memory = self->state->memory;
    bool is_read =
        wire_safetensors_read((wire_span){self->header.at, self->header.size}, self->options.size,
                              st_memory_allocator(memory), &self->file, fault);
    wire_text_release(&self->header);
    if (is_read)
        self->members = st_memory_zeroed(memory, (self->file.count + 1) * sizeof(member), fault);
    return self->members && list_members(self, fault);
}

static bool feed_header(st_import *self, wire_span *bytes, wire_fault *fault)
{
    wire_text *header = &self->header;
    size_t size = sc_min((int64_t)bytes->size, (int64_t)(self->header_size - header->size));
    wire_text_append(header, bytes->at, size);
    wire_span_skip(bytes, size);
    if (header->failed)
        return WIRE_FAIL_MEMORY(fault, "the file's header");
    if (header->size == WIRE_SAFETENSORS_PREFIX &&
        !wire_safetensors_header_size(header->at, self->options.size, &self->header_size, fault))
        return wire_fail_within(fault, "body");
    return header->size < self->header_size || read_header(self, fault);
}

/* The bytes */

/* Also passes the tensors that need no more bytes. */
static bool feed_members(st_import *self, wire_span *bytes, wire_fault *fault)
{
    for (; self->next < self->file.count; self->next++, self->filled = 0) {
        const wire_safetensor *said = &self->file.tensors[self->next];
        const member *at = &self->members[self->arrived];
        uint64_t whole = (uint64_t)sc_layout_bytes(&said->layout);
        size_t size = sc_min((int64_t)bytes->size, (int64_t)(whole - self->filled));
        if (size > 0 && !said->unfit)
            memcpy((char *)at->tensor->buffer.data + self->filled, bytes->at, size);
        if (said->has_checksum)
            XXH3_64bits_update(self->hash, bytes->at, size);
        wire_span_skip(bytes, size);
        self->filled += size;
        if (self->filled < whole)
            return true;
        if (!said->unfit && !wire_safetensor_verify(said, XXH3_64bits_digest(self->hash), fault))
            return blame(at, fault);
        self->arrived += !said->unfit;
        XXH3_64bits_reset(self->hash);
    }
    return bytes->size == 0 ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "the file's last bytes belong to no tensor");
}

bool st_import_feed(st_import *self, wire_span bytes, wire_fault *fault)
{
    while (!self->members && bytes.size > 0)
        if (!feed_header(self, &bytes, fault))
            return false;
    return !self->members || feed_members(self, &bytes, fault);
}

/* The command */

typedef struct import_command {
    st_command command;
    member *members, *end;
} import_command;

static st_pool place(st_command *command)
{
    const import_command *self = (import_command *)command;
    for (const member *at = self->members; at < self->end; at++)
        if (st_tensor_is_durable(at->tensor))
            st_command_will_store(command, at->tensor);
    return ST_POOL_CODEC;
}

static void perform(st_command *command)
{
    const import_command *self = (import_command *)command;
    st_result *result = command->result;
    result->tensor.layout = (sc_layout){SC_BOOL, .rank = 1};
    for (member *at = self->members; at < self->end; at++) {
        st_tensor *tensor = at->tensor;
        at->tensor = NULL;
        if (tensor && !st_transaction_put(&command->transaction, at->claim, WIRE_WHOLE, tensor,
                                          (st_filler){0}, &result->fault))
            return;
        result->tensor.layout.shape[0] += tensor != NULL;
    }
    st_command_commit(command);
}

/* Gives each table its parts, so that only tables have a `tensor`. */
static bool assemble(st_import *self, wire_fault *fault)
{
    if (!self->members || self->next < self->file.count)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "the file is cut short, or is not safetensors");
    member *end = self->members + self->count;
    qsort(self->members, self->count, sizeof(member), compare_names);
    for (member *table = self->members, *at = table; table < end; table = at) {
        for (at++; at < end && at->said->part; at++) {
            st_tensor *part = at->tensor;
            at->tensor = NULL;
            if (!st_tensor_attach(table->tensor, at->said->part, part, fault))
                return false;
        }
        if (!st_table_open(table->tensor, fault))
            return blame(table, fault);
    }
    return true;
}

void st_import_run(st_import *self, st_result *result)
{
    static const st_command_kind kind = {place, perform, .finish = st_command_finish};
    st_result_begin(self->state, self->caller, result);
    import_command *run = assemble(self, &result->fault)
                              ? st_command_create(self->state, &kind, sizeof *run, result)
                              : NULL;
    if (!run) {
        st_result_complete(result);
        return;
    }
    run->members = self->members;
    run->end = self->members + self->count;
    for (member *at = run->members; at < run->end; at++)
        if (at->tensor)
            at->claim = st_command_claim(&run->command, at->name.text, true);
    st_command_start(&run->command);
}

const wire_safetensors *st_import_header(const st_import *self)
{
    return &self->file;
}

/* Its life */

st_import *st_import_create(st_state *state, const st_caller *caller, st_import_options options,
                            wire_fault *fault)
{
    if ((*options.prefix && !wire_name_check(options.prefix, "prefix", fault)) ||
        !st_caller_may_use(caller, caller->rights.prefix, true, fault))
        return NULL;
    st_import *self = st_memory_zeroed(state->memory, sizeof *self, fault);
    if (!self)
        return NULL;
    *self = (st_import){state,
                        caller,
                        options,
                        .header_size = WIRE_SAFETENSORS_PREFIX,
                        .header.allocator = st_memory_allocator(state->memory),
                        .hash = XXH3_createState()};
    if (self->hash && XXH3_64bits_reset(self->hash) == XXH_OK)
        return self;
    st_import_destroy(self);
    (void)WIRE_FAIL_MEMORY(fault, "a checksum");
    return NULL;
}

void st_import_destroy(st_import *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        st_tensor_drop(self->members[i].tensor);
    st_memory_free(self->state->memory, self->members);
    wire_safetensors_release(&self->file);
    wire_text_release(&self->header);
    XXH3_freeState(self->hash);
    st_memory_free(self->state->memory, self);
}
