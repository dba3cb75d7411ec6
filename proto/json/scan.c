#include "proto/json/scan.h"

#include "base/checked.h"
#include "proto/json/cursor.h"
#include "proto/number/number.h"

#include <string.h>

/* jansson spends much memory on a value, so their number is limited along with the text. */
enum { BYTES_PER_VALUE = 16, VALUES_ALWAYS_ALLOWED = 1024 };

/* The kinds of step in the path from the root to a value. */
enum {
    ELEMENT = 1 << 0,
    OTHER_KEY = 1 << 1,
    DATA = 1 << 2,
    FILL = 1 << 3,
    VALUE = 1 << 4,
    TENSORS = 1 << 5,
    DESCRIPTIONS = 1 << 6,
    METADATA = 1 << 7,
    ANY_KEY = UINT8_MAX & ~ELEMENT,
    OPERAND = ANY_KEY & ~METADATA,
};

static const struct {
    const char *word;
    uint8_t step;
} keys[] = {
    {"data", DATA},
    {"fill", FILL},
    {"value", VALUE},
    {"inputs", TENSORS},
    {"outputs", TENSORS},
    {"input_desc", DESCRIPTIONS},
    {"output_desc", DESCRIPTIONS},
    {"metadata", METADATA},
};

typedef struct payload_path {
    unsigned depth;
    uint8_t steps[4];
    bool arrays_only;
    unsigned call_depth; /* of the members of a call; 0 if there is none */
} payload_path;

static const payload_path paths[] = {
    [WIRE_DOCUMENT_PLAIN] = {0, {0}, false, 0},
    [WIRE_DOCUMENT_TENSOR] = {1, {DATA | FILL}, false, 0},
    [WIRE_DOCUMENT_CALL] = {2, {OPERAND, DATA | FILL | VALUE}, false, 1},
    [WIRE_DOCUMENT_BATCH] = {4, {ANY_KEY, ELEMENT, OPERAND, DATA | FILL | VALUE}, false, 3},
    [WIRE_DOCUMENT_INFERENCE] = {3, {TENSORS, ELEMENT, DATA}, false, 0},
    [WIRE_DOCUMENT_CASES] = {4, {ELEMENT, DESCRIPTIONS, ELEMENT, VALUE}, true, 0},
};

typedef struct scanner {
    wire_span text;
    wire_span rest;
    const payload_path *path;
    wire_ops ops;
    wire_limits limits;
    wire_text *lifted;
    wire_fault *fault;

    size_t values;
    size_t payload_bytes;
    bool takes_bare_array; /* the value that comes next is a payload if it is an array */
    wire_span unnamed;     /* in a batch: the open call's text, until `ops.op` has been found */
    unsigned depth;
    uint8_t steps[WIRE_DEEPEST];
} scanner;

wire_limits wire_limits_in_force(const wire_limits *limits)
{
    wire_limits result = {WIRE_DEFAULT_ENVELOPE, WIRE_DEFAULT_DEPTH};
    if (limits && limits->envelope)
        result.envelope = limits->envelope;
    if (limits && limits->depth)
        result.depth = (unsigned)sc_min(limits->depth, WIRE_DEEPEST);
    return result;
}

bool wire_fail_syntax(wire_fault *fault, wire_span text, size_t offset, const char *problem)
{
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < offset && i < text.size; i++) {
        line += text.at[i] == '\n';
        column = text.at[i] == '\n' ? 1 : column + ((text.at[i] & 0xc0) != 0x80);
    }
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "invalid JSON at line %zu, column %zu: %s", line,
                     column, problem);
}

bool wire_fail_envelope(wire_fault *fault, wire_limits limits)
{
    return WIRE_FAIL(
        fault, WIRE_TOO_LARGE, NULL,
        "the JSON envelope (all but tensor data) is larger than the limit of %zu bytes",
        limits.envelope);
}

static bool fail_depth(const scanner *scan)
{
    return WIRE_FAIL(scan->fault, WIRE_TOO_LARGE, NULL,
                     "the JSON is nested deeper than the limit of %u levels", scan->limits.depth);
}

static bool fail_at(const scanner *scan, const char *at, const char *problem)
{
    return wire_fail_syntax(scan->fault, scan->text, (size_t)(at - scan->text.at), problem);
}

static bool lift(scanner *scan, wire_span source, bool replaced)
{
    wire_lifted value = {source, scan->values, replaced, NULL};
    wire_text_append(scan->lifted, &value, sizeof value);
    return !scan->lifted->failed || WIRE_FAIL_MEMORY(scan->fault, "the JSON envelope");
}

static bool count_value(scanner *scan)
{
    size_t most = scan->limits.envelope / BYTES_PER_VALUE + VALUES_ALWAYS_ALLOWED;
    scan->takes_bare_array = false;
    return ++scan->values <= most ||
           WIRE_FAIL(
               scan->fault, WIRE_TOO_LARGE, NULL,
               "the JSON envelope (all but tensor data) has more than the limit of %zu values",
               most);
}

static bool at_payload(const scanner *scan)
{
    if (scan->depth != scan->path->depth || scan->depth == 0)
        return false;
    for (unsigned i = 0; i < scan->depth; i++)
        if (!(scan->steps[i] & scan->path->steps[i]))
            return false;
    return true;
}

static bool take_payload(scanner *scan, wire_span payload)
{
    scan->payload_bytes += payload.size;
    return lift(scan, payload, true) && count_value(scan);
}

