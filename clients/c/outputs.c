/* It walks the text, since building jansson's tree would take a quarter of a small batch's time. */
#include "outputs.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/json/cursor.h"
#include "proto/number/number.h"
#include "proto/tensor/operand.h"

#include <stdlib.h>

typedef struct reading {
    scd_answer *answer;
    wire_span rest, binary;
    char *strings; /* room for those that are still to be read */
} reading;

typedef struct output {
    scd_tensor_info *info;
    const char *dtype;
    int rank;
    int64_t shape[SC_MAX_RANK];
    int64_t bytes_at;
} output;

static bool take_string(reading *self, const char **string)
{
    wire_span inside;
    if (!wire_take_string(&self->rest, &inside) || !wire_unescape(inside, self->strings))
        return false;
    *string = self->strings;
    self->strings += inside.size + 1;
    return true;
}

static bool take_integer(reading *self, int64_t *integer)
{
    return wire_number_parse_all(wire_take_token(&self->rest), SC_INT64, integer) == WIRE_NUMBER_OK;
}

static bool take_shape(reading *self, output *found)
{
    if (!wire_take(&self->rest, '['))
        return false;
    for (found->rank = 0; !wire_take(&self->rest, ']'); wire_take(&self->rest, ','))
        if (found->rank == SC_MAX_RANK || !take_integer(self, &found->shape[found->rank++]))
            return false;
    return true;
}

static bool take_member(reading *self, wire_span key, output *found)
{
    return wire_spells(key, "dtype")      ? take_string(self, &found->dtype)
           : wire_spells(key, "name")     ? take_string(self, &found->info->name)
           : wire_spells(key, "etag")     ? take_string(self, &found->info->etag)
           : wire_spells(key, "shape")    ? take_shape(self, found)
           : wire_spells(key, "bytes_at") ? take_integer(self, &found->bytes_at)
                                          : wire_take_value(&self->rest, &(size_t){0}).size > 0;
}

/* What follows its opening brace. */
static bool take_output(reading *self, output *found)
{
    scd_tensor_info *info = found->info;
    *info = (scd_tensor_info){.name = "", .etag = ""};
    for (wire_span key; wire_take_string(&self->rest, &key); wire_take(&self->rest, ','))
        if (!wire_take(&self->rest, ':') || !take_member(self, key, found))
            return false;
    sc_dtype dtype;
    if (!wire_take(&self->rest, '}') || !sc_dtype_parse(found->dtype, &dtype) ||
        sc_layout_init(&info->layout, dtype, found->rank, found->shape, NULL) != SC_OK)
        return false;
    info->bytes = (uint64_t)sc_layout_bytes(&info->layout);
    return true;
}

static scd_status copy_out(const reading *self, const output *found, scd_buffer *buffer)
{
    uint64_t offset = (uint64_t)found->bytes_at, size = found->info->bytes;
    if (found->bytes_at < 0)
        return scd_answer_fail(self->answer, SCD_ERR_REPLY,
                               "the batch took effect, but its results were not kept for a repeat");
    if (offset > self->binary.size || size > self->binary.size - offset)
        return scd_answer_malformed(self->answer, "an output's bytes");
    if (scd_answer_make_room(self->answer, buffer, size) != SCD_OK)
        return self->answer->reply.status;
    buffer->layout = found->info->layout;
    buffer->bytes = size;
    memcpy(buffer->data, self->binary.at + offset, size);
    return SCD_OK;
}

/* Leaves `*listed` NULL for a deletion. */
static scd_status read_output(reading *self, scd_tensor_info *info, const scd_tensor_info **listed,
                              scd_buffer *buffer)
{
    output found = {info, .dtype = "", .rank = -1, .bytes_at = -1};
    wire_span first = wire_take_token(&self->rest);
    *listed = wire_spells(first, "null") && !buffer ? NULL : info;
    if (*listed && !(wire_spells(first, "{") && take_output(self, &found)))
        return scd_answer_malformed(self->answer, "an output");
    wire_take(&self->rest, ',');
    return buffer ? copy_out(self, &found, buffer) : SCD_OK;
}

static bool find_list(reading *self)
{
    scd_reply *reply = &self->answer->reply;
    const char *length = *self->answer->json_length ? self->answer->json_length : NULL;
    wire_span key, body = {reply->text, reply->text_size};
    if (!wire_frame_split(body, length, &self->rest, &self->binary, &(wire_fault){0}))
        return false;
    reply->text_size = self->rest.size;
    return wire_take(&self->rest, '{') && wire_take_string(&self->rest, &key) &&
           wire_spells(key, "outputs") && wire_take(&self->rest, ':') &&
           wire_take(&self->rest, '[');
}

scd_status scd_read_outputs(scd_answer *answer, size_t count, scd_buffer *const *buffers)
{
    reading self = {.answer = answer};
    if (!find_list(&self))
        return scd_answer_malformed(answer, "the outputs");
    answer->outputs =
        malloc(count * (sizeof(scd_tensor_info) + sizeof(scd_tensor_info *)) + self.rest.size + 1);
    if (!answer->outputs)
        return scd_answer_fail(answer, SCD_ERR_REPLY, "no memory for the reply");
    const scd_tensor_info **list = (const scd_tensor_info **)(void *)(answer->outputs + count);
    self.strings = (char *)(list + count);

    scd_status status = SCD_OK;
    for (size_t i = 0; i < count && status == SCD_OK; i++)
        status = read_output(&self, &answer->outputs[i], &list[i], buffers[i]);
    if (status == SCD_OK && !wire_take(&self.rest, ']'))
        status = scd_answer_malformed(answer, "the outputs");
    answer->text.at[answer->reply.text_size] = '\0';
    answer->reply.outputs = list;
    answer->reply.output_count = status == SCD_OK ? count : 0;
    return status;
}
