#include "cell.h"

#include "base/checked.h"
#include "base/element.h"
#include "proto/number/number.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#define DIGITS "0123456789"
#define MINUS_SIGN "\xe2\x88\x92" /* U+2212, as typesetting has it */

static size_t sign_length(const char *text)
{
    /* Signs come at random, so a branch on them would be mispredicted. */
    return strncmp(text, MINUS_SIGN, 3) == 0 ? 3 : (size_t)(*text == '-') + (*text == '+');
}

/* Rewrites the forms that JSON lacks: +1, 007, .5, 5., nan, -inf and TRUE. */
static void respell(const char *field, wire_text *out)
{
    static const char *const words[][2] = {{"nan", "NaN"},
                                           {"inf", "Infinity"},
                                           {"true", "true"},
                                           {"infinity", "Infinity"},
                                           {"false", "false"}};
    size_t sign = sign_length(field);
    const char *at = field + sign;
    if (sign && *field != '+' && strcasecmp(at, "nan") != 0)
        wire_text_add(out, "-");
    size_t whole = strspn(at, DIGITS);
    if (whole == 0 && !(*at == '.' && wire_is_digit(at[1]))) {
        for (size_t i = 0; i < SC_COUNT_OF(words); i++)
            if (strcasecmp(at, words[i][0]) == 0)
                wire_text_add(out, words[i][1]);
        return;
    }
    for (; whole > 1 && *at == '0'; whole--)
        at++;
    wire_text_append(out, whole ? at : "0", whole ? whole : 1);
    at += whole;
    bool has_bare_point = *at == '.' && !wire_is_digit(at[1]) && at[1] != '.';
    wire_text_add(out, at + has_bare_point);
}

__attribute__((cold)) static wire_number_status parse_respelled(wire_span cell, sc_dtype dtype,
                                                                void *element)
{
    wire_text json = {0};
    respell(cell.at, &json);
    wire_number_status status =
        json.failed || json.size == 0
            ? WIRE_NUMBER_MALFORMED
            : wire_number_parse_all((wire_span){json.at, json.size}, dtype, element);
    wire_text_release(&json);
    return status;
}

static inline wire_number_status parse(wire_span cell, sc_dtype dtype, void *element)
{
    return wire_number_parse_all(cell, dtype, element) == WIRE_NUMBER_OK
               ? WIRE_NUMBER_OK
               : parse_respelled(cell, dtype, element);
}

/* Whether the cell spells an integer, and the float `element` is another number. */
static bool changes_integer(wire_span cell, sc_dtype dtype, const void *element)
{
    enum { EXACT_DIGITS = 19 };
    const char *digits = cell.at + sign_length(cell.at), *end = digits;
    uint64_t value = 0;
    for (; wire_is_digit(*end); end++)
        value = value * 10 + (uint64_t)(*end - '0');
    if (*end)
        return false;
    long double stored = fabsl(sc_element_value(dtype, element));
    if (end - digits <= EXACT_DIGITS)
        return stored != (long double)value;
    char text[DBL_MAX_10_EXP + 2];
    snprintf(text, sizeof text, "%.0Lf", stored);
    return strcmp(text + strspn(text, "0"), digits + strspn(digits, "0")) != 0;
}

static bool fail(wire_span cell, cell_place place, const char *problem, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "line %zu, column %zu: \"%s\" %s", place.line,
                     place.column, wire_excerpt_of(cell.at, cell.size).text, problem);
}

bool cell_fail(wire_span cell, cell_place place, wire_fault *fault)
{
    return fail(cell, place,
                cell_is_number_with_comma(cell)
                    ? "is not a number: use a decimal point, and no comma in a number"
                    : "is not a number",
                fault);
}

bool cell_advise(const char *advice, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%.250s; %s", inner.message, advice);
}

bool cell_read(wire_span cell, cell_place place, sc_dtype dtype, bool rounds, void *element,
               wire_fault *fault)
{
    const sc_dtype_info *info = &sc_dtypes[dtype];
    wire_number_status status = parse(cell, dtype, element);
    if (status == WIRE_NUMBER_OK &&
        (info->kind != SC_KIND_FLOAT || rounds || !changes_integer(cell, dtype, element)))
        return true;
    char problem[160];
    if (status == WIRE_NUMBER_MALFORMED)
        return cell_fail(cell, place, fault);
    if (status == WIRE_NUMBER_FRACTIONAL)
        snprintf(problem, sizeof problem, "is not a whole number, as %s needs", info->name);
    else if (status == WIRE_NUMBER_OUT_OF_RANGE)
        snprintf(problem, sizeof problem, "does not fit %s, which holds %s", info->name,
                 info->range);
    else
        snprintf(problem, sizeof problem,
                 "would become %.17Lg in %s; use a dtype that holds it, or allow that with --round",
                 sc_element_value(dtype, element), info->name);
    return fail(cell, place, problem, fault);
}

bool cell_is_number(wire_span cell)
{
    double unused;
    return parse(cell, SC_FLOAT64, &unused) != WIRE_NUMBER_MALFORMED ||
           parse(cell, SC_BOOL, &unused) == WIRE_NUMBER_OK;
}

bool cell_is_count(wire_span cell, uint64_t *value)
{
    return strspn(cell.at, DIGITS) == cell.size && parse(cell, SC_UINT64, value) == WIRE_NUMBER_OK;
}

bool cell_is_number_with_comma(wire_span cell)
{
    const char *digits = cell.at + sign_length(cell.at), *comma = strchr(digits, ',');
    return comma && wire_is_digit(*digits) && wire_is_digit(comma[1]) &&
           digits[strspn(digits, DIGITS ",.eE+-")] == '\0';
}

bool cell_is_error(const char *text)
{
    if (*text != '#')
        return false;
    size_t length = 1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(text, "#N/A", 4) == 0 || (length > 2 && strspn(text + length, "!?") == 1);
}

bool cell_resembles_number(wire_span cell)
{
    static const char *const gaps[] = {"NA", "N/A", "null", "None", "-", "?"};
    const char *field = cell.at;
    for (size_t i = 0; i < SC_COUNT_OF(gaps); i++)
        if (strcasecmp(field, gaps[i]) == 0)
            return true;
    bool has_letter = false;
    for (const char *at = field; *at; at++)
        has_letter |= isalpha((unsigned char)*at) && tolower((unsigned char)*at) != 'e';
    bool starts_as_one = wire_is_digit(field[strspn(field, "+-.")]) && !strchr(field, ' ');
    return cell_is_number(cell) || starts_as_one || cell_is_error(field) ||
           (strpbrk(field, DIGITS) && !has_letter && !isalpha((unsigned char)*field));
}
