#include "proto/json/array.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "proto/number/number.h"

#include <inttypes.h>
#include <string.h>

typedef struct reader {
    const char *at;
    const char *end;
    const wire_nesting *nesting;
    sc_dtype dtype;
    const char *label;
    wire_fault *fault;
    char *out;
    size_t step; /* from one number in `out` to the next */
    int64_t index[SC_MAX_RANK + 1];
} reader;

typedef struct place {
    char text[32 + (SC_MAX_RANK + 1) * 21];
} place;

/* "data[1][2]" */
static place place_of(const reader *in, int depth)
{
    place result;
    size_t used = (size_t)snprintf(result.text, sizeof result.text, "%.31s", in->label);
    for (int level = 0; level < depth; level++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "[%" PRId64 "]",
                                 in->index[level]);
    return result;
}

static bool ends_item(char c)
{
    return c == ',' || c == ']' || wire_is_space(c);
}

static wire_excerpt item_at(const char *at, const char *end)
{
    size_t size = 0;
    while (at + size < end && size < sizeof(wire_excerpt) && !ends_item(at[size]))
        size++;
    if (size == 0)
        return (wire_excerpt){"missing"};
    return *at == '[' ? (wire_excerpt){"an array"} : wire_excerpt_of(at, size);
}

static bool fail_number(const reader *in, wire_number_status status)
{
    place where = place_of(in, in->nesting->depth);
    wire_excerpt item = item_at(in->at, in->end);
    const char *dtype = sc_dtypes[in->dtype].name;
    if (strcmp(item.text, "null") == 0)
        return WIRE_FAIL(in->fault, WIRE_INVALID, in->label,
                         "%s is null, but must be a number. It could stand for NaN or for an "
                         "infinity: %s",
                         where.text,
                         sc_dtypes[in->dtype].kind == SC_KIND_FLOAT
                             ? "write \"NaN\", \"Infinity\" or \"-Infinity\""
                             : "this dtype holds neither");
    if (status == WIRE_NUMBER_OUT_OF_RANGE || in->dtype == SC_BOOL)
        return WIRE_FAIL(in->fault, WIRE_INVALID, in->label, "%s is %s, but %s holds %s",
                         where.text, item.text, dtype, sc_dtypes[in->dtype].range);
    if (status == WIRE_NUMBER_FRACTIONAL)
        return WIRE_FAIL(in->fault, WIRE_INVALID, in->label,
                         "%s is %s, but %s holds only whole numbers", where.text, item.text, dtype);
    return WIRE_FAIL(in->fault, WIRE_INVALID, in->label, "%s is %s, but must be a number",
                     where.text, item.text);
}

/* Protobuf's JSON and JavaScript quote integers, since a double cannot hold them all. */
static wire_number_status parse_quoted(const reader *in, const char **cursor)
{
    const char *at = *cursor;
    if (!(SC_DTYPE_BIT(in->dtype) & SC_INTEGER_DTYPES) || at == in->end || *at++ != '"')
        return WIRE_NUMBER_MALFORMED;
    wire_number_status status = wire_number_parse(&at, in->end, in->dtype, in->out);
    if (status == WIRE_NUMBER_OK && (at == in->end || *at++ != '"'))
        return WIRE_NUMBER_MALFORMED;
    *cursor = at;
    return status;
}

static bool read_number(reader *in)
{
    const char *at = in->at = wire_skip_space(in->at, in->end);
    wire_number_status status = wire_number_parse(&at, in->end, in->dtype, in->out);
    if (status == WIRE_NUMBER_MALFORMED)
        status = parse_quoted(in, &at);
    if (status != WIRE_NUMBER_OK)
        return fail_number(in, status);
    if (at < in->end && !ends_item(*at))
        return fail_number(in, WIRE_NUMBER_MALFORMED);
    in->at = at;
    in->out += in->step;
    return true;
}

static bool take(reader *in, char wanted)
{
    in->at = wire_skip_space(in->at, in->end);
    bool found = in->at < in->end && *in->at == wanted;
    in->at += found;
    return found;
}

/* The array at `level` should have gone on, or ended, after in->index[level] items. */
static bool fail_length(reader *in, int level)
{
    int64_t wanted = in->nesting->lengths[level];
    int64_t seen = in->index[level];
    place where = place_of(in, level);
    if (take(in, ']'))
        return WIRE_FAIL(in->fault, WIRE_INVALID, in->label,
                         "%s has length %" PRId64 ", but must have length %" PRId64
                         ": arrays cannot be ragged",
                         where.text, seen, wanted);
    if (wanted == 0 || (take(in, ',') && !take(in, ']')))
        return WIRE_FAIL(in->fault, WIRE_INVALID, in->label,
                         "%s is longer, but must have length %" PRId64 ": arrays cannot be ragged",
                         where.text, wanted);
    return WIRE_FAIL(in->fault, WIRE_INVALID, in->label,
                     "%s has a comma too many or too few after item %" PRId64, where.text,
                     seen - 1);
}

