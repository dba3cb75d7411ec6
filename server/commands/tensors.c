#include "server/commands/tensors.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/commands/command.h"
#include "server/commands/condition.h"
#include "server/store/commit.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* A command on one name, or for a rename on two. */
typedef struct tensor_command {
    st_command command;
    char name[WIRE_NAME_MAX + 1];
    st_condition condition;
    st_tensor *incoming; /* of a PUT, until it is stored */
    wire_random random;  /* that made it, unless `row_step` is 0 */
    const st_rows *rows; /* of a GET */
    const st_patch *patch;
    const st_resize *resize;
    st_claim *target; /* of a rename */
} tensor_command;

static void finish(st_command *command, st_ready_queue *ready)
{
    st_tensor_drop(((tensor_command *)command)->incoming);
    st_command_finish(command, ready);
}

/* On failure, NULL and a completed result. */
static tensor_command *create(st_state *state, const st_command_kind *kind, const char *name,
                              st_condition condition, bool writes, st_result *result)
{
    tensor_command *self = wire_name_check(name, "name", &result->fault)
                               ? st_command_create(state, kind, sizeof *self, result)
                               : NULL;
    if (!self) {
        st_result_complete(result);
        return NULL;
    }
    memcpy(self->name, name, strlen(name) + 1);
    self->condition = condition;
    st_claims_add(&self->command.claims, self->name, writes);
    return self;
}

static bool copy_metadata(const st_tensor *tensor, st_tensor_info *info, wire_fault *fault)
{
    return st_memory_copy_text(tensor->memory, tensor->metadata, &info->metadata, fault);
}

static bool exists_and_holds(const st_state *state, const st_tensor *tensor, const char *name,
                             st_condition condition, bool *unmodified, wire_fault *fault)
{
    if (!tensor)
        return st_fail_no_tensor(fault, NULL, name);
    return st_condition_holds(state, condition, name, tensor, unmodified, fault);
}

/* Commits the command's changes. The reply is about the last, and states `layout`. */
static bool commit(tensor_command *self, st_change *changes, size_t count, const sc_layout *layout)
{
    st_receipt receipt = {.layout = *layout};
    if (self->condition.key) {
        receipt.key = *self->condition.key;
        changes[count - 1].receipt = &receipt;
    }
    return st_commit(self->command.state->store, changes, count, &self->command.result->fault);
}

/* PUT */

/* Only the log has to read the tensor's bytes. */
static st_pool place_put(st_command *command)
{
    const st_tensor *tensor = ((tensor_command *)command)->incoming;
    bool is_logged = st_store_has_journal(command->state->store) && st_tensor_is_durable(tensor);
    return is_logged ? st_pool_or_inline(tensor->buffer.size) : ST_INLINE;
}

static void perform_put(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_state *state = command->state;
    const st_claim *claim = &command->claims.items[0];
    const st_tensor *old = st_claim_tensor(claim);
    if (!st_condition_holds(state, self->condition, self->name, old, NULL, &result->fault) ||
        !copy_metadata(self->incoming, &result->tensor, &result->fault))
        return;
    result->created = !old;
    st_change change = st_change_put(state->store, claim, self->incoming);
    change.random = self->random.row_step ? &self->random : NULL;
    self->incoming = NULL;
    if (commit(self, &change, 1, &change.owned->layout))
        st_tensor_describe(state, st_claim_tensor(claim), self->name, &result->tensor);
}

static st_tensor *adopt(st_state *state, st_put *put, wire_fault *fault)
{
    st_tensor *tensor = NULL;
    if (put->buffer.size == (uint64_t)sc_layout_bytes(&put->layout))
        tensor = st_tensor_create(state->memory, &put->layout, &put->buffer, put->metadata,
                                  put->ttl, fault);
    else
        wire_fault_set(fault, WIRE_BUG, NULL, "a tensor's buffer does not match its shape");
    st_buffer_release(state->memory, &put->buffer);
    return tensor;
}

/* The caller's prefix, and as many random digits as fit after it. */
static bool pick_name(const st_caller *caller, char name[WIRE_NAME_MAX + 1], wire_fault *fault)
{
    enum { FEWEST_DIGITS = 16 };
    const char *prefix = caller->rights.prefix;
    int room = WIRE_NAME_MAX - (int)strlen(prefix);
    if (room < FEWEST_DIGITS)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the token's prefix leaves no room for a random name: use PUT");
    st_id id;
    if (!st_id_create(&id, fault))
        return false;
    sprintf(stpcpy(name, prefix), "%.*s", room, id.text);
    return true;
}

