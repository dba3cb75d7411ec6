#include "server/common/log.h"

#include "base/checked.h"
#include "server/common/outlet.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_MESSAGE = 1024,
    LONGEST_FIELD = 512,
    LONGEST_LINE = 8 << 10,
    LONGEST_ESCAPE = sizeof "\\\\xff",
};

static const char *const level_names[] = {
    [LOG_ERROR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};

bool log_level_parse(const char *name, log_level *level)
{
    for (size_t i = 0; i < SC_COUNT_OF(level_names); i++) {
        if (strcasecmp(name, level_names[i]) == 0) {
            *level = (log_level)i;
            return true;
        }
    }
    return false;
}

/* Standard error */

static atomic_bool is_json; /* the form of the latest line */

static void report_loss(uint64_t dropped)
{
    log_line(&(logger){LOG_WARNING, is_json}, LOG_WARNING,
             "lines dropped, since standard error did not take them: %" PRIu64, dropped);
}

static outlet standard_error = OUTLET_INITIALIZER(standard_error, STDERR_FILENO, report_loss);

void log_verbatim(const char *text, size_t size)
{
    outlet_write(&standard_error, text, size);
}

uint64_t log_dropped(void)
{
    return standard_error.dropped;
}

void log_flush(void)
{
    outlet_flush(&standard_error);
}

/* Lines */

typedef struct line {
    bool json;
    size_t length;
    char text[LONGEST_LINE];
} line;

static void add(line *out, const char *text)
{
    size_t length = strnlen(text, sizeof out->text - out->length);
    memcpy(out->text + out->length, text, length);
    out->length += length;
}

/* Writes a byte that is not printable ASCII as \xNN, in JSON too, since it may not be UTF-8. */
static void add_escaped(line *out, const char *text, size_t most, bool quoted)
{
    size_t end = out->length + most;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (out->length >= end) {
            add(out, "...");
            return;
        }
        char piece[LONGEST_ESCAPE] = {(char)*at};
        if (*at < ' ' || *at > '~')
            snprintf(piece, sizeof piece, "%sx%02x", out->json ? "\\\\" : "\\", *at);
        else if (quoted && (*at == '"' || *at == '\\'))
            snprintf(piece, sizeof piece, "\\%c", *at);
        if (*at != '\n' || at[1])
            add(out, piece);
    }
}

static void begin(line *out, log_level level, const char *message)
{
    struct timespec now;
    struct tm utc;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    out->length = (size_t)snprintf(
        out->text, sizeof out->text,
        out->json ? "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":\"" : "%s.%03ldZ %s: ",
        seconds, now.tv_nsec / 1000000, level_names[level]);
    add_escaped(out, message, 2 * (size_t)LONGEST_MESSAGE, out->json);
    add(out, out->json ? "\"" : "");
}

static void add_field(line *out, const log_field *field)
{
    add(out, out->json ? ",\"" : " ");
    add(out, field->name);
    add(out, out->json ? "\":" : "=");
    if (field->literal) {
        add(out, field->literal);
        return;
    }
    add(out, "\"");
    add_escaped(out, field->text, LONGEST_FIELD, true);
    add(out, "\"");
}

void log_record(const logger *log, log_level level, const char *message, const log_field *fields,
                size_t count)
{
    line out;
    out.json = log->json;
    begin(&out, level, message);
    for (size_t i = 0; i < count; i++)
        if (fields[i].text || fields[i].literal)
            add_field(&out, &fields[i]);
    add(&out, out.json ? "}\n" : "\n");
    is_json = log->json;
    log_verbatim(out.text, out.length);
}

void log_vline(const logger *log, log_level level, const char *format, va_list arguments)
{
    if (level > log->level)
        return;
    char message[LONGEST_MESSAGE];
    vsnprintf(message, sizeof message, format, arguments);
    log_record(log, level, message, NULL, 0);
}

void log_line(const logger *log, log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vline(log, level, format, arguments);
    va_end(arguments);
}
