/* Decodes a JSON upload. Base64 is decoded as it arrives; all else is kept as text until the end.
 */
#ifndef PROTO_UPLOAD_JSON_H
#define PROTO_UPLOAD_JSON_H

#include "proto/tensor/upload.h"
#include "proto/text/base64.h"

typedef struct wire_target {
    wire_sink sink;
    void *memory;
    size_t size;
    bool exists;
} wire_target;

static inline bool wire_target_resize(wire_target *target, size_t size, wire_fault *fault)
{
    if (target->exists && target->size == size)
        return true;
    if (!target->sink.resize(target->sink.context, size, &target->memory, fault))
        return false;
    target->exists = true;
    target->size = size;
    return true;
}

typedef enum wire_json_state {
    WIRE_JSON_HEAD,    /* looking for the root's "data" */
    WIRE_JSON_BASE64,  /* inside it, decoding into the target */
    WIRE_JSON_TAIL,    /* past it */
    WIRE_JSON_NUMBERS, /* it or the root is an array, so all is kept for the end */
    WIRE_JSON_UTF16,   /* likewise */
} wire_json_state;

/* Start with `limits`, `dtype_origin`, `settings`, `text.allocator` and the state, HEAD or UTF16.
 */
typedef struct wire_json_upload {
    wire_json_state state;
    wire_limits limits;
    const char *dtype_origin;      /* as in wire_upload_options, but never NULL */
    wire_table_settings *settings; /* as in wire_upload_options */
    wire_text text;                /* the body, but for the base64 */
    wire_base64_decoder base64;
    wire_document *document;

    /* The walk through the head. */
    size_t walked; /* less than the text's size if a string is open */
    int64_t depth;
    bool after_data; /* the last token, but for a colon, was the root's "data" */
} wire_json_upload;

/* `to_come` counts the bytes from the start of this chunk to the end of the body, if known. */
bool wire_json_upload_feed(wire_json_upload *json, wire_span chunk, uint64_t to_come,
                           wire_target *target, wire_fault *fault);

bool wire_json_upload_is_quick(const wire_json_upload *json);

/* `tensor` borrows from `json`. `named` is NULL, or the dtype that it must have. */
bool wire_json_upload_finish(wire_json_upload *json, const sc_dtype *named, wire_target *target,
                             wire_tensor *tensor, wire_fault *fault);

/* Refuses a bare array that came without a dtype. Always returns false. */
bool wire_fail_bare_array(wire_fault *fault);

void wire_json_upload_release(wire_json_upload *json);

#endif
