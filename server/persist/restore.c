#include "server/persist/restore.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/persist/tensor_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

st_entry *st_replay_find(const st_replay *replay, uint64_t id)
{
    st_store_lock(replay->redo->store);
    st_entry *entry = st_store_find_id(replay->redo->store, id);
    st_store_unlock(replay->redo->store);
    return entry;
}

/* Files */

/* Adds it to the step's files. NULL on failure. */
static st_file *describe_file(st_step *self, st_file_kind kind)
{
    st_files *files = &self->replay->redo->files;
    const st_item *item = self->item;
    if (item->serial == 0 || item->serial > INT64_MAX) {
        st_fail_record(self->replay->fault);
        return NULL;
    }
    wire_name name = wire_full_name(item->name ? item->name : "", item->part);
    st_file *file = st_file_create(files, kind, name.text, item->serial, self->replay->fault);
    if (file) {
        file->id = item->id;
        file->part = item->part;
        file->version = item->version.number;
        file->checksum = item->checksum;
        file->epoch = self->transaction->epoch;
        file->next = self->files;
        self->files = file;
    }
    return file;
}

typedef struct lost_file {
    uint64_t id;
    wire_part part;
    st_file_path path;
} lost_file;

/* Notes a file that is missing, which files.h allows if its tensor is removed later. */
static bool is_lost(st_replay *self, const st_file *file)
{
    lost_file lost = {file->id, file->part, st_file_path_in(file)};
    if (st_replay_is_live(self) ||
        faccessat(self->redo->folder.root, lost.path.text, F_OK, 0) == 0 || errno != ENOENT)
        return false;
    wire_text_append(&self->lost, &lost, sizeof lost);
    return true;
}

bool st_restore_check_lost(st_replay *self)
{
    const lost_file *lost = (const lost_file *)(const void *)self->lost.at;
    for (size_t i = 0; i < self->lost.size / sizeof *lost; i++) {
        const st_entry *entry = st_replay_find(self, lost[i].id);
        const st_tensor *tensor = entry ? st_tensor_part(entry->tensor, lost[i].part) : NULL;
        errno = ENOENT;
        if (tensor && tensor->is_lost)
            return st_folder_fail(&self->redo->folder, lost[i].path.text, "be opened", self->fault);
    }
    return true;
}

/* Tensors */

/* Whether the item has the content of so many bytes. */
static bool has_content(st_replay *self, const st_item *item, uint64_t size)
{
    size_t given = item->content.data.size;
    return item->content.is_random || given == size ||
           (given == sc_dtype_size(item->layout.dtype) && size > 0) || st_fail_record(self->fault);
}

static bool check_draws(st_replay *self, const st_item *item, const void *bytes, uint64_t size)
{
    return !item->content.is_random || size == 0 ||
           XXH3_64bits(bytes, size) == item->content.checksum ||
           WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                     "this build does not draw the random values that a tensor had");
}

static bool fill(st_replay *self, const st_item *item, st_buffer *buffer)
{
    st_memory *memory = st_store_memory(self->redo->store);
    const st_content *content = &item->content;
    wire_span zero = st_zeros_of(item->layout.dtype).pattern;
    int64_t size = sc_layout_bytes(&item->layout);
    if (!has_content(self, item, size))
        return false;
    if (content->data.at && content->data.size == zero.size &&
        memcmp(content->data.at, zero.at, zero.size) == 0)
        return st_buffer_zeros(memory, buffer, size, self->fault);
    if (!st_buffer_resize(memory, buffer, size, self->fault))
        return false;
    if (content->is_random)
        wire_random_fill(&content->random, &item->layout, 0, buffer->data);
    else
        wire_repeat(content->data, buffer->data, size);
    return check_draws(self, item, buffer->data, size);
}

/* NULL on failure. */
static st_tensor *make_tensor(st_replay *self, const st_item *item)
{
    st_memory *memory = st_store_memory(self->redo->store);
    st_buffer buffer = {0};
    st_tensor *tensor = fill(self, item, &buffer) ? st_tensor_create(memory, &item->layout, &buffer,
                                                                     item->metadata, 0, self->fault)
                                                  : NULL;
    st_buffer_release(memory, &buffer);
    return tensor;
}

/* Accepts NULL. A table that the record has just put gets its parts before it is stored. */
static bool add_put(st_step *self, st_tensor *tensor)
{
    const st_item *item = self->item;
    const st_change *last = self->target->last_change;
    wire_fault *fault = self->replay->fault;
    if (!tensor)
        return false;
    tensor->id = item->id;
    if (item->part)
        wire_text_append(&self->replay->tables, &item->id, sizeof item->id);
    if (item->part && last && last->kind == ST_CHANGE_PUT && !last->part &&
        !st_tensor_part(last->tensor, item->part))
        return st_tensor_attach(last->tensor, item->part, tensor, fault);
    return st_transaction_put(self->transaction, self->target, item->part, tensor, (st_filler){0},
                              fault);
}

bool st_restore_put(st_step *self)
{
    return add_put(self, make_tensor(self->replay, self->item));
}

