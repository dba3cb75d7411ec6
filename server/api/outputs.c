/*
 * The reply is a *frame*, which is all of its text, with each output's bytes spliced in as they are
 * sent. In `raw` they all come after the JSON, and the frame has spaces there that align them.
 */
#include "server/api/outputs.h"

#include "base/alloc.h"
#include "base/layout.h"
#include "server/api/download.h"
#include "server/api/routes.h"
#include "server/http/idempotency.h"

enum {
    ALIGNMENT = 64,
    LONGEST_SUMMARY = 512, /* of one output */
};

typedef struct splice {
    size_t at; /* in the frame */
    wire_encoder *encoder;
} splice;

typedef struct outputs {
    wire_text frame;
    size_t sent; /* of the frame */
    size_t count, next;
    splice splices[];
} outputs;

/* The frame */

static uint64_t aligned(uint64_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void pad(wire_text *text, uint64_t size)
{
    if (size % ALIGNMENT != 0)
        wire_text_printf(text, "%*s", (int)(aligned(size) - size), "");
}

/* As far as the value of "data", unless `format` is `meta`. False for a deletion, which is done. */
static bool open_output(wire_text *text, const st_result *batch, size_t position,
                        wire_format format)
{
    const st_result *item = &batch->items[position];
    const st_tensor_info *tensor = &item->tensor;
    bool exists = item->executor.op || tensor->name[0];
    wire_text_add(text, position ? "," : "");
    if (exists)
        wire_write_members(
            text, &(wire_encoding){format, tensor->layout, tensor->name[0] ? tensor->name : NULL,
                                   .metadata = tensor->metadata, .traits = tensor->traits});
    else
        wire_text_add(text, "null");
    return exists;
}

static void close_output(wire_text *text, const st_tensor_info *tensor)
{
    if (tensor->etag[0]) {
        wire_text_add(text, ",\"etag\":");
        wire_text_quote(text, tensor->etag);
    }
    wire_text_add(text, "}");
}

/* Notes in `splices` where the data of each item with a reader belongs, unless that is NULL. */
static void write_json(wire_text *text, const st_result *batch, wire_format format, splice *splices)
{
    uint64_t bytes_at = 0;
    wire_text_add(text, "{\"outputs\":[");
    for (size_t i = 0; i < batch->item_count; i++) {
        const st_result *item = &batch->items[i];
        bool has_data = splices && item->reader, is_raw = format == WIRE_FORMAT_RAW;
        if (!open_output(text, batch, i, has_data && !is_raw ? format : WIRE_FORMAT_META))
            continue;
        if (has_data && is_raw) {
            wire_text_add(text, ",\"bytes_at\":");
            wire_text_integer(text, (int64_t)bytes_at);
            bytes_at += aligned(sc_layout_bytes(&item->tensor.layout));
        } else if (has_data) {
            splices++->at = text->size;
        }
        close_output(text, &item->tensor);
    }
    wire_text_add(text, "]}");
}

/* Returns the length of the JSON, with the spaces that end it. */
static size_t place_raw_bytes(outputs *self, const st_result *batch)
{
    pad(&self->frame, self->frame.size);
    size_t json_size = self->frame.size;
    splice *next = self->splices;
    for (const st_result *item = batch->items; next < self->splices + self->count; item++) {
        if (!item->reader)
            continue;
        next++->at = self->frame.size;
        if (next < self->splices + self->count)
            pad(&self->frame, sc_layout_bytes(&item->tensor.layout));
    }
    return json_size;
}

/* Sending */

static bool read_tensor(void *reader, uint64_t offset, void *out, size_t size)
{
    return st_reader_read(reader, offset, out, size);
}

static int64_t pull(void *context, void *out, size_t capacity)
{
    outputs *self = context;
    size_t used = 0;
    for (;; self->next++) {
        const splice *next = self->next < self->count ? &self->splices[self->next] : NULL;
        size_t text = (next ? next->at : self->frame.size) - self->sent;
        text = text < capacity - used ? text : capacity - used;
        memcpy((char *)out + used, self->frame.at + self->sent, text);
        self->sent += text;
        used += text;
        int64_t data =
            next ? wire_encoder_pull(next->encoder, (char *)out + used, capacity - used) : 0;
        if (data < 0)
            return -1;
        used += (size_t)data;
        if (!next || used == capacity)
            return (int64_t)used;
    }
}

static void close_outputs(void *context)
{
    outputs *self = context;
    for (size_t i = 0; i < self->count; i++)
        wire_encoder_destroy(self->splices[i].encoder);
    wire_text_release(&self->frame);
    sc_release(self->frame.allocator, self);
}

/* Returns no less than the size of all their bytes, or WIRE_UNKNOWN_SIZE for lack of memory. */
static uint64_t create_encoders(outputs *self, const st_result *batch, wire_format format)
{
    uint64_t bound = 0;
    splice *next = self->splices;
    for (const st_result *item = batch->items; next < self->splices + self->count; item++) {
        if (!item->reader)
            continue;
        const void *bytes = st_reader_bytes(item->reader);
        wire_encoding encoding = {format, item->tensor.layout,        .data_only = true,
                                  bytes,  bytes ? NULL : read_tensor, item->reader};
        next->encoder = wire_encoder_create(&encoding, self->frame.allocator, &(wire_fault){0});
        if (!next->encoder)
            return WIRE_UNKNOWN_SIZE;
        bound += wire_encoder_bound(next++->encoder);
    }
    return bound;
}

static size_t count_readers(const st_result *batch)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->item_count; i++)
        count += batch->items[i].reader != NULL;
    return count;
}

