#include "cli/tensors/difference.h"
#include "cli/tensors/element.h"
#include "commands.h"

#include "base/dtype.h"
#include "base/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static bool parse_threshold(const char *text, threshold *limit)
{
    char *end;
    const char *first = text + (*text == '[');
    double tolerance = strtod(first, &end);
    bool ok = end > first;
    double share = 0;
    if (*end == ',') {
        const char *second = end + 1;
        share = strtod(second, &end);
        ok &= end > second;
    }
    return (ok && strcmp(end, *text == '[' ? "]" : "") == 0 &&
            threshold_make(tolerance, share, limit)) ||
           complain("--error-threshold is \"%s\", but must be TOLERANCE,SHARE such as 1e-3,0.01, "
                    "the share from 0 to 1",
                    text);
}

/* `other` is NULL, or the tensor whose dtype, and for raw bytes shape, is the default. */
static exit_status fetch(session *s, const char *word, const host_tensor *other, host_tensor *out)
{
    if (!is_inline_tensor(word) && !looks_like_path(word) && access(word, F_OK) != 0) {
        scd_buffer buffer = {0};
        exit_status status = session_check(s, scd_get(s->client, word, &buffer, NULL));
        *out = (host_tensor){buffer.layout, buffer.data, NULL};
        return status;
    }
    if (!other)
        return session_load(s, word, file_kind_of(word), NULL, out);

    session informed = *s;
    const char **values = informed.line.values;
    wire_shape_param shape = wire_shape_param_of(&other->layout);
    if (!values[OPTION_DTYPE])
        values[OPTION_DTYPE] = sc_dtypes[other->layout.dtype].name;
    if (!values[OPTION_SHAPE] && file_kind_of(word) == FILE_RAW)
        values[OPTION_SHAPE] = shape.text;
    return session_load(&informed, word, file_kind_of(word), NULL, out);
}

static void print_text(const host_tensor *pair, threshold limit, const difference *found)
{
    printf("%s: %" PRId64 " of %" PRId64 " elements (%.3g%%) ",
           found->passed ? "match" : "mismatch", found->mismatches, found->elements,
           100 * found->share);
    if (limit.is_set)
        printf("are past the tolerance of %g; %g%% may be\n", limit.tolerance, 100 * limit.share);
    else
        puts("differ");
    if (found->mismatches == 0 && found->largest_error > 0)
        printf("  the largest error is %.3g\n", found->largest_error);
    for (int i = 0; i < found->worst_count; i++)
        printf("  %s\n", mismatch_describe(&pair[0], &pair[1], found->worst[i]).text);
}

static element_text real_json(double value)
{
    return element_json(SC_FLOAT64, &value);
}

static void print_json(const host_tensor *pair, threshold limit, const difference *found)
{
    const sc_layout *layout = &pair[1].layout;
    printf("{\"match\":%s,\"elements\":%" PRId64 ",\"mismatches\":%" PRId64
           ",\"share\":%s,\"largest_error\":%s",
           found->passed ? "true" : "false", found->elements, found->mismatches,
           real_json(found->share).text, real_json(found->largest_error).text);
    if (limit.is_set)
        printf(",\"error_threshold\":[%s,%s]", real_json(limit.tolerance).text,
               real_json(limit.share).text);
    fputs(",\"worst\":[", stdout);
    for (int i = 0; i < found->worst_count; i++) {
        mismatch worst = found->worst[i];
        int64_t index[SC_MAX_RANK];
        index_of(layout, worst.position, index);
        printf("%s{\"index\":%s,\"actual\":%s,\"expected\":%s,\"error\":%s}", i ? "," : "",
               sc_shape_text_of(layout->rank, index).text,
               element_json(layout->dtype, element_at(&pair[0], worst.position)).text,
               element_json(layout->dtype, element_at(&pair[1], worst.position)).text,
               real_json(worst.error).text);
    }
    puts("]}");
}

static exit_status judge(const session *s, const host_tensor *pair, threshold limit)
{
    bool wants_json = session_option(s, OPTION_JSON);
    if (!sc_layout_equal(&pair[0].layout, &pair[1].layout)) {
        printf(wants_json ? "{\"match\":false,\"reason\":\"it is %s, expected %s\"}\n"
                          : "mismatch: it is %s, expected %s\n",
               layout_phrase(&pair[0].layout).text, layout_phrase(&pair[1].layout).text);
        return EXIT_MISMATCH;
    }
    if (session_option(s, OPTION_ASCEND))
        limit = threshold_ascend(pair[1].layout.dtype);
    difference found = difference_of(&pair[0], &pair[1], limit);
    if (wants_json)
        print_json(pair, limit, &found);
    else if (!found.passed || !session_option(s, OPTION_QUIET))
        print_text(pair, limit, &found);
    return found.passed ? EXIT_FINE : EXIT_MISMATCH;
}

exit_status command_compare(session *s)
{
    const char *given = session_option(s, OPTION_THRESHOLD);
    threshold limit = {0};
    if (given && (!options_check(&s->line, "--error-threshold", ~OPTION_BIT(OPTION_ASCEND)) ||
                  !parse_threshold(given, &limit)))
        return EXIT_BAD_INPUT;

    host_tensor pair[2] = {0};
    int first = !file_needs_dtype(s->arguments[1]);
    exit_status status = fetch(s, s->arguments[first], NULL, &pair[first]);
    if (status == EXIT_FINE)
        status = fetch(s, s->arguments[!first], &pair[first], &pair[!first]);
    if (status == EXIT_FINE)
        status = judge(s, pair, limit);
    host_release(&pair[0]);
    host_release(&pair[1]);
    return status;
}
