/*
 * A JSON document whose tensor payloads go around jansson.
 *
 * A scanner lifts the payloads out and jansson parses the small remainder, the envelope. In the
 * tree a payload is an empty object, and so is a number that jansson cannot hold (NaN, 1e999, an
 * integer past 64 bits); wire_document_source gives their text. The text may be UTF-8 or UTF-16,
 * with or without a byte order mark. A parsed document may be read by several threads at once.
 */
#ifndef PROTO_DOCUMENT_H
#define PROTO_DOCUMENT_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

#include <scatter/scatter.h>

#include <jansson.h>

/* Says where the payloads are. */
typedef enum wire_document_kind {
    WIRE_DOCUMENT_PLAIN,     /* nowhere */
    WIRE_DOCUMENT_TENSOR,    /* the root is a tensor, or a bare array */
    WIRE_DOCUMENT_CALL,      /* the root's members may be tensors: a call, or {"output": ...} */
    WIRE_DOCUMENT_BATCH,     /* calls[i] is a call, with its operator's name in "op" */
    WIRE_DOCUMENT_INFERENCE, /* Open Inference: inputs[i].data and outputs[i].data */
    WIRE_DOCUMENT_CASES,     /* system tests: [i].input_desc[j].value, and output_desc likewise */
} wire_document_kind;

enum {
    WIRE_DEFAULT_ENVELOPE = 1 << 20,
    WIRE_DEFAULT_DEPTH = 32,
    WIRE_DEEPEST = 256,
};

/* Passing one is WIRE_TOO_LARGE. Zero means the default. */
typedef struct wire_limits {
    size_t envelope; /* bytes outside the payloads; it also allows a value for every 16 */
    unsigned depth;  /* levels of nesting; WIRE_DEEPEST at most */
} wire_limits;

typedef struct wire_document wire_document;

/* What a document calls. An array under the name of an operator's input is a payload. */
typedef struct wire_ops {
    const sc_op *op; /* of a WIRE_DOCUMENT_CALL; may be NULL */
    const sc_op *(*find)(const sc_runtime *runtime, const char *name); /* for a batch */
    const sc_runtime *runtime;
} wire_ops;

/*
 * `text` and `allocator` are borrowed until the document is destroyed; `limits` may be NULL. The
 * root must be an object, unless `kind` says otherwise. Costs a quick pass over the payloads,
 * which are not checked until they are decoded. NULL on failure.
 */
wire_document *wire_document_parse_for(wire_ops ops, wire_span text, wire_document_kind kind,
                                       const wire_limits *limits, const sc_allocator *allocator,
                                       wire_fault *fault);

static inline wire_document *wire_document_parse(wire_span text, wire_document_kind kind,
                                                 const wire_limits *limits,
                                                 const sc_allocator *allocator, wire_fault *fault)
{
    return wire_document_parse_for((wire_ops){0}, text, kind, limits, allocator, fault);
}

/* Accepts NULL. */
void wire_document_destroy(wire_document *document);

/* Owned by the document. */
json_t *wire_document_root(const wire_document *document);

/* The text of a payload, of a number that is an object's member, or of true or false. */
bool wire_document_source(const wire_document *document, const json_t *value, wire_span *source);

/* True for an object of the text, false for one that stands in for a payload or a number. */
bool wire_is_object(const wire_document *document, const json_t *value);

/* The text of a payload that is an array. */
bool wire_bare_array(const wire_document *document, const json_t *value, wire_span *array);

/* What `value` is, for a message: 1.5, "abc", null, an array. */
wire_excerpt wire_describe(const wire_document *document, const json_t *value);

/*
 * Readers of the envelope. Each failure names `field`, the value and the rule. R has no scalars, so
 * they take an array of one for its element, and one number for an array of sizes.
 */

/* The element of an array of one string, number or bool. Any other value, NULL too, as it is. */
const json_t *wire_unbox(const wire_document *document, const json_t *value);

/* Refuses `value`, which may be NULL: "FIELD is 1.5, but must be RULE". Always returns false. */
bool wire_fail_value(const wire_document *document, const json_t *value, const char *field,
                     const char *rule, wire_fault *fault);

bool wire_read_bool(const wire_document *document, const json_t *value, const char *field,
                    bool *boolean, wire_fault *fault);

bool wire_read_string(const wire_document *document, const json_t *value, const char *field,
                      const char **string, wire_fault *fault);

/* Takes 2.0, 1e3 and "2" too. */
bool wire_read_integer(const wire_document *document, const json_t *value, const char *field,
                       int64_t *integer, wire_fault *fault);

/* Takes a uint64 too, as the int64 that has its bits. */
bool wire_read_id(const wire_document *document, const json_t *value, const char *field,
                  int64_t *id, wire_fault *fault);

/* Takes NaN and Infinity too, bare or quoted. */
bool wire_read_real(const wire_document *document, const json_t *value, const char *field,
                    double *real, wire_fault *fault);

/* An attribute of the kind that `out` already has: an integer, a real, a bool or a string. */
bool wire_read_attribute(const wire_document *document, const json_t *value, const char *field,
                         sc_value *out, wire_fault *fault);

/* An array of up to SC_MAX_RANK integers, none of them negative: a shape or strides. */
bool wire_read_sizes(const wire_document *document, const json_t *value, const char *field,
                     int *count, int64_t sizes[SC_MAX_RANK], wire_fault *fault);

/* The member `key`, or NULL if it is absent or null. */
json_t *wire_member(const json_t *object, const char *key);

/* Refuses a member of `object` that is not among `known`, as wire_fail_unknown does. */
bool wire_check_members(const json_t *object, const char *const *known, size_t count,
                        wire_fault *fault);

#endif
