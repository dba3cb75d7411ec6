/* System-test files in the layout of msopst. A field that is a list makes several sub-cases. */
#ifndef CLI_CASES_H
#define CLI_CASES_H

#include "cli/tensors/difference.h"

typedef enum case_source {
    CASE_NO_VALUE, /* only for the output */
    CASE_UNIFORM,
    CASE_NORMAL,
    CASE_INLINE, /* an array, or one number for every element */
    CASE_FILE,
} case_source;

typedef struct case_tensor {
    const char *name; /* NULL: known by its position */
    bool has_dtype;
    bool has_shape;
    sc_layout layout;
    case_source source;
    long double low; /* the range of random values, cut to what the dtype holds */
    long double high;
    const json_t *value;
} case_tensor;

typedef struct case_attr {
    const char *name;
    sc_value value;
    int64_t items[SC_MAX_RANK]; /* of SC_VALUE_INTS, whose pointer is left NULL */
} case_attr;

/* One sub-case. It borrows from its file. */
typedef struct test_case {
    char name[160]; /* "Test_001", or "Test_001[2]" if there are several */
    size_t number;  /* of the case in its file, from 1 */
    const char *op;
    size_t input_count;
    case_tensor inputs[SC_MAX_INPUTS];
    case_tensor output;
    size_t attr_count;
    case_attr attrs[SC_MAX_ATTRS];
    threshold limit;
    bool expects_refusal;
    bool has_expect_function;
    char unsupported[96]; /* why it cannot be run, or "" */
} test_case;

typedef struct case_file {
    const char *path; /* borrowed */
    wire_text text;
    wire_document *document;
    json_t *path_lists; /* the arrays that turned out to hold paths rather than numbers */
    test_case *cases;
    size_t count;
} case_file;

/* Reads file->text. A fault names the file and the place. Release the file whatever the outcome. */
bool case_file_parse(case_file *file, wire_fault *fault);
void case_file_release(case_file *file);

/* Puts "FILE: case 2 (NAME): " before the message. Always returns false. */
bool case_fail_within(const case_file *file, const test_case *test, wire_fault *fault);

/* "input_desc[1]", or "output_desc[0]". */
wire_excerpt case_tensor_place(const test_case *test, const case_tensor *tensor);

/* Makes the elements of one of the case's tensors. The same seed gives the same ones. */
bool case_tensor_make(const case_file *file, const test_case *test, const case_tensor *tensor,
                      uint64_t seed, host_tensor *out, wire_fault *fault);

#endif