void st_tensor_put(st_state *state, const st_caller *caller, st_put *put, st_result *result)
{
    static const st_command_kind kind = {place_put, perform_put, .finish = finish};
    st_result_begin(state, caller, result);
    st_tensor *tensor = adopt(state, put, &result->fault);
    char picked[WIRE_NAME_MAX + 1];
    if (!tensor || (!put->name && !pick_name(caller, picked, &result->fault))) {
        st_tensor_drop(tensor);
        st_result_complete(result);
        return;
    }
    tensor_command *self =
        create(state, &kind, put->name ? put->name : picked, put->condition, true, result);
    if (!self) {
        st_tensor_drop(tensor);
        return;
    }
    self->incoming = tensor;
    self->random = put->random;
    st_command_start(&self->command);
}

bool st_tensor_may_put(st_state *state, const st_caller *caller, const char *name,
                       st_condition condition, wire_fault *fault)
{
    if (name && !wire_name_check(name, "name", fault))
        return false;
    st_tensor *tensor = NULL;
    st_store_lock(state->store);
    bool allowed = (name ? st_gate_find(state->store, caller, name, true, &tensor, fault)
                         : st_caller_may_use(caller, caller->rights.prefix, true, fault)) &&
                   st_condition_holds(state, condition, name ? name : "", tensor, NULL, fault) &&
                   (tensor || st_store_has_room(state->store, 1, fault));
    st_store_unlock(state->store);
    return allowed;
}

/* GET */

static uint64_t row_offset(const sc_layout *layout, uint64_t row)
{
    return row ? (uint64_t)(sc_layout_bytes(layout) / layout->shape[0]) * row : 0;
}

static bool has_rows(const sc_layout *layout, const char *name, st_rows rows, const char *field,
                     wire_fault *fault)
{
    if (layout->rank == 0)
        return WIRE_FAIL(fault, WIRE_INVALID, field, "tensor \"%s\" is 0-d, so it has no rows",
                         name);
    uint64_t count = (uint64_t)layout->shape[0];
    uint64_t end = rows.stop == ST_LAST_ROW ? rows.start : rows.stop;
    return end <= count || WIRE_FAIL(fault, WIRE_INVALID, field,
                                     "rows %" PRIu64 ":%" PRIu64
                                     " reach past the end of tensor \"%s\", which has %" PRIu64,
                                     rows.start, end, name, count);
}

static bool look_at(const st_state *state, const st_tensor *tensor, const char *name,
                    const st_rows *rows, st_condition condition, st_result *result)
{
    if (!exists_and_holds(state, tensor, name, condition, &result->unmodified, &result->fault) ||
        (rows && !has_rows(&tensor->layout, name, *rows, "rows", &result->fault)))
        return false;
    st_tensor_describe(state, tensor, name, &result->tensor);
    int64_t *count = &result->tensor.layout.shape[0];
    if (rows)
        *count = (rows->stop == ST_LAST_ROW ? *count : (int64_t)rows->stop) - (int64_t)rows->start;
    return copy_metadata(tensor, &result->tensor, &result->fault);
}

static void perform_get(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_tensor *tensor = st_claim_tensor(&command->claims.items[0]);
    if (!look_at(command->state, tensor, self->name, self->rows, self->condition, result) ||
        result->unmodified)
        return;
    const sc_layout *view = &result->tensor.layout;
    uint64_t offset = self->rows ? row_offset(&tensor->layout, self->rows->start) : 0;
    result->reader =
        st_reader_reserve(st_store_readers(command->state->store), view, &result->fault);
    if (result->reader)
        st_reader_capture(result->reader, tensor, view, (int64_t)offset);
}

void st_tensor_get(st_state *state, const st_caller *caller, const char *name, const st_rows *rows,
                   st_condition condition, bool with_data, st_result *result)
{
    static const st_command_kind kind = {.perform = perform_get, .finish = finish};
    assert(!rows || rows->start <= rows->stop);
    st_result_begin(state, caller, result);
    if (with_data) {
        tensor_command *self = create(state, &kind, name, condition, false, result);
        if (self) {
            self->rows = rows;
            st_command_start(&self->command);
        }
        return;
    }
    if (wire_name_check(name, "name", &result->fault)) {
        st_tensor *tensor;
        st_store_lock(state->store);
        bool allowed = st_gate_find(state->store, caller, name, false, &tensor, &result->fault);
        st_tensor_hold(tensor);
        st_store_unlock(state->store);
        if (allowed)
            look_at(state, tensor, name, rows, condition, result);
        st_tensor_drop(tensor);
    }
    st_result_complete(result);
}

/* PATCH */

