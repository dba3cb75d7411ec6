#include "server/commands/tensors.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/commands/condition.h"
#include "server/commands/command.h"
#include "server/store/sharing.h"

#include <inttypes.h>
#include <string.h>

enum { BRIEF_PATCH = 64 << 10 };

/* An operation on one name. */
typedef struct tensor_task {
    st_task task;
    char name[WIRE_NAME_MAX + 1];
    st_condition condition;
    st_tensor *incoming; /* of a PUT, until it is stored */
    const st_patch *patch;
} tensor_task;

static void finish(st_task *task, st_turns *turns)
{
    st_tensor_drop(((tensor_task *)task)->incoming);
    st_task_finish(task, turns);
}

/* On failure, NULL and a completed result. */
static tensor_task *create(st_state *state, const st_task_kind *kind, const char *name,
                           st_condition condition, bool writes, st_result *result)
{
    tensor_task *self = wire_name_check(name, "name", &result->fault)
                            ? st_task_create(state, kind, sizeof *self, result)
                            : NULL;
    if (!self) {
        st_result_complete(result);
        return NULL;
    }
    memcpy(self->name, name, strlen(name) + 1);
    self->condition = condition;
    st_task_claim(&self->task, self->name, writes);
    return self;
}

static bool describe(const st_tensor *tensor, const char *name, st_tensor_info *info,
                     wire_fault *fault)
{
    st_tensor_describe(tensor, name, info);
    return st_memory_copy_text(tensor->state->memory, tensor->metadata, &info->metadata, fault);
}

static bool exists_and_holds(const st_tensor *tensor, const char *name, st_condition condition,
                             bool *unmodified, wire_fault *fault)
{
    if (!tensor)
        return st_fail_no_tensor(fault, NULL, name);
    return st_condition_holds(condition, name, tensor, unmodified, fault);
}

/* PUT */

static bool perform_put(st_task *task, bool on_worker)
{
    (void)on_worker;
    tensor_task *self = (tensor_task *)task;
    st_result *result = task->result;
    st_entry *entry = task->claims[0].entry;
    if (st_condition_holds(self->condition, self->name, entry->tensor, NULL, &result->fault) &&
        describe(self->incoming, self->name, &result->tensor, &result->fault)) {
        result->created = !entry->tensor;
        st_entry_replace(task->state, entry, self->incoming, &result->fault);
        self->incoming = NULL;
    }
    return true;
}

static st_tensor *adopt(st_state *state, st_put *put, wire_fault *fault)
{
    st_tensor *tensor = NULL;
    if (put->buffer.size == (uint64_t)sc_layout_bytes(&put->layout))
        tensor =
            st_tensor_create(state, &put->layout, &put->buffer, put->metadata, put->ttl, fault);
    else
        wire_fault_set(fault, WIRE_BUG, NULL, "a tensor's buffer does not match its shape");
    st_buffer_release(state->memory, &put->buffer);
    return tensor;
}

void st_tensor_put(st_state *state, st_put *put, st_result *result)
{
    static const st_task_kind kind = {.perform = perform_put, .finish = finish};
    st_result_begin(state, result);
    st_tensor *tensor = adopt(state, put, &result->fault);
    st_id picked;
    if (!tensor || (!put->name && !st_id_create(&picked, &result->fault))) {
        st_tensor_drop(tensor);
        st_result_complete(result);
        return;
    }
    tensor_task *self =
        create(state, &kind, put->name ? put->name : picked.text, put->condition, true, result);
    if (!self) {
        st_tensor_drop(tensor);
        return;
    }
    self->incoming = tensor;
    st_task_start(&self->task);
}

bool st_tensor_may_put(st_state *state, const char *name, st_condition condition, wire_fault *fault)
{
    if (name && !wire_name_check(name, "name", fault))
        return false;
    st_lock(state);
    const st_tensor *tensor = name ? st_store_find(state, name) : NULL;
    bool allowed = st_condition_holds(condition, name ? name : "", tensor, NULL, fault) &&
                   (tensor || st_store_has_room(state, fault));
    st_unlock(state);
    return allowed;
}

/* GET */

static bool look_at(const st_tensor *tensor, const char *name, st_condition condition,
                    st_result *result)
{
    return exists_and_holds(tensor, name, condition, &result->unmodified, &result->fault) &&
           describe(tensor, name, &result->tensor, &result->fault);
}

static bool perform_get(st_task *task, bool on_worker)
{
    (void)on_worker;
    tensor_task *self = (tensor_task *)task;
    st_result *result = task->result;
    st_tensor *tensor = st_claim_tensor(&task->claims[0]);
    if (look_at(tensor, self->name, self->condition, result) && !result->unmodified)
        result->reader = st_reader_open(tensor, &result->fault);
    return true;
}

void st_tensor_get(st_state *state, const char *name, st_condition condition, bool with_data,
                   st_result *result)
{
    static const st_task_kind kind = {.perform = perform_get, .finish = finish};
    st_result_begin(state, result);
    if (with_data) {
        tensor_task *self = create(state, &kind, name, condition, false, result);
        if (self)
            st_task_start(&self->task);
        return;
    }
    if (wire_name_check(name, "name", &result->fault)) {
        st_lock(state);
        look_at(st_store_find(state, name), name, condition, result);
        st_unlock(state);
    }
    st_result_complete(result);
}

