#include "cli/tensors/difference.h"
#include "cli/tensors/element.h"
#include "commands.h"
#include "source.h"

#include "base/dtype.h"
#include "base/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static threshold parse_threshold(const char *text)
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
    threshold limit;
    if (!ok || strcmp(end, *text == '[' ? "]" : "") != 0 ||
        !threshold_make(tolerance, share, &limit))
        REFUSE("--error-threshold is \"%s\", but must be TOLERANCE,SHARE such as 1e-3,0.01, "
               "the share from 0 to 1",
               text);
    return limit;
}

/* `other` is NULL, or the tensor whose dtype, and for raw bytes shape, is the default. */
static host_tensor fetch(session *s, const char *word, const host_tensor *other)
{
    if (!is_inline_tensor(word) && !looks_like_path(word) && access(word, F_OK) != 0) {
        scd_buffer buffer = {0};
        session_require(s, scd_get(s->client, word, &buffer, NULL));
        return (host_tensor){buffer.layout, buffer.data, NULL};
    }
    file_hints hints = source_hints(s);
    wire_shape_param shape;
    if (other && !hints.dtype)
        hints.dtype = sc_dtypes[other->layout.dtype].name;
    if (other && !hints.shape && file_kind_of(word) == FILE_RAW) {
        shape = wire_shape_param_of(&other->layout);
        hints.shape = shape.text;
    }
    return session_load(s, word, file_kind_of(word), hints);
}

static void print_as_text(const host_tensor *pair, threshold limit, const difference *found)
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

static wire_number real_json(double value)
{
    return wire_number_of(SC_FLOAT64, &value);
}

static void print_as_json(const host_tensor *pair, threshold limit, const difference *found)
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
               wire_number_of(layout->dtype, element_at(&pair[0], worst.position)).text,
               wire_number_of(layout->dtype, element_at(&pair[1], worst.position)).text,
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
        print_as_json(pair, limit, &found);
    else if (!found.passed || !session_option(s, OPTION_QUIET))
        print_as_text(pair, limit, &found);
    return found.passed ? EXIT_FINE : EXIT_MISMATCH;
}

exit_status command_compare(session *s)
{
    const char *given = session_option(s, OPTION_THRESHOLD);
    if (given)
        options_check(&s->line, "--error-threshold", ~OPTION_BIT(OPTION_ASCEND));
    threshold limit = given ? parse_threshold(given) : (threshold){0};

    host_tensor pair[2];
    int first = !file_needs_dtype(s->arguments[1]);
    pair[first] = fetch(s, s->arguments[first], NULL);
    pair[!first] = fetch(s, s->arguments[!first], &pair[first]);
    exit_status status = judge(s, pair, limit);
    host_release(&pair[0]);
    host_release(&pair[1]);
    return status;
}