static bool rows_fit(const st_patch *patch, const sc_layout *layout, wire_fault *fault)
{
    const sc_layout *rows = patch->rows;
    st_rows range = {patch->offset, patch->offset + (rows->rank ? (uint64_t)rows->shape[0] : 0)};
    sc_layout whole = *rows;
    whole.shape[0] = layout->shape[0];
    if (layout->rank > 0 && (rows->dtype != layout->dtype || !sc_layout_same_shape(&whole, layout)))
        return WIRE_FAIL(fault, WIRE_INVALID, rows->dtype != layout->dtype ? "dtype" : "shape",
                         "the rows are %s %s, but tensor \"%s\" is %s %s: only the first size may "
                         "differ",
                         sc_dtypes[rows->dtype].name,
                         sc_shape_text_of(rows->rank, rows->shape).text, patch->name,
                         sc_dtypes[layout->dtype].name,
                         sc_shape_text_of(layout->rank, layout->shape).text);
    return has_rows(layout, patch->name, range, "row", fault);
}

bool st_patch_fits(const st_patch *patch, const sc_layout *layout, wire_fault *fault)
{
    if (patch->rows)
        return rows_fit(patch, layout, fault);
    return sc_saturating_add(patch->offset, patch->size) <= (uint64_t)sc_layout_bytes(layout) ||
           WIRE_FAIL(fault, WIRE_INVALID, "offset",
                     "%zu bytes at offset %" PRIu64
                     " reach past the end of tensor \"%s\", which has %" PRId64
                     " bytes; a body that is JSON or a .npy file needs ?row=",
                     patch->size, patch->offset, patch->name, sc_layout_bytes(layout));
}

static st_pool place_patch(st_command *command)
{
    return st_pool_or_inline(((tensor_command *)command)->patch->size);
}

static void perform_patch(st_command *command)
{
    const st_patch *patch = ((tensor_command *)command)->patch;
    st_result *result = command->result;
    st_state *state = command->state;
    st_tensor *tensor = st_claim_tensor(&command->claims.items[0]);
    if (!exists_and_holds(state, tensor, patch->name, patch->condition, NULL, &result->fault) ||
        !st_patch_fits(patch, &tensor->layout, &result->fault) ||
        !copy_metadata(tensor, &result->tensor, &result->fault))
        return;

    uint64_t offset = patch->rows ? row_offset(&tensor->layout, patch->offset) : patch->offset;
    st_change change;
    st_change_overwrite(&change, state->store, &command->claims.items[0], 0);
    if (!st_change_reserve(state->store, &change, patch->size, &result->fault)) {
        st_changes_abort(state->store, &change, 1);
        return;
    }
    st_change_will_write(&change, offset, patch->size);
    if (patch->size > 0)
        memcpy(st_tensor_at(tensor, (int64_t)offset), patch->bytes, patch->size);
    commit((tensor_command *)command, &change, 1, &tensor->layout);
    st_tensor_describe(state, tensor, patch->name, &result->tensor);
}

void st_tensor_patch(st_state *state, const st_caller *caller, const st_patch *patch,
                     st_result *result)
{
    static const st_command_kind kind = {place_patch, perform_patch, .finish = finish};
    st_result_begin(state, caller, result);
    tensor_command *self = create(state, &kind, patch->name, patch->condition, true, result);
    if (self) {
        self->patch = patch;
        st_command_start(&self->command);
    }
}

/* Resizing */

static bool resized_layout(const tensor_command *self, const sc_layout *old, sc_layout *layout,
                           wire_fault *fault)
{
    sc_layout wanted = *old;
    wanted.shape[0] = self->resize->rows;
    sc_error error;
    return has_rows(old, self->name, (st_rows){0}, "rows", fault) &&
           (sc_layout_init(layout, old->dtype, old->rank, wanted.shape, &error) == SC_OK ||
            WIRE_FAIL(fault, WIRE_INVALID, "rows", "rows is %" PRId64 ": %.300s", wanted.shape[0],
                      error.message));
}

static st_pool place_resize(st_command *command)
{
    const st_tensor *old = st_claim_tensor(&command->claims.items[0]);
    sc_layout layout;
    return old && resized_layout((tensor_command *)command, &old->layout, &layout,
                                 &command->result->fault)
               ? st_pool_or_inline(sc_layout_bytes(&layout))
               : ST_INLINE;
}

/* Fills an empty buffer with the rows that `old` keeps, and then the new ones. */
static bool copy_and_extend(const st_tensor *old, const sc_layout *layout, wire_tensor filler,
                            st_buffer *buffer, wire_fault *fault)
{
    int64_t kept = sc_min(old->layout.shape[0], layout->shape[0]);
    uint64_t size = sc_layout_bytes(layout), kept_size = row_offset(layout, kept);
    filler.layout = *layout;
    filler.layout.shape[0] -= kept;
    filler.random.first_row += kept * filler.random.row_step;
    bool is_zeros = wire_tensor_is_zeros(&filler);
    if (!(is_zeros ? st_buffer_zeros : st_buffer_resize)(old->memory, buffer, size, fault))
        return false;
    char nothing;
    char *bytes = size ? buffer->data : &nothing;
    if (kept_size > 0)
        memcpy(bytes, old->buffer.data, kept_size);
    return is_zeros || wire_tensor_decode(&filler, bytes + kept_size, fault);
}