static bool set_body(http_request *request, wire_format format)
{
    const st_result *batch = &request->result;
    const sc_allocator *allocator = &request->output.allocator;
    size_t count = format == WIRE_FORMAT_META ? 0 : count_readers(batch);
    outputs *self = sc_allocate_zeroed(allocator, sizeof *self + count * sizeof(splice));
    if (!self)
        return false;
    *self = (outputs){.frame.allocator = allocator, .count = count};
    http_reply *reply = &request->reply;
    reply->source = (reply_source){pull, close_outputs, self, .slow = format == WIRE_FORMAT_VALUES};

    write_json(&self->frame, batch, format, count > 0 ? self->splices : NULL);
    size_t json_size = format == WIRE_FORMAT_RAW ? place_raw_bytes(self, batch) : 0;
    uint64_t bytes = create_encoders(self, batch, format);
    if (self->frame.failed || bytes == WIRE_UNKNOWN_SIZE)
        return false;
    uint64_t bound = self->frame.size + bytes;
    reply->source.size = reply->source.slow ? WIRE_UNKNOWN_SIZE : bound;
    if (!download_buffer_if_small(request, bound))
        return false;
    if (format == WIRE_FORMAT_RAW) {
        char number[24];
        snprintf(number, sizeof number, "%zu", json_size);
        reply_header(reply, WIRE_HEADER_JSON_LENGTH, number);
    }
    reply->media_type = wire_format_media_type(format);
    reply->status = 200;
    return true;
}

/* Answering */

bool outputs_reserve(http_request *request, size_t count)
{
    return wire_text_reserve(&request->text, (count + 1) * LONGEST_SUMMARY) ||
           WIRE_FAIL_MEMORY(&request->fault, "the reply");
}

bool api_batch_summary(http_request *request)
{
    write_json(&request->text, &request->result, WIRE_FORMAT_META, NULL);
    request->reply.is_summary = true;
    return request->text.failed ? idempotency_fail_memory(request) : request_answer(request, 200);
}

static bool says_more_than_summary(const st_result *batch, wire_format format)
{
    for (size_t i = 0; i < batch->item_count; i++)
        if (batch->items[i].reader || !st_info_is_summary(&batch->items[i].tensor))
            return true;
    return batch->item_count == 0 || format == WIRE_FORMAT_RAW;
}

bool outputs_answer(http_request *request, wire_format format)
{
    if (says_more_than_summary(&request->result, format) && set_body(request, format))
        return true;
    if (request->effect == EFFECT_NONE)
        return request_answer_summary(request); /* which refuses */
    reply_drop_body(&request->reply);
    st_result_trim(&request->result);
    request->text.failed = false; /* It still has the room that was reserved. */
    return api_batch_summary(request);
}
