#include "proto/json/scan.h"

#include "base/checked.h"
#include "proto/json/cursor.h"
#include "proto/number/number.h"

#include <string.h>

/* jansson spends up to 230 bytes on a value, so their number is limited along with the text. */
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
    OPERAND = UINT8_MAX & ~(ELEMENT | METADATA),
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
} payload_path;

static const payload_path paths[] = {
    [WIRE_DOCUMENT_PLAIN] = {0, {0}, false},
    [WIRE_DOCUMENT_TENSOR] = {1, {DATA | FILL}, false},
    [WIRE_DOCUMENT_CALL] = {2, {OPERAND, DATA | FILL | VALUE}, false},
    [WIRE_DOCUMENT_INFERENCE] = {3, {TENSORS, ELEMENT, DATA}, false},
    [WIRE_DOCUMENT_CASES] = {4, {ELEMENT, DESCRIPTIONS, ELEMENT, VALUE}, true},
};

typedef struct scanner {
    wire_span text;
    const char *at;
    const char *end;
    const payload_path *path;
    const sc_op *op;
    wire_limits limits;
    wire_text *lifted;
    wire_fault *fault;

    size_t values;
    size_t payload_bytes;
    bool expects_key;
    bool takes_bare_array; /* the value that comes next is a payload if it is an array */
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

static bool fail_here(const scanner *scan, const char *problem)
{
    return wire_fail_syntax(scan->fault, scan->text, (size_t)(scan->at - scan->text.at), problem);
}

bool wire_spells(wire_span inside, const char *word)
{
    for (; *word; word++) {
        const char *at = inside.at;
        if (inside.size >= 1 && at[0] == *word)
            wire_span_skip(&inside, 1);
        else if (inside.size >= 6 && memcmp(at, "\\u00", 4) == 0 &&
                 wire_hex_value(at[4]) == *word >> 4 && wire_hex_value(at[5]) == (*word & 15))
            wire_span_skip(&inside, 6);
        else
            return false;
    }
    return inside.size == 0;
}

static bool is_structure(char c)
{
    return (c == '[') | (c == ']') | (c == '"');
}

/* Compilers turn the test of a block into a few vector instructions. */
static const char *find_structure(const char *at, const char *end)
{
    enum { BLOCK = 32 };
    for (; end - at >= BLOCK; at += BLOCK) {
        uint8_t found = 0;
        for (int i = 0; i < BLOCK; i++)
            found |= is_structure(at[i]);
        if (found)
            break;
    }
    while (at < end && !is_structure(*at))
        at++;
    return at;
}

static bool lift(scanner *scan, const char *end, bool replaced)
{
    wire_lifted value = {{scan->at, (size_t)(end - scan->at)}, scan->values, replaced, NULL};
    wire_text_append(scan->lifted, &value, sizeof value);
    return !scan->lifted->failed || WIRE_FAIL_MEMORY(scan->fault, "the JSON envelope");
}

static bool finish_value(scanner *scan, const char *end)
{
    size_t most = scan->limits.envelope / BYTES_PER_VALUE + VALUES_ALWAYS_ALLOWED;
    scan->at = end;
    scan->takes_bare_array = false;
    return ++scan->values <= most ||
           WIRE_FAIL(
               scan->fault, WIRE_TOO_LARGE, NULL,
               "the JSON envelope (all but tensor data) has more than the limit of %zu values",
               most);
}

static bool at_payload(const scanner *scan)
{
    if (scan->depth != scan->path->depth || scan->depth == 0 || scan->expects_key)
        return false;
    for (unsigned i = 0; i < scan->depth; i++)
        if (!(scan->steps[i] & scan->path->steps[i]))
            return false;
    return true;
}

static bool take_payload(scanner *scan, const char *end)
{
    scan->payload_bytes += (size_t)(end - scan->at);
    return lift(scan, end, true) && finish_value(scan, end);
}

static bool scan_payload_array(scanner *scan)
{
    unsigned depth = scan->depth;
    const char *at = scan->at;
    while (at && (at = find_structure(at, scan->end)) < scan->end) {
        if (*at == '"') {
            at = wire_string_end(at, scan->end);
        } else if (*at++ == '[') {
            if (++depth > scan->limits.depth)
                return fail_depth(scan);
        } else if (--depth == scan->depth) {
            return take_payload(scan, at);
        }
    }
    return fail_here(scan, "the array that starts here is not closed");
}

static uint8_t step_of(wire_span key)
{
    for (size_t i = 0; i < SC_COUNT_OF(keys); i++)
        if (wire_spells(key, keys[i].word))
            return keys[i].step;
    return OTHER_KEY;
}

static bool names_input(const scanner *scan, wire_span key)
{
    const sc_op *op = scan->op;
    for (size_t i = 0; op && i < op->input_count; i++)
        if (wire_spells(key, op->inputs[i].name))
            return true;
    return false;
}

static bool scan_string(scanner *scan)
{
    const char *end = wire_string_end(scan->at, scan->end);
    if (!end)
        return fail_here(scan, "the string that starts here is not closed");
    if (!scan->expects_key)
        return at_payload(scan) && !scan->path->arrays_only ? take_payload(scan, end)
                                                            : finish_value(scan, end);
    wire_span key = {scan->at + 1, (size_t)(end - scan->at - 2)};
    scan->steps[scan->depth - 1] = step_of(key);
    scan->takes_bare_array = scan->depth == 1 && names_input(scan, key);
    scan->expects_key = false;
    scan->at = end;
    return true;
}

static bool in_object(const scanner *scan)
{
    return scan->depth > 0 && scan->steps[scan->depth - 1] != ELEMENT;
}

static bool is_word_part(char c)
{
    return !wire_is_space(c) && !is_structure(c) && c != ',' && c != ':' && c != '{' && c != '}';
}

/* A number, a literal, or invalid text, which jansson will refuse. */
static bool scan_word(scanner *scan)
{
    const char *end = scan->at;
    bool is_integer = true;
    for (; end < scan->end && is_word_part(*end); end++)
        is_integer &= wire_is_digit(*end) || *end == '-';

    const char *parsed = scan->at;
    uint64_t bits;
    wire_number_status status =
        wire_number_parse(&parsed, end, is_integer ? SC_INT64 : SC_FLOAT64, &bits);
    bool is_number = status == WIRE_NUMBER_OK && parsed == end;
    bool too_much_for_jansson =
        status == WIRE_NUMBER_OUT_OF_RANGE || (is_number && !wire_is_digit(end[-1]));
    bool is_kept = too_much_for_jansson || (is_number && (in_object(scan) || !is_integer));
    return (!is_kept || lift(scan, end, too_much_for_jansson)) && finish_value(scan, end);
}

static bool scan_opening(scanner *scan)
{
    bool is_object = *scan->at == '{';
    if (!is_object && (scan->takes_bare_array || at_payload(scan)))
        return scan_payload_array(scan);
    if (scan->depth == scan->limits.depth)
        return fail_depth(scan);
    scan->steps[scan->depth++] = is_object ? OTHER_KEY : ELEMENT;
    scan->expects_key = is_object;
    return finish_value(scan, scan->at + 1);
}

static bool scan_token(scanner *scan)
{
    char c = *scan->at;
    if (c == '"')
        return scan_string(scan);
    if (c == '{' || c == '[')
        return scan_opening(scan);
    if (is_word_part(c))
        return scan_word(scan);
    if (c == ',') {
        scan->expects_key = in_object(scan);
    } else if (c == '}' || c == ']') {
        scan->depth -= scan->depth > 0;
        scan->expects_key = false;
    }
    scan->at++;
    return true;
}

bool wire_scan(wire_span text, wire_document_kind kind, const sc_op *op, wire_limits limits,
               wire_text *lifted, wire_fault *fault)
{
    scanner scan = {.text = text,
                    .at = text.at,
                    .end = text.at + text.size,
                    .path = &paths[kind],
                    .op = op,
                    .takes_bare_array = kind == WIRE_DOCUMENT_TENSOR,
                    .limits = limits,
                    .lifted = lifted,
                    .fault = fault};
    while (scan.at < scan.end) {
        if (!scan_token(&scan))
            return false;
        if ((size_t)(scan.at - text.at) - scan.payload_bytes > limits.envelope)
            return wire_fail_envelope(fault, limits);
    }
    return true;
}