static st_tensor *make_resized(const tensor_command *self, const st_tensor *old, wire_fault *fault)
{
    sc_layout layout;
    st_buffer buffer = {0};
    st_tensor *tensor = NULL;
    if (resized_layout(self, &old->layout, &layout, fault) &&
        copy_and_extend(old, &layout, self->resize->filler, &buffer, fault))
        tensor = st_tensor_create(old->memory, &layout, &buffer, old->metadata, old->ttl, fault);
    st_buffer_release(old->memory, &buffer);
    return tensor;
}

static void perform_resize(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_state *state = command->state;
    const st_claim *claim = &command->claims.items[0];
    st_tensor *old = st_claim_tensor(claim);
    if (!exists_and_holds(state, old, self->name, self->condition, NULL, &result->fault) ||
        !copy_metadata(old, &result->tensor, &result->fault))
        return;
    st_tensor *tensor = make_resized(self, old, &result->fault);
    if (!tensor)
        return;
    st_change change = st_change_put(state->store, claim, tensor);
    const wire_tensor *filler = &self->resize->filler;
    st_change_inherit(&change, claim);
    change.random = change.source && filler->source == WIRE_SOURCE_RANDOM ? &filler->random : NULL;
    st_tensor_hold(old);
    if (commit(self, &change, 1, &tensor->layout)) {
        old->moves++;
        st_tensor_describe(state, tensor, self->name, &result->tensor);
    }
    st_tensor_drop(old);
}

void st_tensor_resize(st_state *state, const st_caller *caller, const st_resize *resize,
                      st_result *result)
{
    static const st_command_kind kind = {place_resize, perform_resize, .finish = finish,
                                         .verb = "resized"};
    assert(resize->rows >= 0);
    st_result_begin(state, caller, result);
    tensor_command *self = create(state, &kind, resize->name, resize->condition, true, result);
    if (self) {
        self->resize = resize;
        st_command_start(&self->command);
    }
}

/* Renaming */

static void perform_rename(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_state *state = command->state;
    const st_claim *source = &command->claims.items[0], *target = self->target;
    st_tensor *tensor = st_claim_tensor(source);
    st_condition on_source = {.if_match = self->condition.if_match};
    st_condition on_target = {.if_none_match = self->condition.if_none_match};
    if (!exists_and_holds(state, tensor, self->name, on_source, NULL, &result->fault) ||
        !st_condition_holds(state, on_target, target->name, st_claim_tensor(target), NULL,
                            &result->fault) ||
        !copy_metadata(tensor, &result->tensor, &result->fault))
        return;
    st_change changes[2];
    size_t count = 0;
    if (source != target)
        changes[count++] = st_change_remove(state->store, source);
    changes[count++] = st_change_put(state->store, target, st_tensor_hold(tensor));
    st_change_inherit(&changes[count - 1], source);
    if (commit(self, changes, count, &tensor->layout)) {
        tensor->moves++;
        st_tensor_describe(state, tensor, target->name, &result->tensor);
    }
}

void st_tensor_rename(st_state *state, const st_caller *caller, const char *name, const char *to,
                      st_condition condition, st_result *result)
{
    static const st_command_kind kind = {.perform = perform_rename, .finish = finish};
    st_result_begin(state, caller, result);
    if (!wire_name_check(to, "to", &result->fault)) {
        st_result_complete(result);
        return;
    }
    tensor_command *self = create(state, &kind, name, condition, true, result);
    if (self) {
        self->target = st_claims_add(&self->command.claims, to, true);
        st_command_start(&self->command);
    }
}

/* DELETE */

static void perform_delete(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_state *state = command->state;
    const st_claim *claim = &command->claims.items[0];
    wire_fault *fault = &command->result->fault;
    if (exists_and_holds(state, st_claim_tensor(claim), self->name, self->condition, NULL, fault)) {
        st_change change = st_change_remove(state->store, claim);
        commit(self, &change, 1, &st_claim_tensor(claim)->layout);
    }
}

void st_tensor_delete(st_state *state, const st_caller *caller, const char *name,
                      st_condition condition, st_result *result)
{
    static const st_command_kind kind = {.perform = perform_delete, .finish = finish};
    st_result_begin(state, caller, result);
    tensor_command *self = create(state, &kind, name, condition, true, result);
    if (self)
        st_command_start(&self->command);
}
