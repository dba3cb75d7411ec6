#include "server/log.h"

#include "base/checked.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { LONGEST_MESSAGE = 1024 };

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

static size_t write_prefix(char *line, size_t capacity, log_level level)
{
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(line, capacity, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    return length + (size_t)snprintf(line + length, capacity - length,
                                     ".%03ldZ %s: ", now.tv_nsec / 1000000, level_names[level]);
}

void log_vline(const logger *log, log_level level, const char *format, va_list arguments)
{
    if (level > log->level)
        return;
    char message[LONGEST_MESSAGE];
    vsnprintf(message, sizeof message, format, arguments);

    char line[64 + 4 * LONGEST_MESSAGE];
    size_t length = write_prefix(line, sizeof line, level);
    for (const unsigned char *at = (const unsigned char *)message; *at; at++) {
        if (*at >= ' ' && *at <= '~')
            line[length++] = (char)*at;
        else if (*at != '\n' || at[1])
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", *at);
    }
    line[length++] = '\n';
    fwrite(line, 1, length, stderr);
}

void log_line(const logger *log, log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vline(log, level, format, arguments);
    va_end(arguments);
}
