/* Looking into a raw connection's last reply. */
#include "support/raw.h"

json_t *raw_member(const raw_conn *c, const char *path)
{
    json_t *value = c->json;
    while (value && *path) {
        size_t length = strcspn(path, ".");
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_get(value, FORMAT("%.*s", (int)length, path));
        path += length + (path[length] == '.');
    }
    return value;
}

short_text raw_string(const raw_conn *c, const char *path)
{
    const char *text = json_string_value(raw_member(c, path));
    return short_format("%.511s", text ? text : "");
}

int64_t raw_integer(const raw_conn *c, const char *path)
{
    json_t *value = raw_member(c, path);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value that the test wrote */
bool json_covers(json_t *actual, json_t *expected)
{
    if (json_is_object(expected) && json_is_object(actual)) {
        for (void *at = json_object_iter(expected); at; at = json_object_iter_next(expected, at)) {
            json_t *member = json_object_get(actual, json_object_iter_key(at));
            if (!json_covers(member, json_object_iter_value(at)))
                return false;
        }
        return true;
    }
    if (json_is_array(expected) && json_is_array(actual)) {
        for (size_t i = 0; i < json_array_size(expected); i++) {
            if (!json_covers(json_array_get(actual, i), json_array_get(expected, i)))
                return false;
        }
        return json_array_size(actual) == json_array_size(expected);
    }
    if (json_is_number(expected) && json_is_number(actual) &&
        json_is_real(expected) != json_is_real(actual))
        return json_number_value(expected) == json_number_value(actual);
    return json_equal(actual, expected);
}

static void fail_showing(const raw_conn *c, const char *expected, const char *file, int line)
{
    print_error("expected %s\ngot %d: %.800s\n", expected, c->status, c->body ? c->body : "");
    _fail(file, line);
}

void raw_expect_status(const raw_conn *c, int http, const char *file, int line)
{
    if (c->status != http)
        fail_showing(c, FORMAT("%d", http), file, line);
}

void raw_expect_refusal(const raw_conn *c, int http, int code, const char *part, const char *file,
                        int line)
{
    short_text message = raw_string(c, "error");
    if (c->status != http || raw_integer(c, "code") != code || !*message.text ||
        !strstr(message.text, part))
        fail_showing(c, FORMAT("%d, code %d and \"%s\"", http, code, part), file, line);
}

void raw_expect_json(const raw_conn *c, const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = raw_quoted(format, arguments);
    va_end(arguments);

    json_t *expected = json_loads(text, JSON_ALLOW_NUL, NULL);
    REQUIRE(expected);
    bool covered = json_covers(c->json, expected);
    short_text shown = short_format("%.500s", text);
    json_decref(expected);
    free(text);
    if (!covered)
        fail_showing(c, shown.text, file, line);
}