static bool scan_payload_array(scanner *scan)
{
    size_t deepest;
    wire_span array = wire_take_value(&scan->rest, &deepest);
    if (scan->depth + deepest > scan->limits.depth)
        return fail_depth(scan);
    return array.size > 0 ? take_payload(scan, array)
                          : fail_at(scan, array.at, "the array that starts here is not closed");
}

static uint8_t step_of(wire_span key)
{
    for (size_t i = 0; i < SC_COUNT_OF(keys); i++)
        if (wire_spells(key, keys[i].word))
            return keys[i].step;
    return OTHER_KEY;
}

/* The inside of the string under "op", which R sends in an array. `members` follows a brace. */
static wire_span find_op_name(wire_span members)
{
    wire_span key, name = {0};
    while (wire_take_string(&members, &key) && wire_take(&members, ':')) {
        if (wire_spells(key, "op")) {
            wire_take(&members, '[');
            wire_take_string(&members, &name);
            break;
        }
        if (wire_take_value(&members, &(size_t){0}).size == 0 || !wire_take(&members, ','))
            break;
    }
    return name;
}

static const sc_op *find_op(scanner *scan)
{
    if (!scan->unnamed.at)
        return scan->ops.op;
    wire_span escaped = find_op_name(scan->unnamed);
    char name[512];
    bool is_read = escaped.size > 0 && escaped.size < sizeof name && wire_unescape(escaped, name);
    scan->unnamed = (wire_span){0};
    return scan->ops.op = is_read ? scan->ops.find(scan->ops.runtime, name) : NULL;
}

/* For a member of a call. */
static bool is_bare_operand(scanner *scan, wire_span key)
{
    wire_span value = scan->rest;
    const sc_op *op = wire_take(&value, '[') ? find_op(scan) : NULL;
    for (size_t i = 0; op && i < op->input_count; i++)
        if (wire_spells(key, op->inputs[i].name))
            return true;
    return false;
}

static bool in_object(const scanner *scan)
{
    return scan->depth > 0 && scan->steps[scan->depth - 1] != ELEMENT;
}

static bool scan_string(scanner *scan, wire_span string)
{
    if (string.size == 0 && !at_payload(scan) && scan->rest.size > scan->limits.envelope)
        return wire_fail_envelope(scan->fault, scan->limits);
    if (string.size == 0)
        return fail_at(scan, string.at, "the string that starts here is not closed");
    if (!in_object(scan) || !wire_take(&scan->rest, ':'))
        return at_payload(scan) && !scan->path->arrays_only ? take_payload(scan, string)
                                                            : count_value(scan);
    scan->steps[scan->depth - 1] = step_of(wire_inside(string));
    scan->takes_bare_array =
        scan->depth == scan->path->call_depth && is_bare_operand(scan, wire_inside(string));
    return true;
}

/* A number, a literal, or invalid text, which jansson will refuse. */
static bool scan_word(scanner *scan, wire_span word)
{
    const char *end = word.at + word.size;
    bool is_integer = true;
    for (const char *at = word.at; at < end; at++)
        is_integer &= wire_is_digit(*at) || *at == '-';

    uint64_t bits;
    wire_number_status status =
        wire_number_parse_all(word, is_integer ? SC_INT64 : SC_FLOAT64, &bits);
    bool is_number = status == WIRE_NUMBER_OK;
    bool too_much_for_jansson =
        status == WIRE_NUMBER_OUT_OF_RANGE || (is_number && !wire_is_digit(end[-1]));
    bool is_kept = too_much_for_jansson || (is_number && (in_object(scan) || !is_integer));
    return (!is_kept || lift(scan, word, too_much_for_jansson)) && count_value(scan);
}

static bool descend(scanner *scan, uint8_t step)
{
    if (scan->depth == scan->limits.depth)
        return fail_depth(scan);
    scan->steps[scan->depth++] = step;
    if (scan->depth > 1 && scan->depth == scan->path->call_depth)
        scan->unnamed = scan->rest;
    return count_value(scan);
}

static bool scan_token(scanner *scan)
{
    char first = *scan->rest.at;
    if (first == '[' && (scan->takes_bare_array || at_payload(scan)))
        return scan_payload_array(scan);
    wire_span token = wire_take_token(&scan->rest);
    switch (first) {
    case '"':
        return scan_string(scan, token);
    case '{':
    case '[':
        return descend(scan, first == '{' ? OTHER_KEY : ELEMENT);
    case '}':
    case ']':
        scan->depth -= scan->depth > 0;
        return true;
    case ',':
        if (in_object(scan))
            scan->steps[scan->depth - 1] = OTHER_KEY;
        return true;
    default:
        return first == ':' || scan_word(scan, token);
    }
}

bool wire_scan(wire_span text, wire_document_kind kind, wire_ops ops, wire_limits limits,
               wire_text *lifted, size_t *values, wire_fault *fault)
{
    scanner scan = {.text = text,
                    .rest = text,
                    .path = &paths[kind],
                    .ops = ops,
                    .takes_bare_array = kind == WIRE_DOCUMENT_TENSOR,
                    .limits = limits,
                    .lifted = lifted,
                    .fault = fault};
    while (scan.rest.size > 0) {
        wire_take_space(&scan.rest);
        if (scan.rest.size > 0 && !scan_token(&scan))
            return false;
        if (text.size - scan.rest.size - scan.payload_bytes > limits.envelope)
            return wire_fail_envelope(fault, limits);
    }
    *values = scan.values;
    return true;
}
