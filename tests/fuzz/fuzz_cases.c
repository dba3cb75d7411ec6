/*
 * A system-test file. A refusal names the file, random data keeps to its range and its seed, and
 * whatever is made can be printed, compared, and given to the reference.
 */
#include "fuzz.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "cli/cases/cases.h"
#include "cli/cases/expected.h"
#include "cli/tensors/element.h"
#include "cli/tensors/pretty.h"

enum { MOST_ELEMENTS = 64, MOST_CASES = 3 };

static long double rounded(sc_dtype dtype, long double value)
{
    char element[sizeof(double)];
    element_store(dtype, value, element);
    return sc_element_value(dtype, element);
}

static void check_range(const case_tensor *described, const host_tensor *made)
{
    sc_dtype part = sc_dtypes[made->layout.dtype].part;
    for (int64_t at = 0; at < sc_layout_bytes(&made->layout); at += sc_dtypes[part].size) {
        long double value = sc_element_value(part, (const char *)made->data + at);
        REQUIRE(value >= rounded(part, described->low) && value <= rounded(part, described->high));
    }
}

static void check_printing(const host_tensor *made)
{
    char text[1 << 14] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    REQUIRE(out && pretty_print(out, &made->layout, false, pretty_read_memory, made->data));
    fclose(out);
    int depth = 0;
    for (const char *at = text; *at; at++)
        REQUIRE((depth += (*at == '[') - (*at == ']')) >= 0);
    REQUIRE(depth == 0);
}

/* Zeros count as ones, since the reference would loop over the other axes. */
static bool is_small(const sc_layout *layout)
{
    return layout->rank == 0 ||
           (layout->shape[0] ? layout->shape[0] : 1) * layout->strides[0] <= MOST_ELEMENTS;
}

static bool make(const case_file *file, const test_case *test, const case_tensor *described,
                 host_tensor *made)
{
    wire_fault fault;
    if (described->source == CASE_NO_VALUE || described->source == CASE_FILE ||
        !is_small(&described->layout))
        return false;
    if (!case_tensor_make(file, test, described, 7, made, &fault)) {
        REQUIRE(strstr(fault.message, file->path));
        return false;
    }
    host_tensor again;
    REQUIRE(case_tensor_make(file, test, described, 7, &again, &fault));
    REQUIRE(difference_of(made, &again, (threshold){0}).mismatches == 0);
    host_release(&again);
    if (described->source != CASE_INLINE)
        check_range(described, made);
    if (is_small(&made->layout))
        check_printing(made);
    return true;
}

static void try_case(const case_file *file, const test_case *test)
{
    const char *names[SC_MAX_INPUTS];
    host_tensor inputs[SC_MAX_INPUTS] = {0};
    host_tensor output = {0};
    bool complete = true;
    for (size_t i = 0; i < test->input_count; i++) {
        names[i] = test->inputs[i].name ? test->inputs[i].name : "";
        complete &= make(file, test, &test->inputs[i], &inputs[i]);
    }
    /* A "shape" attribute may ask the reference for a result of any size. */
    for (size_t i = 0; i < test->attr_count; i++)
        complete &= test->attrs[i].value.kind != SC_VALUE_INTS;
    if (!make(file, test, &test->output, &output) && complete && expected_is_known(test->op))
        expected_compute(test, names, inputs, &output);
    for (size_t i = 0; i < test->input_count; i++)
        host_release(&inputs[i]);
    host_release(&output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    case_file file = {.path = "cases.json"};
    wire_fault fault;
    wire_text_append(&file.text, data, size);
    bool is_read = case_file_parse(&file, &fault);
    REQUIRE(is_read ? file.count > 0 : strstr(fault.message, file.path) == fault.message);
    for (size_t i = 0; is_read && i < file.count && i < MOST_CASES; i++)
        if (!file.cases[i].unsupported[0])
            try_case(&file, &file.cases[i]);
    case_file_release(&file);
    return 0;
}
