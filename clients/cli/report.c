#include "report.h"

#include "cli/tensors/output.h"
#include "failure.h"

#include "base/checked.h"
#include "base/dtype.h"

static const struct {
    const char *word;
    const char *junit;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_PASSED] = {"passed", NULL},
    [VERDICT_FAILED] = {"failed", "failure"},
    [VERDICT_UNCHECKED] = {"unchecked", "skipped"},
    [VERDICT_UNSUPPORTED] = {"unsupported", "skipped"},
    [VERDICT_ERROR] = {"error", "error"},
};

static const char *name_of(const result *row)
{
    return row->test ? row->test->name : row->file->path;
}

static const char *op_of(const result *row)
{
    return row->test ? row->test->op : "";
}

static const char *dtype_of(const result *row)
{
    const case_tensor *first = row->test ? &row->test->inputs[0] : NULL;
    return first && first->has_dtype ? sc_dtypes[first->layout.dtype].name : "";
}

tally tally_of(const result *results, size_t count)
{
    tally totals = {{0}};
    for (size_t i = 0; i < count; i++)
        totals.counts[results[i].verdict]++;
    return totals;
}

/* The table */

static void print_columns(const char *outcome, const char *name, const char *op, const char *dtype,
                          const char *detail, table_widths widths)
{
    printf("%-13s", outcome);
    print_plain(stdout, name, widths.name + 2);
    print_plain(stdout, op, widths.op + 2);
    printf("%-11s ", dtype);
    print_plain(stdout, detail, 0);
    putchar('\n');
    fflush(stdout);
}

table_widths report_heading(const result *results, size_t count)
{
    table_widths widths = {sizeof "CASE" - 1, sizeof "OP" - 1};
    for (size_t i = 0; i < count; i++) {
        widths.name = (int)sc_max(widths.name, (int64_t)strlen(name_of(&results[i])));
        widths.op = (int)sc_max(widths.op, (int64_t)strnlen(op_of(&results[i]), 64));
    }
    print_columns("RESULT", "CASE", "OP", "DTYPE", "DETAIL", widths);
    return widths;
}

void report_row(const result *row, table_widths widths)
{
    print_columns(verdicts[row->verdict].word, name_of(row), op_of(row), dtype_of(row), row->detail,
                  widths);
}

void report_totals(const result *results, size_t count)
{
    tally totals = tally_of(results, count);
    const char *separator = "\n";
    for (int i = 0; i < VERDICT_COUNT; i++) {
        if (totals.counts[i] == 0)
            continue;
        printf("%s%zu %s%s", separator, totals.counts[i], verdicts[i].word,
               i == VERDICT_ERROR && totals.counts[i] > 1 ? "s" : "");
        separator = ", ";
    }
    putchar('\n');
}

/* JSON */

static void add_member(wire_text *json, const char *before, const char *key, const char *value)
{
    wire_text_printf(json, "%s\"%s\":", before, key);
    wire_text_quote(json, value);
}

void report_json(const result *results, size_t count)
{
    tally totals = tally_of(results, count);
    wire_text json = {0};
    for (int i = 0; i < VERDICT_COUNT; i++)
        wire_text_printf(&json, "%s\"%s\":%zu", i ? "," : "{\"totals\":{", verdicts[i].word,
                         totals.counts[i]);
    wire_text_add(&json, "},\"cases\":[");
    for (const result *row = results; row < results + count; row++) {
        add_member(&json, row == results ? "{" : ",{", "file", row->file->path);
        add_member(&json, ",", "case_name", name_of(row));
        add_member(&json, ",", "op", op_of(row));
        add_member(&json, ",", "dtype", dtype_of(row));
        add_member(&json, ",", "result", verdicts[row->verdict].word);
        add_member(&json, ",", "detail", row->detail);
        wire_text_printf(&json, ",\"seconds\":%.6f}", row->seconds);
    }
    if (json.failed)
        complain("there is not enough memory for the report");
    else
        printf("%s]}\n", json.at);
    wire_text_release(&json);
}

/* JUnit */

/* XML has no way to write control characters, U+FFFE, U+FFFF or bytes that are not UTF-8. */
static void write_escaped(FILE *out, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = wire_utf8_length(text, (size_t)(end - text));
        if (length == 3 && memcmp(text, "\xef\xbf\xbe", 3) >= 0)
            fputc('?', out);
        else if (length > 0)
            fwrite(text, 1, length, out);
        else if (strchr("<>&\"", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text >= ' ' && *text < 0x7f ? *text : '?', out);
        text += length ? length : 1;
    }
}

static void write_totals(FILE *out, const result *results, size_t count)
{
    tally totals = tally_of(results, count);
    double seconds = 0;
    for (size_t i = 0; i < count; i++)
        seconds += results[i].seconds;
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" time=\"%.3f\">\n",
            count, totals.counts[VERDICT_FAILED], totals.counts[VERDICT_ERROR],
            totals.counts[VERDICT_UNCHECKED] + totals.counts[VERDICT_UNSUPPORTED], seconds);
}

static void write_case(FILE *out, const result *row)
{
    fputs("    <testcase name=\"", out);
    write_escaped(out, name_of(row));
    fputs("\" classname=\"", out);
    write_escaped(out, op_of(row));
    fprintf(out, "\" time=\"%.3f\"", row->seconds);
    if (row->verdict == VERDICT_PASSED) {
        fputs("/>\n", out);
        return;
    }
    fprintf(out, ">\n      <%s message=\"%s: ", verdicts[row->verdict].junit,
            verdicts[row->verdict].word);
    write_escaped(out, row->detail);
    fputs("\"/>\n    </testcase>\n", out);
}

bool report_junit(const char *path, const result *results, size_t count, wire_fault *fault)
{
    output file;
    if (!output_open(&file, path, fault))
        return false;
    FILE *out = file.stream;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", out);
    write_totals(out, results, count);
    for (size_t first = 0, next = 0; first < count; first = next) {
        while (next < count && results[next].file == results[first].file)
            next++;
        fputs("  <testsuite name=\"", out);
        write_escaped(out, results[first].file->path);
        fputc('"', out);
        write_totals(out, results + first, next - first);
        for (size_t i = first; i < next; i++)
            write_case(out, &results[i]);
        fputs("  </testsuite>\n", out);
    }
    fputs("</testsuites>\n", out);
    return output_close(&file, true, fault);
}
