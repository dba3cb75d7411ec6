#include "server/commands/tensors.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/commands/command.h"
#include "server/commands/condition.h"
#include "server/commands/parts.h"
#include "server/commands/table_use.h"
#include "server/store/table.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A command on one name. */
typedef struct tensor_command {
    st_command command;
    char name[WIRE_FULL_NAME_MAX + 1];
    wire_part part;
    st_claim *claim; /* on `name` */
    st_condition condition;
    st_tensor *incoming; /* of a PUT, until it is stored */
    wire_random random;  /* that made it, unless `row_step` is 0 */
    const st_rows *rows; /* of a GET */
    const st_patch *patch;
    const st_resize *resize;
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
    tensor_command *self = wire_full_name_check(name, "name", &result->fault)
                               ? st_command_create(state, kind, sizeof *self, result)
                               : NULL;
    if (!self) {
        st_result_complete(result);
        return NULL;
    }
    memcpy(self->name, name, strlen(name) + 1);
    self->part = wire_part_of(name);
    self->condition = condition;
    self->claim = st_command_claim(&self->command, self->name, writes);
    return self;
}

/* The claimed tensor, if it is one that `use` can change and the condition holds. Else NULL. */
static st_tensor *subject_of(tensor_command *self, const char *use)
{
    st_tensor *tensor = st_claim_tensor(self->claim);
    wire_fault *fault = &self->command.result->fault;
    bool suits =
        wire_name_check(self->name, "name", fault) &&
        (!st_keyed_of(tensor) || st_fail_keyed(fault, "name", self->name, use)) &&
        st_tensor_meets(self->command.state, tensor, self->name, self->condition, NULL, fault);
    return suits ? tensor : NULL;
}

static bool answer_with(tensor_command *self, const st_tensor *tensor)
{
    st_result *result = self->command.result;
    return st_tensor_answer_with(tensor, self->name, &result->tensor, &result->fault);
}

/* PUT */

static st_pool place_put(st_command *command)
{
    const tensor_command *self = (tensor_command *)command;
    return st_tensor_is_durable(self->part ? st_claim_tensor(self->claim) : self->incoming)
               ? st_pool_or_inline(st_command_will_store(command, self->incoming))
               : ST_INLINE;
}

/* `table` is what the name has now, without its part. */
static bool may_put(const st_state *state, st_tensor *table, const char *name,
                    const sc_layout *layout, st_condition condition, wire_fault *fault)
{
    return wire_part_of(name) ? st_part_may_put(state, table, name, layout, condition, fault)
                              : st_condition_holds(state, condition, name, table, NULL, fault);
}

static void perform_put(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_tensor *table = st_claim_tensor(self->claim), *tensor = self->incoming;
    if (!may_put(command->state, table, self->name, &tensor->layout, self->condition,
                 &result->fault) ||
        !answer_with(self, tensor))
        return;
    result->created = !st_tensor_part(table, self->part);
    self->incoming = NULL;
    st_filler made_by = {.random = self->random.row_step ? &self->random : NULL};
    if (st_transaction_put(&command->transaction, self->claim, self->part, tensor, made_by,
                           &result->fault))
        st_command_commit(command);
}

static bool check_put(const st_put *put, wire_fault *fault)
{
    bool is_keyed = put->settings.keyed.admit > 0;
    if (put->name && wire_part_of(put->name) && (put->ttl > 0 || is_keyed))
        return WIRE_FAIL(fault, WIRE_INVALID, is_keyed ? "keyed" : "ttl",
                         "a part has its table's ttl and ids, and none of its own");
    return put->buffer.size == (uint64_t)sc_layout_bytes(&put->layout) ||
           WIRE_FAIL(fault, WIRE_BUG, NULL, "a tensor's buffer does not match its shape");
}

static st_tensor *adopt(st_state *state, st_put *put, wire_fault *fault)
{
    st_tensor *tensor = check_put(put, fault)
                            ? st_tensor_create(state->memory, &put->layout, &put->buffer,
                                               put->metadata, put->ttl, fault)
                            : NULL;
    st_buffer_release(state->memory, &put->buffer);
    if (!tensor || put->settings.keyed.admit == 0 ||
        st_table_make_keyed(tensor, &put->settings, fault))
        return tensor;
    st_tensor_drop(tensor);
    return NULL;
}

/* The caller's prefix, and as many random digits as fit after it. */
static bool pick_name(const st_caller *caller, char name[WIRE_NAME_MAX + 1], wire_fault *fault)
{
    enum { FEWEST_DIGITS = 16 };
    const char *prefix = caller->rights.prefix;
    const char *separator = caller->rights.whole_word ? "." : "";
    int room = WIRE_NAME_MAX - (int)(strlen(prefix) + strlen(separator));
    if (room < FEWEST_DIGITS)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the token's prefix leaves no room for a random name: use PUT");
    st_id id;
    if (!st_id_create(&id, fault))
        return false;
    sprintf(stpcpy(name, prefix), "%s%.*s", separator, room, id.text);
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
    if (name && !wire_full_name_check(name, "name", fault))
        return false;
    st_tensor *tensor = NULL;
    st_store_lock(state->store);
    bool allowed = (name ? st_gate_find(state->store, caller, name, true, &tensor, fault)
                         : st_caller_may_use(caller, caller->rights.prefix, true, fault)) &&
                   may_put(state, tensor, name ? name : "", NULL, condition, fault) &&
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
    if (!st_tensor_meets(state, tensor, name, condition, &result->unmodified, &result->fault) ||
        (rows && !has_rows(&tensor->layout, name, *rows, "rows", &result->fault)))
        return false;
    st_tensor_describe(state, tensor, name, &result->tensor);
    int64_t *count = &result->tensor.layout.shape[0];
    if (rows)
        *count = (rows->stop == ST_LAST_ROW ? *count : (int64_t)rows->stop) - (int64_t)rows->start;
    return true;
}

