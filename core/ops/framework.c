#include "ops/framework.h"

#include "base/layout.h"
#include "plan/plan.h"

#include <inttypes.h>
#include <string.h>

/* Messages */

static void add_word(const sc_framework *row, const char *word, size_t length, char *out,
                     size_t size)
{
    for (size_t i = 0; i < SC_MOST_WORDS && row->words[i][0]; i++) {
        if (strlen(row->words[i][0]) == length && memcmp(row->words[i][0], word, length) == 0) {
            word = row->words[i][1];
            length = strlen(word);
            break;
        }
    }
    size_t used = strlen(out);
    snprintf(out + used, size - used, "%.*s", (int)length, word);
}

static void reword(const sc_framework *row, const char *text, char *out, size_t size)
{
    out[0] = '\0';
    for (size_t length; *text; text += length) {
        length = sc_max(1, (int64_t)strspn(text, "abcdefghijklmnopqrstuvwxyz_"));
        add_word(row, text, length, out, size);
    }
}

static sc_status in_own_words(const sc_framework *row, sc_status status, sc_error *error)
{
    if (status == SC_OK || !error)
        return status;
    sc_error said = *error;
    char *advice = strstr(said.message, "; a negative index needs bounds");
    if (advice)
        *advice = '\0';
    reword(row, said.field, error->field, sizeof error->field);
    reword(row, said.message, error->message, sizeof error->message);
    return status;
}

/* Handing over. Only sc_framework_verify can meet a call that does not translate. */

static const sc_framework *row_of(const sc_signature *signature)
{
    return (const sc_framework *)signature->op;
}

static sc_status translate(const sc_signature *signature, sc_translation *call, sc_error *error)
{
    const sc_framework *row = row_of(signature);
    *call = (sc_translation){.signature = *signature, .sources = {0, 1, 2}};
    memcpy(call->inputs, signature->inputs, row->op.input_count * sizeof *call->inputs);
    call->signature.op = row->base;
    call->signature.inputs = call->inputs;
    call->signature.attrs = call->attrs;
    call->signature.absent = 0;
    return row->translate(signature, call, error);
}

/* The prepared input takes the start of the workspace. */
static uint64_t prepared_size(const sc_translation *call)
{
    for (int i = 0; i < SC_BASE_INPUTS; i++)
        if (call->sources[i] == SC_FROM_PREPARE)
            return sc_whole_lines(sc_layout_reach(&call->inputs[i]));
    return 0;
}

sc_status sc_framework_verify(const sc_signature *signature, sc_error *error)
{
    const sc_framework *row = row_of(signature);
    sc_translation call;
    sc_status status = translate(signature, &call, error);
    if (status != SC_OK || !row->base->verify)
        return status;
    return in_own_words(row, row->base->verify(&call.signature, error), error);
}

sc_status sc_framework_infer(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    const sc_framework *row = row_of(signature);
    sc_translation call;
    translate(signature, &call, NULL);
    return in_own_words(row, row->base->infer_shape(&call.signature, output, error), error);
}

sc_status sc_framework_tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    const sc_framework *row = row_of(signature);
    sc_translation call;
    translate(signature, &call, NULL);
    sc_status status = row->base->tiling(&call.signature, tiling, error);
    tiling->workspace_size = sc_saturating_add(tiling->workspace_size, prepared_size(&call));
    return in_own_words(row, status, error);
}

sc_status sc_framework_compute(const sc_compute *given, sc_error *error)
{
    static const double zero[2];
    const sc_framework *row = row_of(given->signature);
    sc_translation call;
    translate(given->signature, &call, NULL);

    const void *inputs[SC_BASE_INPUTS] = {0};
    for (size_t i = 0; i < row->base->input_count; i++)
        inputs[i] = call.sources[i] == SC_FROM_ZERO      ? zero
                    : call.sources[i] == SC_FROM_PREPARE ? given->workspace
                                                         : given->inputs[call.sources[i]];
    sc_compute translated = *given;
    translated.signature = &call.signature;
    translated.inputs = inputs;
    translated.workspace = (char *)given->workspace + prepared_size(&call);

    sc_status status = row->prepare && !sc_resumes(given)
                           ? row->prepare(given, &translated, given->workspace, error)
                           : SC_OK;
    if (status == SC_OK)
        status = row->base->compute(&translated, error);
    return in_own_words(row, status, error);
}

/* For the translations */

sc_status sc_set_scatter_attrs(sc_value *attrs, int64_t reduce, int64_t bounds)
{
    attrs[0] = (sc_value)SC_INT(reduce);
    attrs[1] = (sc_value)SC_BOOLEAN(true);
    attrs[2] = (sc_value)SC_INT(bounds);
    return SC_OK;
}

sc_status sc_read_axis(const sc_signature *given, int64_t value, int *axis, sc_error *error)
{
    const char *name = given->op->inputs[0].name;
    int rank = given->inputs[0].rank;
    if (rank == 0)
        return SC_FAIL(error, SC_ERR_INVALID, name, "%s is 0-d, but it needs an axis", name);
    if (value < -rank || value >= rank)
        return SC_FAIL(error, SC_ERR_INVALID, "axis",
                       "axis is %" PRId64 ", but %s has rank %d, so it must be in [%d, %d]", value,
                       name, rank, -rank, rank - 1);
    *axis = (int)(value < 0 ? value + rank : value);
    return SC_OK;
}

sc_status sc_verify_batch(const sc_signature *given, int count, sc_error *error)
{
    const sc_port *ports = given->op->inputs;
    const int64_t *first = given->inputs[0].shape, *second = given->inputs[1].shape;
    if (memcmp(first, second, count * sizeof *first) == 0)
        return SC_OK;
    return SC_FAIL(error, SC_ERR_INVALID, ports[1].name,
                   "the shape of %s starts with %s, but that of %s starts with %s; they must agree",
                   ports[1].name, sc_shape_text_of(count, second).text, ports[0].name,
                   sc_shape_text_of(count, first).text);
}