/* An empty tensor stands for one whose file is lost, until the log removes it. */
bool st_restore_put_file(st_step *self)
{
    st_replay *replay = self->replay;
    const st_file *file = describe_file(self, ST_FILE_TENSOR);
    if (!file)
        return false;
    bool lost = is_lost(replay, file);
    st_tensor *tensor =
        lost ? make_tensor(replay, &(st_item){.layout = {SC_UINT8, .rank = 1}})
             : st_tensor_file_read(&replay->redo->folder, file,
                                   st_store_memory(replay->redo->store), replay->fault);
    replay->is_blamed = !tensor && !lost;
    if (tensor)
        tensor->is_lost = lost;
    return add_put(self, tensor);
}

bool st_restore_removal(st_step *self)
{
    return st_transaction_remove(self->transaction, self->subject, self->item->part,
                                 self->replay->fault);
}

bool st_restore_rename(st_step *self)
{
    return st_transaction_rename(self->transaction, self->subject, self->target, 0,
                                 self->replay->fault);
}

bool st_restore_resize(st_step *self)
{
    st_replay *replay = self->replay;
    const st_item *item = self->item;
    const st_tensor *tensor = st_step_subject(self);
    if (tensor->is_lost)
        return true;
    sc_layout before = item->layout;
    before.shape[0] = tensor->layout.shape[0];
    if (before.rank == 0 || before.dtype != tensor->layout.dtype ||
        !sc_layout_same_shape(&before, &tensor->layout))
        return st_fail_record(replay->fault);
    int64_t kept = (int64_t)tensor->buffer.size;
    int64_t added = sc_max(sc_layout_bytes(&item->layout) - kept, 0);
    st_filler filler = {item->content.is_random ? &item->content.random : NULL, item->content.data};
    return has_content(replay, item, added) &&
           st_transaction_resize(self->transaction, self->subject, item->part,
                                 (st_resizing){item->layout.shape[0], .filler = filler},
                                 replay->fault) &&
           check_draws(replay, item, st_tensor_at(tensor, kept), added);
}

static bool ranges_fit(wire_span ranges, uint64_t size)
{
    for (st_range range; st_ranges_next(&ranges, &range);)
        if (sc_saturating_add(range.offset, range.size) > size)
            return false;
    return true;
}

/* Takes over `body`. */
static bool add_write(st_step *self, const st_item *item, st_mapping body)
{
    wire_fault *fault = self->replay->fault;
    const st_tensor *tensor = st_step_subject(self);
    st_extent extent = {.bytes = item->ranges.size + item->content.data.size};
    st_write write = {.ranges = tensor->is_lost ? (wire_span){0} : item->ranges,
                      .data = item->content.data.at,
                      .body = body};
    if ((ranges_fit(write.ranges, tensor->buffer.size) || st_fail_record(fault)) &&
        (wire_text_reserve(&self->writes, sizeof write) || WIRE_FAIL_MEMORY(fault, "a record")))
        write.change =
            st_transaction_overwrite(self->transaction, self->subject, item->part, extent, fault);
    if (write.change)
        wire_text_append(&self->writes, &write, sizeof write);
    else
        st_mapping_unmap(&body);
    return write.change != NULL;
}

bool st_restore_write(st_step *self)
{
    return add_write(self, self->item, (st_mapping){0});
}

static bool add_body(st_step *self, const st_file *file, st_mapping body)
{
    st_item write;
    wire_span rest = body.bytes, items;
    self->replay->logged += body.bytes.size;
    if (st_record_take(&rest, file->serial, &items) && st_item_take(&items, &write) &&
        write.kind == ST_ITEM_WRITE && write.id == file->id && write.part == file->part)
        return add_write(self, &write, body);
    st_mapping_unmap(&body);
    return st_fail_damaged(self->replay->fault, "it does not match its checksum");
}

bool st_restore_write_file(st_step *self)
{
    st_replay *replay = self->replay;
    const st_file *file = describe_file(self, ST_FILE_BODY);
    if (!file)
        return false;
    if (is_lost(replay, file))
        return st_step_subject(self)->is_lost = true;
    st_file_path path = st_file_path_in(file);
    st_mapping body;
    if (st_folder_map(&replay->redo->folder, path.text, &body))
        return add_body(self, file, body) || st_replay_blame(replay, path.text);
    replay->is_blamed = true;
    return st_folder_fail(&replay->redo->folder, path.text, "be opened", replay->fault);
}

/* A step's rows lie scattered over its table, so each group is prefetched before it is written. */
static void write_ranges(st_write write)
{
    char *bytes = write.change->tensor->buffer.data;
    st_range group[32];
    for (size_t count = 1; count > 0 && bytes;) {
        for (count = 0; count < SC_COUNT_OF(group) && st_ranges_next(&write.ranges, &group[count]);
             count++)
            __builtin_prefetch(bytes + group[count].offset, 1);
        for (const st_range *range = group; range < group + count; write.data += range++->size) {
            st_change_will_write(write.change, range->offset, range->size);
            memcpy(bytes + range->offset, write.data, range->size);
        }
    }
}

void st_restore_bytes(const st_step *self)
{
    st_write *writes;
    for (size_t i = 0, count = st_step_writes(self, &writes); i < count; i++)
        write_ranges(writes[i]);
}

void st_restore_end(st_step *self, bool is_committed)
{
    for (st_file *file; (file = self->files);) {
        self->files = file->next;
        if (is_committed)
            st_files_add(&self->replay->redo->files, file);
        else
            free(file);
    }
    st_write *writes;
    for (size_t i = 0, count = st_step_writes(self, &writes); i < count; i++)
        st_mapping_unmap(&writes[i].body);
    wire_text_release(&self->writes);
}
