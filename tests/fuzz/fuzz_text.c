/* Short texts: numbers against libc, shapes, names, header values, and JSON quoting. */
#include "fuzz.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/number/number.h"
#include "proto/tensor/operand.h"
#include "proto/tensor/params.h"

#include <math.h>

static void check_against_libc(const char *text, size_t length, sc_dtype dtype, const void *ours)
{
    char *token = string_of((const uint8_t *)text, length);
    if (dtype == SC_FLOAT64) {
        double theirs = strtod(token, NULL), value;
        memcpy(&value, ours, sizeof value);
        REQUIRE(value == theirs && !signbit(value) == !signbit(theirs) && isfinite(value));
    } else if (dtype == SC_FLOAT32) {
        float theirs = strtof(token, NULL), value;
        memcpy(&value, ours, sizeof value);
        REQUIRE(value == theirs && !signbit(value) == !signbit(theirs) && isfinite(value));
    } else if (dtype == SC_INT64) {
        int64_t value;
        memcpy(&value, ours, sizeof value);
        REQUIRE(strtod(token, NULL) == (double)value);
        REQUIRE(strpbrk(token, ".eE") || strtoll(token, NULL, 10) == value);
    }
    free(token);
}

static void check_number(wire_span text, const char *string, sc_dtype dtype)
{
    const char *at = text.at;
    uint64_t bits = 0;
    wire_number_status status = wire_number_parse(&at, text.at + text.size, dtype, &bits);
    if (status != WIRE_NUMBER_OK) {
        REQUIRE(at == text.at);
        if (status == WIRE_NUMBER_OUT_OF_RANGE && dtype == SC_FLOAT64)
            REQUIRE(isinf(strtod(string, NULL)));
        return;
    }
    if (wire_is_digit(at[-1]))
        check_against_libc(text.at, (size_t)(at - text.at), dtype, &bits);

    char printed[WIRE_ELEMENT_MAX];
    size_t length = wire_element_print(dtype, &bits, printed);
    uint64_t again = 0;
    at = printed;
    REQUIRE(length <= sc_dtypes[dtype].text_width);
    REQUIRE(wire_number_parse(&at, printed + length, dtype, &again) == WIRE_NUMBER_OK);
    REQUIRE(at == printed + length && again == bits);
}

static void check_parameters(const char *string)
{
    wire_fault fault;
    sc_layout layout, again;
    if (wire_layout_parse("int16", string, &layout, &fault))
        REQUIRE(wire_layout_parse("int16", wire_shape_param_of(&layout).text, &again, &fault) &&
                sc_layout_equal(&layout, &again));
    if (wire_name_check(string, NULL, &fault))
        REQUIRE(strlen(string) <= WIRE_NAME_MAX && !strpbrk(string, "/\\\"% ") && *string != '.');
    sc_dtype dtype;
    if (wire_dtype_parse(string, NULL, &dtype, &fault))
        REQUIRE(sc_dtype_valid(dtype));
    wire_span json, binary;
    if (wire_frame_split((wire_span){"0123456789", 10}, string, &json, &binary, &fault))
        REQUIRE(json.size == strtoul(string, NULL, 10) && json.size + binary.size == 10);
    wire_fail_unknown(&fault, "field", string, (const char *const[]){"dim", "reduce"}, 2);
}

static void check_quoting(const char *string)
{
    wire_text quoted = {0};
    wire_text_quote(&quoted, string);
    json_t *read_back = json_loadb(quoted.at, quoted.size, JSON_DECODE_ANY, NULL);
    json_t *original = json_string(string); /* NULL unless it is valid UTF-8 */
    REQUIRE(read_back && (!original || json_equal(original, read_back)));
    json_decref(read_back);
    json_decref(original);
    wire_text_release(&quoted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *string = string_of(data, size);
    for (sc_dtype dtype = SC_BOOL; dtype <= SC_FLOAT64; dtype++)
        check_number((wire_span){(const char *)data, size}, string, dtype);
    check_parameters(string);
    check_quoting(string);
    free(string);
    return 0;
}