static bool open_array(reader *in, int level)
{
    in->index[level] = 0;
    if (!take(in, '['))
        return WIRE_FAIL(
            in->fault, WIRE_INVALID, in->label,
            "%s is %s, but must be an array of length %" PRId64 ": arrays cannot be ragged",
            place_of(in, level).text, item_at(in->at, in->end).text, in->nesting->lengths[level]);
    in->at = wire_skip_space(in->at, in->end);
    bool ends_early = in->nesting->lengths[level] > 0 && in->at < in->end && *in->at == ']';
    return !ends_early || fail_length(in, level);
}

static bool read_arrays(reader *in)
{
    const int64_t *lengths = in->nesting->lengths;
    int innermost = in->nesting->depth - 1;
    int level = 0;
    if (!open_array(in, 0))
        return false;
    while (level >= 0) {
        bool is_done = in->index[level] == lengths[level];
        if ((is_done || in->index[level] > 0) && !take(in, is_done ? ']' : ','))
            return fail_length(in, level);
        if (is_done) {
            if (--level >= 0)
                in->index[level]++;
        } else if (level < innermost) {
            if (!open_array(in, ++level))
                return false;
        } else {
            if (!read_number(in))
                return false;
            in->index[level]++;
        }
    }
    return true;
}

bool wire_array_decode(wire_span text, const wire_nesting *nesting, sc_dtype dtype,
                       const char *label, void *out, wire_fault *fault)
{
    char discarded[sizeof(double)];
    reader in = {.at = text.at,
                 .end = text.at + text.size,
                 .nesting = nesting,
                 .dtype = dtype,
                 .label = label,
                 .fault = fault,
                 .out = out ? out : discarded,
                 .step = out ? sc_dtypes[dtype].size : 0};
    return nesting->depth == 0 ? read_number(&in) : read_arrays(&in);
}

/* Small counters let the compiler vectorise this. */
static int64_t count_commas(const char *at, const char *end)
{
    int64_t total = 0;
    while (at < end) {
        int64_t block = sc_min(end - at, 240);
        uint8_t count = 0;
        for (int64_t i = 0; i < block; i++)
            count += at[i] == ',';
        total += count;
        at += block;
    }
    return total;
}

/* From inside the first innermost array: each ']' ends a row, and each level's first is counted. */
static void measure_levels(const char *at, const char *end, wire_nesting *nesting)
{
    const char *row_end = memchr(at, ']', (size_t)(end - at));
    int level = nesting->depth - 1;
    nesting->lengths[level] = row_end == at ? 0 : 1 + count_commas(at, row_end ? row_end : end);

    int64_t depth = level;
    int first_open = level; /* the first arrays of this many levels have not yet ended */
    for (at = row_end ? row_end + 1 : end; at < end && depth > 0; at++) {
        if (*at == '[')
            depth++;
        else if (*at == ']' && --depth < first_open)
            first_open--;
        else if (*at == ',' && depth == first_open)
            nesting->lengths[first_open - 1]++;
    }
}

bool wire_array_measure(wire_span text, sc_dtype dtype, const char *label, wire_nesting *nesting,
                        wire_fault *fault)
{
    sc_dtype part = sc_dtypes[dtype].part;
    const char *at = text.at;
    const char *end = at + text.size;
    for (nesting->depth = 0; at < end && *at == '['; at = wire_skip_space(at + 1, end)) {
        if (nesting->depth == SC_MAX_RANK + (part != dtype))
            return WIRE_FAIL(fault, WIRE_INVALID, label,
                             "%s is nested too deeply: the rank must be 0 to %d", label,
                             SC_MAX_RANK);
        nesting->lengths[nesting->depth++] = 1;
    }
    if (nesting->depth > 0)
        measure_levels(at, end, nesting);

    uint64_t count = 1;
    for (int level = 0; level < nesting->depth; level++)
        count = sc_saturating_mul(count, (uint64_t)nesting->lengths[level]);
    /* If the text is too short for that many numbers, it is ragged. Decoding it tells where. */
    return count <= text.size / 2 || wire_array_decode(text, nesting, part, label, NULL, fault);
}
