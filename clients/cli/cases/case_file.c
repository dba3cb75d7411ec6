#include "case_reader.h"

#include "base/checked.h"
#include "proto/json/cursor.h"

#include <stdlib.h>

/* Attributes */

static sc_value_kind kind_of(const json_t *value)
{
    return json_is_string(value)    ? SC_VALUE_STRING
           : json_is_boolean(value) ? SC_VALUE_BOOL
           : json_is_integer(value) ? SC_VALUE_INT
           : json_is_array(value)   ? SC_VALUE_INTS
                                    : SC_VALUE_FLOAT;
}

static sc_value_kind kind_named(const char *type)
{
    static const char *const names[] = {"int", "int32",  "int64",    "float",   "bool",
                                        "str", "string", "list_int", "int_list"};
    static const sc_value_kind kinds[] = {
        SC_VALUE_INT,    SC_VALUE_INT,    SC_VALUE_INT,  SC_VALUE_FLOAT, SC_VALUE_BOOL,
        SC_VALUE_STRING, SC_VALUE_STRING, SC_VALUE_INTS, SC_VALUE_INTS,  SC_VALUE_NONE};
    return kinds[case_find_word(type, names, SC_COUNT_OF(names))];
}

static bool read_integers(case_reader *in, const json_t *value, case_attr *attr)
{
    size_t count = json_array_size(value);
    if (!json_is_array(value) || count > SC_COUNT_OF(attr->items))
        return wire_fail_value(in->document, value, "value", "a list of up to 8 integers",
                               in->fault);
    attr->value.as.ints.count = count;
    for (size_t i = 0; i < count; i++)
        if (!wire_read_integer(in->document, json_array_get(value, i), "value", &attr->items[i],
                               in->fault))
            return false;
    return true;
}

static bool read_attr(case_reader *in, const json_t *object, size_t position)
{
    static const char *const members[] = {"name", "type", "value"};
    static const char *const reserved[] = {"out", "inplace", "stream", "workspace"};
    case_attr *attr = &in->test->attrs[position];
    const json_t *type = wire_member(object, "type");
    const json_t *value = wire_member(object, "value");
    const char *type_name = NULL;
    if (!wire_check_members(object, members, SC_COUNT_OF(members), in->fault) ||
        !case_read_string(in, wire_member(object, "name"), "name", &attr->name) ||
        !case_pick(in, "type", json_is_array(type), &type) ||
        (type && !case_read_string(in, type, "type", &type_name)))
        return false;
    if (case_find_word(attr->name, reserved, SC_COUNT_OF(reserved)) < SC_COUNT_OF(reserved))
        return WIRE_FAIL(in->fault, WIRE_INVALID, "name",
                         "\"%s\" is no attribute: a test leaves stored tensors alone", attr->name);

    attr->value.kind = type ? kind_named(type_name) : kind_of(value);
    if (attr->value.kind == SC_VALUE_NONE)
        return case_unsupported(in, "attribute type", type);
    const json_t *item = attr->value.kind == SC_VALUE_INTS ? json_array_get(value, 0) : value;
    if (!case_pick(in, "value", json_is_array(item), &value))
        return false;
    return attr->value.kind == SC_VALUE_INTS
               ? read_integers(in, value, attr)
               : wire_read_attribute(in->document, value, "value", &attr->value, in->fault);
}

/* A case */

static bool read_input(case_reader *in, const json_t *object, size_t position)
{
    case_tensor *input = &in->test->inputs[position];
    return case_read_tensor(in, object, input) &&
           (input->source != CASE_NO_VALUE || in->test->unsupported[0] ||
            WIRE_FAIL(in->fault, WIRE_INVALID, "value", "an input needs value or value_range"));
}

static bool read_output(case_reader *in, const json_t *object, size_t position)
{
    (void)position;
    return case_read_tensor(in, object, &in->test->output);
}

typedef bool item_reader(case_reader *in, const json_t *object, size_t position);

static bool read_list(case_reader *in, const json_t *object, const char *key, size_t most,
                      item_reader *read, size_t *count)
{
    const json_t *list = wire_member(object, key);
    if (list && !json_is_array(list))
        return wire_fail_value(in->document, list, key, "a list", in->fault);
    if (json_array_size(list) > most)
        return WIRE_FAIL(in->fault, WIRE_INVALID, key,
                         "%s has %zu entries, but an operator has at most %zu", key,
                         json_array_size(list), most);
    for (*count = 0; *count < json_array_size(list); ++*count) {
        const json_t *item = json_array_get(list, *count);
        snprintf(in->place, sizeof in->place, "%.12s[%d]", key, (uint8_t)*count);
        if (!wire_is_object(in->document, item))
            return wire_fail_value(in->document, item, in->place, "an object", in->fault);
        if (!read(in, item, *count))
            return wire_fail_within(in->fault, in->place);
    }
    snprintf(in->place, sizeof in->place, "the case");
    return true;
}

static bool read_threshold(case_reader *in, const json_t *pair)
{
    const char *field = "error_threshold";
    double tolerance, share;
    if (!case_pick(in, field, json_is_array(json_array_get(pair, 0)), &pair))
        return false;
    if (json_array_size(pair) == 2 &&
        wire_read_real(in->document, json_array_get(pair, 0), field, &tolerance, in->fault) &&
        wire_read_real(in->document, json_array_get(pair, 1), field, &share, in->fault) &&
        threshold_make(tolerance, share, &in->test->limit))
        return true;
    return WIRE_FAIL(in->fault, WIRE_INVALID, field,
                     "error_threshold must be [tolerance, share allowed past it], the first 0 or "
                     "more and the second from 0 to 1");
}

