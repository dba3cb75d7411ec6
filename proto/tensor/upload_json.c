#include "proto/tensor/upload_json.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/json/cursor.h"
#include "proto/json/scan.h"

#include <string.h>

enum { HEAD_PIECE = 4 << 10, FIRST_ROOM = 64 << 10, LEAST_GROWTH = 1 << 20, QUICK_TEXT = 8 << 10 };

static bool keep(wire_json_upload *json, wire_span *chunk, size_t size, wire_fault *fault)
{
    wire_text_append(&json->text, chunk->at, size);
    wire_span_skip(chunk, size);
    if (json->text.failed)
        return WIRE_FAIL_MEMORY(fault, "the text of the upload");
    bool is_envelope = json->state == WIRE_JSON_HEAD || json->state == WIRE_JSON_TAIL;
    return !is_envelope || json->text.size <= json->limits.envelope ||
           wire_fail_envelope(fault, json->limits);
}

static void walk_head(wire_json_upload *json)
{
    wire_span rest = {json->text.at + json->walked, json->text.size - json->walked};
    for (wire_span token; (token = wire_take_token(&rest)).size > 0;) {
        char c = *token.at;
        if (c == '[' && (json->after_data || json->depth == 0))
            json->state = WIRE_JSON_NUMBERS;
        json->depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (c != ':')
            json->after_data =
                c == '"' && json->depth == 1 && wire_spells(wire_inside(token), "data");
    }
    json->walked = json->text.size - rest.size;
    if (json->after_data && rest.size > 0)
        json->state = WIRE_JSON_BASE64;
}

/* Keeps no more than up to the next quote or bracket, since the data may start there. */
static bool feed_head(wire_json_upload *json, wire_span *chunk, wire_fault *fault)
{
    size_t before = json->text.size;
    size_t most = (size_t)sc_min((int64_t)chunk->size, HEAD_PIECE);
    size_t plain = (size_t)(wire_find_structure(chunk->at, chunk->at + most - 1) - chunk->at);
    if (!keep(json, chunk, plain + 1, fault))
        return false;
    const char *text = json->text.at;
    if (json->walked == before || wire_string_end(text + before - 1, text + json->text.size))
        walk_head(json);
    return true;
}

/* The shape may come after the data, so the size is estimated from the length of the body. */
static size_t next_room(const wire_target *target, uint64_t to_come)
{
    if (!target->exists)
        return to_come == WIRE_UNKNOWN_SIZE ? FIRST_ROOM : to_come / 4 * 3 + 3;
    int64_t size = (int64_t)target->size;
    return (size_t)(size + sc_max(size / 16, sc_min(size, LEAST_GROWTH)));
}

static bool feed_base64(wire_json_upload *json, wire_span *chunk, uint64_t to_come,
                        wire_target *target, wire_fault *fault)
{
    wire_base64_status status =
        target->exists ? wire_base64_decode(&json->base64, chunk, target->memory, target->size)
                       : WIRE_BASE64_FULL;
    if (status == WIRE_BASE64_FULL)
        return wire_target_resize(target, next_room(target, to_come), fault);
    if (status == WIRE_BASE64_INVALID)
        return wire_base64_fail(&json->base64, *chunk, fault);
    if (status == WIRE_BASE64_MORE)
        return true;
    json->state = WIRE_JSON_TAIL;
    return keep(json, &(wire_span){"\"", 1}, 1, fault);
}

static bool feed_some(wire_json_upload *json, wire_span *chunk, uint64_t to_come,
                      wire_target *target, wire_fault *fault)
{
    if (json->state == WIRE_JSON_HEAD)
        return feed_head(json, chunk, fault);
    if (json->state == WIRE_JSON_BASE64)
        return feed_base64(json, chunk, to_come, target, fault);
    if (json->state != WIRE_JSON_TAIL && to_come != WIRE_UNKNOWN_SIZE)
        wire_text_reserve(&json->text, to_come);
    return keep(json, chunk, chunk->size, fault);
}

bool wire_json_upload_feed(wire_json_upload *json, wire_span chunk, uint64_t to_come,
                           wire_target *target, wire_fault *fault)
{
    while (chunk.size > 0) {
        size_t before = chunk.size;
        if (!feed_some(json, &chunk, to_come, target, fault))
            return false;
        if (to_come != WIRE_UNKNOWN_SIZE)
            to_come -= before - chunk.size;
    }
    return true;
}

bool wire_json_upload_is_quick(const wire_json_upload *json)
{
    /* In the other states a short text may be a `fill` of any size. */
    bool has_data = json->state == WIRE_JSON_TAIL || json->state == WIRE_JSON_NUMBERS;
    return has_data && json->text.size <= QUICK_TEXT;
}

static bool parse(wire_json_upload *json, wire_fault *fault)
{
    if (json->state == WIRE_JSON_BASE64)
        return WIRE_FAIL(fault, WIRE_INVALID, "data", "the JSON ends inside the base64 of data");
    json->document =
        wire_document_parse((wire_span){json->text.at, json->text.size}, WIRE_DOCUMENT_TENSOR,
                            &json->limits, json->text.allocator, fault);
    if (!json->document && json->state == WIRE_JSON_TAIL && fault->cause == WIRE_INVALID) {
        size_t used = strlen(fault->message);
        snprintf(fault->message + used, sizeof fault->message - used,
                 " (the place leaves out the base64)");
    }
    return json->document != NULL;
}

bool wire_fail_bare_array(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, "dtype",
                     "a bare array needs a dtype: give one, as in dtype=float32, or write "
                     "{\"dtype\": \"float32\", \"data\": [...]}");
}

static bool read_root(const wire_json_upload *json, const sc_dtype *named, wire_tensor *tensor,
                      wire_fault *fault)
{
    const json_t *root = wire_document_root(json->document);
    wire_span array;
    if (wire_bare_array(json->document, root, &array))
        return named ? wire_tensor_read_array(array, *named, NULL, tensor, fault)
                     : wire_fail_bare_array(fault);
    if (json->settings && wire_member(root, "keyed"))
        return wire_keyed_upload_read(json->document, root, tensor, json->settings, fault);
    if (json->state == WIRE_JSON_TAIL)
        return wire_tensor_read_decoded(json->document, root, json->base64.written, tensor, fault);
    return wire_tensor_read(json->document, root, NULL, NULL, tensor, fault);
}

bool wire_json_upload_finish(wire_json_upload *json, const sc_dtype *named, wire_target *target,
                             wire_tensor *tensor, wire_fault *fault)
{
    if (!parse(json, fault))
        return false;
    bool is_decoded = json->state == WIRE_JSON_TAIL;
    if (!read_root(json, named, tensor, fault))
        return false;
    if (named && *named != tensor->layout.dtype)
        return WIRE_FAIL(fault, WIRE_INVALID, "dtype", "dtype is %s in %s, but %s in the body",
                         sc_dtypes[*named].name, json->dtype_origin,
                         sc_dtypes[tensor->layout.dtype].name);

    size_t size = (size_t)sc_layout_bytes(&tensor->layout);
    if (target->sink.zeros && wire_tensor_is_zeros(tensor))
        return target->sink.zeros(target->sink.context, size, &target->memory, fault);
    return wire_target_resize(target, size, fault) &&
           (is_decoded || (json->settings && json->settings->keyed.admit > 0) ||
            wire_tensor_decode(tensor, target->memory, fault));
}

void wire_json_upload_release(wire_json_upload *json)
{
    wire_document_destroy(json->document);
    wire_text_release(&json->text);
}
