/*
 * HTTP on a bare socket: nothing is added, repaired or sent again. A connection is for one thread,
 * keeps its last reply, and is opened when needed.
 *
 *     raw_conn *c = raw_open(daemon.url);
 *     EXPECT(c, 201, "PUT /v1/tensors/%s {'dtype': 'int32', 'data': [1, 2]}", name);
 *     EXPECT_JSON(c, "{'shape': [2]}");
 */
#ifndef SUPPORT_RAW_H
#define SUPPORT_RAW_H

#include "support/testing.h"

#include <jansson.h>

typedef struct raw_conn {
    int status; /* of the last reply; 0 if the connection ended before it did */
    char head[8192];
    char *body; /* followed by a NUL */
    size_t size;
    json_t *json; /* the body, or NULL if that is not JSON */

    char url[160];
    int fd;
    char next_headers[4096];
} raw_conn;

/* `url` is http://127.0.0.1:PORT or unix:PATH. */
raw_conn *raw_open(const char *url);
void raw_close(raw_conn *c);

/* Adds a header such as "Range: bytes=0-3" to the next request. "Host: x" replaces the default. */
__attribute__((format(printf, 2, 3))) void raw_with(raw_conn *c, const char *format, ...);

/* Sends "METHOD /path" with a body, and returns the reply's status. */
int raw_exchange(raw_conn *c, const char *line, const void *body, size_t size);

/* The same for "METHOD /path" or "METHOD /path BODY". In the body, ' stands for ". */
__attribute__((format(printf, 2, 3))) int raw_ask(raw_conn *c, const char *format, ...);

/* The steps of an exchange. A negative `size` leaves out Content-Length. */
bool raw_send_head(raw_conn *c, const char *line, int64_t size);
bool raw_send(raw_conn *c, const void *data, size_t size);
int raw_read_head(raw_conn *c);
int raw_read_body(raw_conn *c);
int raw_read(raw_conn *c);
void raw_hang_up(raw_conn *c);

/* A socket connected to `url`, or -1. Reads and writes give up after PATIENCE_SECONDS. */
int raw_dial(const char *url);
bool raw_write_all(int fd, const void *data, size_t size);

/* A header of the last reply, or "". */
short_text raw_header(const raw_conn *c, const char *name);

/* A member of the last reply by a path such as "output.shape.0": or NULL, "" and -1. */
json_t *raw_member(const raw_conn *c, const char *path);
short_text raw_string(const raw_conn *c, const char *path);
int64_t raw_integer(const raw_conn *c, const char *path);

/* cmocka checks. */

#define EXPECT(c, http, ...) (raw_ask(c, __VA_ARGS__), EXPECT_STATUS(c, http))
#define EXPECT_STATUS(c, http) raw_expect_status(c, http, __FILE__, __LINE__)

/* The reply has at least these members, at any depth. Arrays must match in full; 1 equals 1.0. */
#define EXPECT_JSON(c, ...) raw_expect_json(c, __FILE__, __LINE__, __VA_ARGS__)

/* A refusal with that status and code, whose message contains `part`. */
#define EXPECT_ERROR(c, http, code, part, ...)                                                     \
    (raw_ask(c, __VA_ARGS__), EXPECT_REFUSAL(c, http, code, part))
#define EXPECT_REFUSAL(c, http, code, part)                                                        \
    raw_expect_refusal(c, http, code, part, __FILE__, __LINE__)

#define EXPECT_HEADER(c, name, value)                                                              \
    assert_string_equal(FORMAT("%s", raw_header(c, name).text), value)

void raw_expect_status(const raw_conn *c, int http, const char *file, int line);
void raw_expect_refusal(const raw_conn *c, int http, int code, const char *part, const char *file,
                        int line);
__attribute__((format(printf, 4, 5))) void raw_expect_json(const raw_conn *c, const char *file,
                                                           int line, const char *format, ...);

/* The comparison behind EXPECT_JSON. */
bool json_covers(json_t *actual, json_t *expected);

/* Formats, and turns ' into ". The caller frees the result. */
__attribute__((format(printf, 1, 0))) char *raw_quoted(const char *format, va_list arguments);

#endif