static void perform_get(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_tensor *tensor = st_tensor_part(st_claim_tensor(self->claim), self->part);
    if (!look_at(command->state, tensor, self->name, self->rows, self->condition, result) ||
        !st_tensor_copy_metadata(tensor, &result->tensor, &result->fault) || result->unmodified)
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
    if (wire_full_name_check(name, "name", &result->fault)) {
        st_tensor *table;
        st_store_lock(state->store);
        bool found = st_gate_find(state->store, caller, name, false, &table, &result->fault);
        st_tensor *tensor = st_tensor_hold(st_tensor_part(table, wire_part_of(name)));
        found = found && look_at(state, tensor, name, rows, condition, result);
        result->logged_at = st_store_logged_at(state->store, table);
        result->dated = true;
        st_store_unlock(state->store);
        if (found)
            st_tensor_copy_metadata(tensor, &result->tensor, &result->fault);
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
    const tensor_command *self = (tensor_command *)command;
    if (st_tensor_is_durable(st_claim_tensor(self->claim)))
        st_command_will_log(command, self->patch->size);
    return st_pool_or_inline(self->patch->size);
}

static void perform_patch(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    const st_patch *patch = self->patch;
    wire_fault *fault = &command->result->fault;
    st_tensor *tensor = subject_of(self, "PATCH");
    if (!tensor || !st_patch_fits(patch, &tensor->layout, fault) || !answer_with(self, tensor))
        return;

    uint64_t offset = patch->rows ? row_offset(&tensor->layout, patch->offset) : patch->offset;
    st_extent extent = {(int64_t)offset, patch->size, .ranges = 1};
    st_change *change =
        st_transaction_overwrite(&command->transaction, self->claim, WIRE_WHOLE, extent, fault);
    if (!change)
        return;
    st_change_will_write(change, 0, patch->size);
    if (patch->size > 0)
        memcpy(st_tensor_at(tensor, extent.base), patch->bytes, patch->size);
    st_command_commit(command);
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
    const tensor_command *self = (tensor_command *)command;
    st_tensor *tensor = subject_of((tensor_command *)command, "resize");
    sc_layout layout;
    if (!tensor || !resized_layout(self, &tensor->layout, &layout, &command->result->fault))
        return ST_INLINE;
    if (st_tensor_is_durable(tensor))
        st_command_will_log(command, 0);
    return st_pool_or_inline(llabs(sc_layout_bytes(&layout) - sc_layout_bytes(&tensor->layout)));
}

/* `element` is room for a fill's. */
static bool read_filler(const wire_tensor *given, sc_dtype dtype, char *element, st_filler *filler,
                        wire_fault *fault)
{
    if (given->source == WIRE_SOURCE_RANDOM) {
        filler->random = &given->random;
        return wire_random_check(&given->random, dtype, fault);
    }
    wire_tensor one = *given;
    one.layout = (sc_layout){.dtype = dtype};
    filler->pattern = (wire_span){element, sc_dtypes[dtype].size};
    return wire_tensor_decode(&one, element, fault);
}

static void perform_resize(st_command *command)
{
    tensor_command *self = (tensor_command *)command;
    st_result *result = command->result;
    st_tensor *table = st_claim_tensor(self->claim);
    char element[WIRE_LARGEST_ELEMENT];
    st_resizing resizing = {.rows = self->resize->rows};
    if (!read_filler(&self->resize->filler, table->layout.dtype, element, &resizing.filler,
                     &result->fault) ||
        !answer_with(self, table))
        return;
    for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++) {
        if (!st_part_has_rows(part) || !st_tensor_part(table, part))
            continue;
        st_change *change = st_transaction_resize(&command->transaction, self->claim, part,
                                                  resizing, &result->fault);
        if (!change)
            return;
        change->is_implied = part != WIRE_WHOLE;
        resizing.filler = (st_filler){0};
    }
    result->tensor.layout = sc_layout_with_rows(&table->layout, resizing.rows);
    st_command_commit(command);
}

void st_tensor_resize(st_state *state, const st_caller *caller, const st_resize *resize,
                      st_result *result)
{
    static const st_command_kind kind = {place_resize, perform_resize, .finish = finish};
    assert(resize->rows >= 0);
    st_result_begin(state, caller, result);
    tensor_command *self = create(state, &kind, resize->name, resize->condition, true, result);
    if (self) {
        self->resize = resize;
        st_command_start(&self->command);
    }
}
