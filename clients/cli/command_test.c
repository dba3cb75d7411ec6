#include "cli/cases/expected.h"
#include "commands.h"
#include "report.h"

#include "base/layout.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

/* One sub-case while it runs. */
typedef struct trial {
    session *session;
    const test_case *test;
    result *result;
    uint64_t seed;
    exit_status trouble; /* what an error means for the whole run */
    json_t *prototype;
    const char *names[SC_MAX_INPUTS];
    host_tensor inputs[SC_MAX_INPUTS];
    char stored[SC_MAX_INPUTS][WIRE_NAME_MAX + 1]; /* "" for an input that is sent inline */
    host_tensor actual;
    host_tensor expected;
} trial;

/* Each step of a trial returns false once there is a verdict. */
__attribute__((format(printf, 3, 4))) static bool conclude(trial *t, verdict outcome,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    t->result->verdict = outcome;
    vsnprintf(t->result->detail, sizeof t->result->detail, format, arguments);
    va_end(arguments);
    return false;
}

static bool make(trial *t, const case_tensor *tensor, host_tensor *out)
{
    wire_fault fault;
    if (case_tensor_make(t->result->file, t->test, tensor, t->seed, out, &fault))
        return true;
    t->trouble = EXIT_BAD_INPUT;
    complain("%s", fault.message);
    return conclude(t, VERDICT_ERROR, "%s", fault.message);
}

static bool make_tensors(trial *t)
{
    for (size_t i = 0; i < t->test->input_count; i++)
        if (!make(t, &t->test->inputs[i], &t->inputs[i]))
            return false;
    return t->test->output.source == CASE_NO_VALUE || t->test->expects_refusal ||
           make(t, &t->test->output, &t->expected);
}

/* A missing operator, a wrong token or a lost connection is not the refusal that a case expects. */
static bool conclude_from_reply(trial *t)
{
    const scd_reply *reply = session_reply(t->session);
    if (reply->status < SCD_ERR_MISSING || reply->http == 401 || reply->http == 403) {
        t->trouble = session_explain(t->session); /* the report is the only JSON that is printed */
        return conclude(t, VERDICT_ERROR, "%s", reply->message);
    }
    bool is_refusal = reply->http == 400 || reply->http == 413;
    if (!is_refusal || !t->test->expects_refusal)
        return conclude(t, VERDICT_FAILED, "%s%s", is_refusal ? "refused: " : "", reply->message);
    if (t->test->has_expect_function)
        return conclude(t, VERDICT_UNCHECKED, "calc_expect_func_file is not run");
    return conclude(t, VERDICT_PASSED, "refused: %s", reply->message);
}

static bool describe_op(trial *t)
{
    if (scd_ops(t->session->client, t->test->op) != SCD_OK)
        return conclude_from_reply(t);
    t->prototype = json_loads(session_reply(t->session)->text, 0, NULL);
    return true;
}

/* An input without a name has that of the operator's input at its position. */
static bool name_inputs(trial *t)
{
    for (size_t i = 0; i < t->test->input_count; i++) {
        t->names[i] = t->test->inputs[i].name;
        if (t->names[i])
            continue;
        const json_t *port = json_array_get(json_object_get(t->prototype, "inputs"), i);
        t->names[i] = json_string_value(json_object_get(port, "name"));
        if (!t->names[i])
            return conclude(t, VERDICT_FAILED, "input_desc[%zu] has no name, and %s has %zu inputs",
                            i, t->test->op, i);
    }
    return true;
}

/* An input that the operator updates cannot be inline. */
static bool store_written_inputs(trial *t)
{
    for (size_t i = 0; i < t->test->input_count; i++) {
        if (!prototype_writes(t->prototype, t->names[i]))
            continue;
        if (scd_put(t->session->client, NULL, operand_of(&t->inputs[i]), NULL) != SCD_OK)
            return conclude_from_reply(t);
        snprintf(t->stored[i], sizeof t->stored[i], "%s", session_reply(t->session)->tensor->name);
    }
    return true;
}

static bool call_daemon(trial *t)
{
    const test_case *test = t->test;
    scd_input inputs[SC_MAX_INPUTS];
    scd_attr attrs[SC_MAX_ATTRS];
    for (size_t i = 0; i < test->input_count; i++)
        inputs[i] = (scd_input){t->names[i], t->stored[i][0] ? scd_stored(t->stored[i])
                                                             : operand_of(&t->inputs[i])};
    for (size_t i = 0; i < test->attr_count; i++) {
        attrs[i] = (scd_attr){test->attrs[i].name, test->attrs[i].value};
        if (attrs[i].value.kind == SC_VALUE_INTS)
            attrs[i].value.as.ints.items = test->attrs[i].items;
    }
    scd_buffer buffer = {0};
    scd_op_call call = {sizeof call, test->op,         inputs,           test->input_count,
                        attrs,       test->attr_count, scd_into(&buffer)};
    scd_call(t->session->client, &call, NULL);
    t->actual = (host_tensor){buffer.layout, buffer.data, NULL};
    if (session_reply(t->session)->status != SCD_OK)
        return conclude_from_reply(t);
    return !test->expects_refusal ||
           conclude(t, VERDICT_FAILED, "the daemon accepted a call that it should refuse");
}

static bool check_layout(trial *t, const sc_layout *wanted)
{
    return sc_layout_equal(&t->actual.layout, wanted) ||
           conclude(t, VERDICT_FAILED, "the output is %s, expected %s",
                    layout_phrase(&t->actual.layout).text, layout_phrase(wanted).text);
}

