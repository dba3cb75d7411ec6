/* Lines on standard error. Any thread may log, and never waits. A line is written whole, or
 * dropped. */
#ifndef SERVER_COMMON_LOG_H
#define SERVER_COMMON_LOG_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum log_level { LOG_ERROR, LOG_WARNING, LOG_INFO, LOG_DEBUG } log_level;

typedef struct logger {
    log_level level; /* the last one that is written */
    bool json;       /* an object a line, in place of text */
} logger;

bool log_level_parse(const char *name, log_level *level);

/* Bytes that are not printable ASCII are escaped, so a client's text cannot forge a line. */
__attribute__((format(printf, 3, 4))) void log_line(const logger *log, log_level level,
                                                    const char *format, ...);
__attribute__((format(printf, 3, 0))) void log_vline(const logger *log, log_level level,
                                                     const char *format, va_list arguments);

/* Has one of the two values, or else is left out. */
typedef struct log_field {
    const char *name;
    const char *text;    /* anyone's: quoted, escaped, and cut if it is long */
    const char *literal; /* the daemon's own, as JSON writes it */
} log_field;

/* Writes a line with up to 16 fields, whatever the logger's level. */
void log_record(const logger *log, log_level level, const char *message, const log_field *fields,
                size_t count);

/* Writes a line that already has its form, and its newline. */
void log_verbatim(const char *text, size_t size);

/* How many lines were dropped, since nobody read them or the write failed. */
uint64_t log_dropped(void);

/* Call it before exiting. It waits a second at most for the lines that are still queued. */
void log_flush(void);

#endif
