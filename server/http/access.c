#include "server/http/access.h"

#include "proto/text/unicode.h"
#include "server/common/file.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

static wire_span trimmed(const char *text)
{
    static const char space[] = " \t\r\n";
    wire_span span = {text + strspn(text, space), 0};
    for (span.size = strlen(span.at); span.size && strchr(space, span.at[span.size - 1]);)
        span.size--;
    return span;
}

static bool set_token(http_access *access, const char *text, const char *source, wire_fault *fault)
{
    wire_span token = trimmed(text);
    if (token.size == 0 || token.size > ACCESS_TOKEN_MAX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s: the token has %zu characters, but must have 1 to %d", source,
                         token.size, ACCESS_TOKEN_MAX);
    for (size_t i = 0; i < token.size; i++)
        if (token.at[i] < ' ' || token.at[i] > '~')
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "%s: the token must be one line of printable ASCII", source);
    memcpy(access->token, token.at, token.size);
    access->token_size = token.size;
    return true;
}

/* Zero bytes are ignored, so that a file may end in one, or lack the last one of its UTF-16. */
static bool read_token(http_access *access, const char *path, wire_fault *fault)
{
    wire_text file = {0};
    wire_text converted = {0};
    bool done = file_read(path, &file, fault);
    wire_span text = {file.at, file.size + file.size % 2};
    done = done && (wire_decode_text(&text, &converted, fault) || wire_fail_within(fault, path));
    if (done) {
        char *end = (char *)text.at; /* in one of our two buffers */
        for (size_t i = 0; i < text.size; i++)
            if (text.at[i] != '\0')
                *end++ = text.at[i];
        *end = '\0';
        done = set_token(access, text.at, path, fault);
    }
    wire_text_release(&converted);
    wire_text_release(&file);
    return done;
}

bool access_init(http_access *access, const server_options *options, access_reach reach,
                 wire_fault *fault)
{
    *access = (http_access){.options = options, .checks_host = reach == REACH_LOOPBACK};
    if (options->token_file)
        return read_token(access, options->token_file, fault);
    if (options->token)
        return set_token(access, options->token, "SCATTERD_TOKEN", fault);
    if (reach == REACH_NETWORK && !options->allow_anonymous)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s is beyond loopback: set a token with --token-file or SCATTERD_TOKEN, "
                         "or let anyone in with --allow-anonymous",
                         options->listen);
    return true;
}

bool access_check_token(const http_access *access, const char *authorization, wire_fault *fault)
{
    if (access->token_size == 0)
        return true;
    if (!authorization || strncasecmp(authorization, "Bearer ", 7) != 0)
        return WIRE_FAIL(fault, WIRE_UNAUTHORIZED, NULL,
                         "this daemon needs a token: send \"Authorization: Bearer TOKEN\"");
    wire_span given = trimmed(authorization + 7);
    volatile size_t difference = given.size ^ access->token_size;
    for (size_t i = 0; i < given.size; i++)
        difference |= (unsigned char)(given.at[i] ^ access->token[i % ACCESS_TOKEN_MAX]);
    return difference == 0 || WIRE_FAIL(fault, WIRE_UNAUTHORIZED, NULL, "the token is wrong");
}

static bool same_name(wire_span a, wire_span b)
{
    return a.size == b.size && strncasecmp(a.at, b.at, a.size) == 0;
}

/* "example.org" of "example.org:80". */
static wire_span name_of(wire_span authority)
{
    size_t size = authority.size;
    while (size > 0 && authority.at[size - 1] >= '0' && authority.at[size - 1] <= '9')
        size--;
    bool has_port = size > 0 && authority.at[size - 1] == ':';
    return (wire_span){authority.at, has_port ? size - 1 : authority.size};
}

static bool is_loopback_name(wire_span name)
{
    char text[INET_ADDRSTRLEN];
    unsigned char ip[4];
    if (name.size >= sizeof text)
        return false;
    memcpy(text, name.at, name.size);
    text[name.size] = '\0';
    return (inet_pton(AF_INET, text, ip) == 1 && ip[0] == 127) ||
           strcasecmp(text, "localhost") == 0 || strcmp(text, "[::1]") == 0;
}

static bool is_allowed_name(const http_access *access, wire_span name)
{
    for (const char *at = access->options->allow_hosts; at && *at; at += strspn(at, ", ")) {
        wire_span allowed = {at, strcspn(at, ", ")};
        if (name.size > 0 && same_name(allowed, name))
            return true;
        at += allowed.size;
    }
    return false;
}

/* Any other name may be an attacker's, made to resolve to this machine. */
static bool is_own_host(const http_access *access, wire_span authority)
{
    wire_span name = name_of(authority);
    return is_loopback_name(name) || is_allowed_name(access, name) ||
           same_name(name, name_of(trimmed(access->options->listen)));
}

static bool is_own_origin(const http_access *access, const char *origin, const char *host)
{
    const char *separator = strstr(origin, "://");
    if (!separator)
        return false;
    wire_span authority = trimmed(separator + 3);
    return is_allowed_name(access, name_of(authority)) ||
           (host && same_name(authority, trimmed(host)) && is_own_host(access, authority));
}

bool access_check_browser(const http_access *access, const char *host, const char *origin,
                          wire_fault *fault)
{
    if (access->token_size > 0)
        return true;
    if (host && access->checks_host && !is_own_host(access, trimmed(host)))
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "Host is \"%s\", but without a token only localhost and --allow-hosts are "
                         "served",
                         wire_shown(host).text);
    if (origin && !is_own_origin(access, origin, host))
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "Origin is \"%s\", but without a token web pages are refused",
                         wire_shown(origin).text);
    return true;
}
