#include "server/http/reply.h"

#include <string.h>

void reply_header(http_reply *reply, const char *name, const char *value)
{
    size_t name_size = strlen(name) + 1;
    size_t value_size = strlen(value) + 1;
    if (name_size + value_size > sizeof reply->headers - reply->headers_size)
        return;
    char *at = reply->headers + reply->headers_size;
    memcpy(at, name, name_size);
    memcpy(at + name_size, value, value_size);
    reply->headers_size += name_size + value_size;
}

void reply_number(http_reply *reply, const char *name, uint64_t number)
{
    char digits[24] = "", *at = digits + sizeof digits - 1;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    reply_header(reply, name, at);
}

bool reply_next_header(const http_reply *reply, size_t *position, const char **name,
                       const char **value)
{
    if (*position >= reply->headers_size)
        return false;
    *name = reply->headers + *position;
    *value = *name + strlen(*name) + 1;
    *position = (size_t)(*value - reply->headers) + strlen(*value) + 1;
    return true;
}

void reply_drop_body(http_reply *reply)
{
    if (reply->source.close)
        reply->source.close(reply->source.context);
    reply->source = (reply_source){0};
    reply->body = (wire_span){0};
    reply->media_type = NULL;
}
