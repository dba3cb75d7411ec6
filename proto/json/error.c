#include "proto/json/error.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST_BODY = 64 << 10 };

size_t wire_error_write(const wire_fault *fault, char out[WIRE_ERROR_MAX])
{
    char *at = stpcpy(out, "{\"error\":");
    at += wire_quote(at, fault->message, strlen(fault->message));
    at += snprintf(at, sizeof ",\"code\":-2147483648", ",\"code\":%d",
                   (int)wire_cause_code(fault->cause));
    if (fault->field[0]) {
        at = stpcpy(at, ",\"field\":");
        at += wire_quote(at, fault->field, strlen(fault->field));
    }
    if (fault->item)
        at += snprintf(at, sizeof ",\"call\":4294967295", ",\"call\":%u", fault->item - 1);
    return (size_t)(stpcpy(at, "}") - out);
}

bool wire_error_read(const void *body, size_t size, sc_error *error, int *call)
{
    json_t *root = size <= LARGEST_BODY ? json_loadb(body, size, 0, NULL) : NULL;
    const char *message = json_string_value(json_object_get(root, "error"));
    const char *field = json_string_value(json_object_get(root, "field"));
    json_int_t code = json_integer_value(json_object_get(root, "code"));
    bool is_error = message && code > 0 && code <= INT32_MAX;
    if (is_error) {
        error->status = (sc_status)code;
        snprintf(error->field, sizeof error->field, "%s", field ? field : "");
        snprintf(error->message, sizeof error->message, "%s", message);
    }
    const json_t *position = json_object_get(root, "call");
    if (is_error && call)
        *call = json_is_integer(position) ? (int)json_integer_value(position) : -1;
    json_decref(root);
    return is_error;
}