static bool read_expect(case_reader *in, const json_t *expect)
{
    static const char *const words[] = {"success", "failed"};
    if (!case_pick(in, "expect", json_is_array(expect), &expect))
        return false;
    size_t found = json_is_string(expect) ? case_find_word(json_string_value(expect), words, 2) : 2;
    in->test->expects_refusal = found == 1;
    return found < 2 ||
           wire_fail_value(in->document, expect, "expect", "\"success\" or \"failed\"", in->fault);
}

static bool read_case(case_reader *in, const json_t *object)
{
    /* The last three steer how msopst builds and runs a model, and mean nothing here. */
    static const char *const members[] = {"case_name",     "op",
                                          "input_desc",    "output_desc",
                                          "attr",          "error_threshold",
                                          "expect",        "calc_expect_func_file",
                                          "fuzz_impl",     "st_mode",
                                          "run_torch_api", "compile_flag"};
    test_case *test = in->test;
    if (!wire_is_object(in->document, object))
        return wire_fail_value(in->document, object, "it", "an object", in->fault);
    const char *name = json_string_value(wire_member(object, "case_name"));
    size_t length = name ? strnlen(name, sizeof test->name - sizeof "[18446744073709551615]") : 0;
    memcpy(test->name, name ? name : "", length);
    if (!wire_check_members(object, members, SC_COUNT_OF(members), in->fault) ||
        !case_read_string(in, wire_member(object, "case_name"), "case_name", &name))
        return false;

    const json_t *limit = wire_member(object, "error_threshold");
    const json_t *expect = wire_member(object, "expect");
    const json_t *function = wire_member(object, "calc_expect_func_file");
    test->has_expect_function =
        json_is_string(function) ? json_string_length(function) > 0 : !!function;
    if (wire_member(object, "fuzz_impl"))
        case_unsupported(in, "fuzz_impl", wire_member(object, "fuzz_impl"));
    if (json_array_size(wire_member(object, "input_desc")) == 0)
        return WIRE_FAIL(in->fault, WIRE_INVALID, "input_desc",
                         "input_desc must be a list of the operator's inputs");
    size_t outputs;
    if (!case_read_string(in, wire_member(object, "op"), "op", &test->op) ||
        !read_list(in, object, "input_desc", SC_MAX_INPUTS, read_input, &test->input_count) ||
        !read_list(in, object, "output_desc", 1, read_output, &outputs) ||
        !read_list(in, object, "attr", SC_MAX_ATTRS, read_attr, &test->attr_count) ||
        (limit && !read_threshold(in, limit)) || (expect && !read_expect(in, expect)))
        return false;
    if (in->count > 1)
        snprintf(test->name + length, sizeof test->name - length, "[%zu]", in->position);
    return true;
}

/* The file */

bool case_fail_within(const case_file *file, const test_case *test, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, inner.field, "%s: case %zu%s%s%s: %s", file->path,
                     test->number, *test->name ? " (" : "", test->name, *test->name ? ")" : "",
                     inner.message);
}

wire_excerpt case_tensor_place(const test_case *test, const case_tensor *tensor)
{
    wire_excerpt place = {"output_desc[0]"};
    if (tensor != &test->output)
        snprintf(place.text, sizeof place.text, "input_desc[%td]", tensor - test->inputs);
    return place;
}

/* NULL if there is no memory. The array doubles whenever its length is a power of two. */
static test_case *add_case(case_file *file)
{
    if ((file->count & (file->count - 1)) == 0) {
        test_case *grown = reallocarray(file->cases, 2 * file->count + 1, sizeof *grown);
        if (!grown)
            return NULL;
        file->cases = grown;
    }
    return memset(&file->cases[file->count++], 0, sizeof(test_case));
}

static bool read_sub_cases(case_file *file, const json_t *object, size_t number, wire_fault *fault)
{
    case_reader in = {.file = file, .document = file->document, .count = 1, .fault = fault};
    for (; in.position < in.count; in.position++) {
        in.test = add_case(file);
        if (!in.test)
            return WIRE_FAIL_MEMORY(fault, "the cases");
        in.test->number = number;
        if (!read_case(&in, object))
            return case_fail_within(file, in.test, fault);
    }
    return true;
}

/* msopst's manual shows its cases with comments. Blanking them keeps lines and columns right. */
static void blank_comments(char *at, const char *end)
{
    while (at && at < end) {
        if (*at == '/' && at[1] == '/')
            memset(at, ' ', strcspn(at, "\n"));
        at = *at == '"' ? (char *)wire_string_end(at, end) : at + 1;
    }
}

bool case_file_parse(case_file *file, wire_fault *fault)
{
    blank_comments(file->text.at, file->text.at + file->text.size);
    file->document =
        wire_document_parse((wire_span){file->text.at, file->text.size}, WIRE_DOCUMENT_CASES,
                            &(wire_limits){.envelope = 1 << 30}, NULL, fault);
    if (!file->document)
        return wire_fail_within(fault, file->path);
    const json_t *root = wire_document_root(file->document);
    if (json_array_size(root) == 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s: the file must hold a list of one or more cases: [{...}]", file->path);
    file->path_lists = json_array();
    for (size_t i = 0; i < json_array_size(root); i++)
        if (!read_sub_cases(file, json_array_get(root, i), i + 1, fault))
            return false;
    return true;
}

void case_file_release(case_file *file)
{
    free(file->cases);
    json_decref(file->path_lists);
    wire_document_destroy(file->document);
    wire_text_release(&file->text);
}