static bool check_description(trial *t)
{
    const case_tensor *described = &t->test->output;
    sc_layout wanted = described->has_shape ? described->layout : t->actual.layout;
    wanted.dtype = described->has_dtype ? described->layout.dtype : t->actual.layout.dtype;
    return check_layout(t, &wanted);
}

static bool find_expected(trial *t)
{
    if (t->test->has_expect_function)
        return conclude(t, VERDICT_UNCHECKED, "calc_expect_func_file is not run");
    if (t->test->output.source != CASE_NO_VALUE)
        return true;
    if (!expected_is_known(t->test->op))
        return conclude(t, VERDICT_UNCHECKED, "it ran, but output_desc has no value to compare");
    const char *problem = expected_compute(t->test, t->names, t->inputs, &t->expected);
    return !problem || conclude(t, VERDICT_FAILED, "the reference refuses the call: %s", problem);
}

static bool compare(trial *t)
{
    difference found = difference_of(&t->actual, &t->expected, t->test->limit);
    const char *source = t->test->output.source == CASE_NO_VALUE ? "the reference" : "its value";
    if (!found.passed)
        return conclude(t, VERDICT_FAILED, "%" PRId64 " of %" PRId64 " differ from %s; %s",
                        found.mismatches, found.elements, source,
                        mismatch_describe(&t->actual, &t->expected, found.worst[0]).text);
    if (found.mismatches > 0 || found.largest_error > 0)
        return conclude(t, VERDICT_PASSED, "near %s; the largest error is %.3g", source,
                        found.largest_error);
    return conclude(t, VERDICT_PASSED, "equals %s", source);
}

static exit_status run_case(session *s, uint64_t seed, result *row)
{
    trial t = {.session = s, .test = row->test, .result = row, .seed = seed};
    double started = seconds_now();
    if (t.test->unsupported[0])
        conclude(&t, VERDICT_UNSUPPORTED, "%s", t.test->unsupported);
    else if (make_tensors(&t) && describe_op(&t) && name_inputs(&t) && store_written_inputs(&t) &&
             call_daemon(&t) && check_description(&t) && find_expected(&t) &&
             check_layout(&t, &t.expected.layout))
        compare(&t);
    row->seconds = seconds_now() - started;

    for (size_t i = 0; i < SC_MAX_INPUTS; i++) {
        host_release(&t.inputs[i]);
        if (t.stored[i][0])
            scd_delete(s->client, t.stored[i], NULL);
    }
    host_release(&t.actual);
    host_release(&t.expected);
    json_decref(t.prototype);
    return t.trouble;
}

/* The whole run */

typedef struct suite {
    case_file *files;
    result *results;
    size_t count;
    exit_status status;
} suite;

/* A malformed file becomes one row, and the others still run. */
static void add_file(suite *all, case_file *file)
{
    wire_fault fault;
    bool is_read = file_read_text(file->path, &file->text, &fault) && case_file_parse(file, &fault);
    size_t rows = is_read ? file->count : 1;
    result *grown = reallocarray(all->results, all->count + rows, sizeof *grown);
    if (!grown)
        REFUSE("there is not enough memory for the cases");
    all->results = grown;
    for (size_t i = 0; i < rows; i++)
        grown[all->count + i] = (result){.file = file, .test = is_read ? &file->cases[i] : NULL};
    if (!is_read) {
        complain("%s", fault.message);
        all->status = EXIT_BAD_INPUT;
        grown[all->count].verdict = VERDICT_ERROR;
        snprintf(grown[all->count].detail, sizeof grown->detail, "%s", fault.message);
    }
    all->count += rows;
}

/* Stops at the first case that finds the daemon out of reach, and forgets those after it. */
static void run_all(session *s, uint64_t seed, suite *all)
{
    bool prints_table = !session_option(s, OPTION_JSON);
    table_widths widths =
        prints_table ? report_heading(all->results, all->count) : (table_widths){0};
    for (size_t i = 0; i < all->count; i++) {
        result *row = &all->results[i];
        exit_status trouble = row->test ? run_case(s, seed, row) : EXIT_FINE;
        if (prints_table && (row->verdict != VERDICT_PASSED || !session_option(s, OPTION_QUIET)))
            report_row(row, widths);
        if (trouble != EXIT_FINE)
            all->status = trouble;
        if (trouble == EXIT_REFUSED || trouble == EXIT_NO_ANSWER)
            all->count = i + 1;
    }
    (prints_table ? report_totals : report_json)(all->results, all->count);
}

static exit_status sum_up(const session *s, const suite *all)
{
    const char *junit = session_option(s, OPTION_JUNIT);
    wire_fault fault;
    if (junit && !report_junit(junit, all->results, all->count, &fault))
        REFUSE("%s", fault.message);
    tally totals = tally_of(all->results, all->count);
    bool fails = session_option(s, OPTION_STRICT) ? totals.counts[VERDICT_PASSED] < all->count
                                                  : totals.counts[VERDICT_FAILED] > 0;
    return all->status == EXIT_FINE && fails ? EXIT_MISMATCH : all->status;
}

exit_status command_test(session *s)
{
    uint64_t seed = (uint64_t)option_number(&s->line, OPTION_SEED, true);
    suite all = {.files = calloc(s->argument_count, sizeof *all.files)};
    if (!all.files)
        REFUSE("there is not enough memory for the cases");
    for (size_t i = 0; i < s->argument_count; i++) {
        all.files[i].path = s->arguments[i];
        add_file(&all, &all.files[i]);
    }
    run_all(s, seed, &all);
    exit_status status = sum_up(s, &all);

    for (size_t i = 0; i < s->argument_count; i++)
        case_file_release(&all.files[i]);
    free(all.files);
    free(all.results);
    return status;
}