/* PATCH */

static bool patch_fits(const st_patch *patch, const st_tensor *tensor, wire_fault *fault)
{
    return sc_saturating_add(patch->offset, patch->size) <= tensor->buffer.size ||
           WIRE_FAIL(fault, WIRE_INVALID, "offset",
                     "%zu bytes at offset %" PRIu64
                     " reach past the end of tensor \"%s\", which has %zu bytes",
                     patch->size, patch->offset, patch->name, tensor->buffer.size);
}

static bool perform_patch(st_task *task, bool on_worker)
{
    const st_patch *patch = ((tensor_task *)task)->patch;
    st_result *result = task->result;
    st_tensor *tensor = st_claim_tensor(&task->claims[0]);
    if (!exists_and_holds(tensor, patch->name, patch->condition, NULL, &result->fault) ||
        !patch_fits(patch, tensor, &result->fault))
        return true;
    if (patch->size > BRIEF_PATCH && !on_worker)
        return false;
    if (!describe(tensor, patch->name, &result->tensor, &result->fault))
        return true;

    st_write write;
    if (st_write_begin(&write, tensor, 0))
        st_write_announce(&write, patch->offset, patch->size);
    if (patch->size > 0)
        memcpy(st_tensor_at(tensor, (int64_t)patch->offset), patch->bytes, patch->size);
    st_write_end(&write, true);
    st_tensor_describe(tensor, patch->name, &result->tensor);
    return true;
}

void st_tensor_patch(st_state *state, const st_patch *patch, st_result *result)
{
    static const st_task_kind kind = {.perform = perform_patch, .finish = finish};
    st_result_begin(state, result);
    tensor_task *self = create(state, &kind, patch->name, patch->condition, true, result);
    if (self) {
        self->patch = patch;
        st_task_start(&self->task);
    }
}

/* DELETE */

static bool perform_delete(st_task *task, bool on_worker)
{
    (void)on_worker;
    tensor_task *self = (tensor_task *)task;
    st_entry *entry = task->claims[0].entry;
    wire_fault *fault = &task->result->fault;
    if (exists_and_holds(entry->tensor, self->name, self->condition, NULL, fault))
        st_entry_replace(task->state, entry, NULL, fault);
    return true;
}

void st_tensor_delete(st_state *state, const char *name, st_condition condition, st_result *result)
{
    static const st_task_kind kind = {.perform = perform_delete, .finish = finish};
    st_result_begin(state, result);
    tensor_task *self = create(state, &kind, name, condition, true, result);
    if (self)
        st_task_start(&self->task);
}

/* Listing */

/* The first entry from `node` on that has a tensor, or NULL once the prefix is passed. */
static st_entry *listed_from(st_state *state, st_node *node, const char *prefix)
{
    for (; node; node = st_tree_next(&state->entries, node->key, false)) {
        st_entry *entry = ST_OWNER(node, st_entry, node);
        if (strncmp(entry->name, prefix, strlen(prefix)) != 0)
            return NULL;
        if (entry->tensor)
            return entry;
    }
    return NULL;
}

/* When memory is short the page is too, rather than refused. */
static size_t allocate_page(st_state *state, size_t wanted, st_page *page, wire_fault *fault)
{
    enum { SHORT_PAGE = 64 };
    wire_fault ignored;
    if (wanted > SHORT_PAGE) {
        page->tensors = st_memory_zeroed(state->memory, wanted * sizeof *page->tensors, &ignored);
        if (page->tensors)
            return wanted;
        wanted = SHORT_PAGE;
    }
    page->tensors = st_memory_zeroed(state->memory, wanted * sizeof *page->tensors, fault);
    return wanted;
}

bool st_tensor_list(st_state *state, const char *prefix, const char *after, size_t limit,
                    st_page *page, wire_fault *fault)
{
    *page = (st_page){0};
    prefix = prefix ? prefix : "";
    bool resumes = after && strcmp(after, prefix) >= 0;

    st_lock(state);
    limit = allocate_page(state, limit < state->tensor_count ? limit : state->tensor_count, page,
                          fault);
    bool listed = page->tensors != NULL;
    st_node *node = st_tree_next(&state->entries, resumes ? after : prefix, !resumes);
    st_entry *entry = listed_from(state, node, prefix);
    while (listed && entry && page->count < limit) {
        listed = describe(entry->tensor, entry->name, &page->tensors[page->count++], fault);
        entry = listed_from(state, st_tree_next(&state->entries, entry->name, false), prefix);
    }
    page->more = entry != NULL;
    st_unlock(state);

    if (!listed && page->tensors)
        st_page_release(state, page);
    return listed;
}

void st_page_release(st_state *state, st_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        st_memory_free(state->memory, page->tensors[i].metadata);
    st_memory_free(state->memory, page->tensors);
    *page = (st_page){0};
}
