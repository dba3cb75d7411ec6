#include "proto/tensor/keyed.h"

#include "base/checked.h"
#include "base/layout.h"
#include "proto/number/number.h"
#include "proto/tensor/params.h"

#include <inttypes.h>

/* Reading */

static bool read_limits(const wire_document *document, const json_t *object, wire_keyed *keyed,
                        wire_fault *fault)
{
    static const char *const members[] = {"max_rows", "admit"};
    const json_t *max_rows = wire_member(object, "max_rows"), *admit = wire_member(object, "admit");
    *keyed = (wire_keyed){.admit = 1};
    if (!object || !wire_is_object(document, object))
        return wire_fail_value(document, object, "keyed",
                               "an object such as {} or {\"max_rows\": 1000000}", fault);
    if (!wire_check_members(object, members, SC_COUNT_OF(members), fault) ||
        (max_rows &&
         !wire_read_integer(document, max_rows, "keyed.max_rows", &keyed->max_rows, fault)) ||
        (admit && !wire_read_real(document, admit, "keyed.admit", &keyed->admit, fault)))
        return false;
    if (max_rows && keyed->max_rows < 1)
        return wire_fail_value(document, max_rows, "keyed.max_rows", "1 or more", fault);
    return (keyed->admit > 0 && keyed->admit <= 1) ||
           wire_fail_value(document, admit, "keyed.admit", "above 0, and at most 1", fault);
}

static bool read_settings(const wire_document *document, const json_t *object, sc_dtype dtype,
                          wire_table_settings *settings, wire_fault *fault)
{
    wire_tensor filler;
    *settings = (wire_table_settings){0};
    if (!read_limits(document, wire_member(object, "keyed"), &settings->keyed, fault) ||
        !wire_tensor_read_filler(document, object, &filler, fault))
        return false;
    filler.layout.dtype = dtype;
    if (filler.source != WIRE_SOURCE_RANDOM)
        return wire_tensor_decode(&filler, settings->element, fault);
    settings->random = filler.random;
    if (filler.random.first_row != 0 || filler.random.row_step != 1)
        return WIRE_FAIL(fault, WIRE_INVALID, "random",
                         "a keyed table draws each row by its id, so random cannot have first_row "
                         "or row_step");
    return wire_random_check(&filler.random, dtype, fault);
}

static bool read_layout(const wire_document *document, const json_t *body, sc_layout *layout,
                        wire_fault *fault)
{
    sc_dtype dtype = SC_BOOL;
    int rank;
    int64_t shape[SC_MAX_RANK];
    if (!wire_read_dtype(document, wire_member(body, "dtype"), "dtype", &dtype, fault) ||
        !wire_read_sizes(document, wire_member(body, "shape"), "shape", &rank, shape, fault) ||
        !wire_layout_make(dtype, rank, shape, layout, fault))
        return false;
    return (rank > 0 && shape[0] == 0) ||
           WIRE_FAIL(fault, WIRE_INVALID, "shape",
                     "shape is %s, but a keyed table starts with no rows, as in [0, 16]",
                     sc_shape_text_of(rank, shape).text);
}

bool wire_keyed_upload_read(const wire_document *document, const json_t *body, wire_tensor *tensor,
                            wire_table_settings *settings, wire_fault *fault)
{
    static const char *const members[] = {"dtype", "shape", "fill", "random", "keyed", "metadata"};
    *tensor = (wire_tensor){.metadata = wire_member(body, "metadata")};
    if (wire_member(body, "data"))
        return WIRE_FAIL(fault, WIRE_INVALID, "data",
                         "a keyed table takes fill or random, and no data: write its rows with "
                         "IndexReduce");
    return wire_check_members(body, members, SC_COUNT_OF(members), fault) &&
           read_layout(document, body, &tensor->layout, fault) &&
           read_settings(document, body, tensor->layout.dtype, settings, fault) &&
           wire_metadata_check(document, tensor->metadata, fault);
}

bool wire_settings_read(wire_span text, sc_dtype dtype, const sc_allocator *allocator,
                        wire_table_settings *settings, wire_fault *fault)
{
    static const char *const members[] = {"keyed", "fill", "random"};
    wire_document *document =
        wire_document_parse(text, WIRE_DOCUMENT_TENSOR, NULL, allocator, fault);
    const json_t *root = document ? wire_document_root(document) : NULL;
    bool is_read = root && wire_check_members(root, members, SC_COUNT_OF(members), fault) &&
                   read_settings(document, root, dtype, settings, fault);
    wire_document_destroy(document);
    return is_read;
}

/* Writing */

void wire_keyed_write(wire_keyed keyed, wire_text *out)
{
    wire_text_add(out, "{");
    if (keyed.max_rows > 0)
        wire_text_printf(out, "\"max_rows\":%" PRId64, keyed.max_rows);
    if (keyed.admit < 1)
        wire_text_printf(out, "%s\"admit\":%s", keyed.max_rows > 0 ? "," : "",
                         wire_number_of(SC_FLOAT64, &keyed.admit).text);
    wire_text_add(out, "}");
}

void wire_settings_write(const wire_table_settings *settings, sc_dtype dtype, wire_text *out)
{
    const wire_random *random = &settings->random;
    wire_text_add(out, "{\"keyed\":");
    wire_keyed_write(settings->keyed, out);
    if (random->row_step == 0)
        wire_text_printf(out, ",\"fill\":%s}", wire_number_of(dtype, settings->element).text);
    else
        wire_text_printf(out, ",\"random\":{\"%s\":[%s,%s],\"seed\":%" PRIu64 "}}",
                         random->is_normal ? "normal" : "uniform",
                         wire_number_of(SC_FLOAT64, &random->parameters[0]).text,
                         wire_number_of(SC_FLOAT64, &random->parameters[1]).text, random->seed);
}
