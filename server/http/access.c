#include "server/http/access.h"

#include "server/common/secret.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool access_init(http_access *access, const server_options *options, access_reach reach,
                 wire_fault *fault)
{
    *access = (http_access){
        .needs_token = options->token || options->token_file || options->access_file,
        .checks_host = reach == REACH_LOOPBACK,
        .options = options,
        .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
    };
    if (access->needs_token)
        return tokens_load(&access->tokens, options, fault);
    if (reach == REACH_NETWORK && !options->allow_anonymous)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s is beyond loopback: set a token with --token-file or SCATTERD_TOKEN, "
                         "or let anyone in with --allow-anonymous",
                         options->listen);
    return true;
}

void access_release(http_access *access)
{
    tokens_release(&access->tokens);
}

/* A pipe would now seem empty, or would keep the reader waiting for ever. */
static bool check_rereadable(const char *path, wire_fault *fault)
{
    struct stat status;
    return !path || stat(path, &status) != 0 || S_ISREG(status.st_mode) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is not a regular file", path);
}

bool access_reload(http_access *access, size_t *count, wire_fault *fault)
{
    const server_options *options = access->options;
    token_set fresh = {0};
    if (!check_rereadable(options->token_file, fault) ||
        !check_rereadable(options->access_file, fault) || !tokens_load(&fresh, options, fault))
        return false;
    *count = fresh.count;
    pthread_rwlock_wrlock(&access->lock);
    token_set old = access->tokens;
    access->tokens = fresh;
    pthread_rwlock_unlock(&access->lock);
    tokens_release(&old);
    return true;
}

bool access_check_token(http_access *access, const char *authorization, st_rights *rights,
                        wire_fault *fault)
{
    if (!access->needs_token) {
        *rights = (st_rights){0};
        return true;
    }
    if (!authorization || strncasecmp(authorization, "Bearer ", 7) != 0)
        return WIRE_FAIL(fault, WIRE_UNAUTHORIZED, NULL,
                         "this daemon needs a token: send \"Authorization: Bearer TOKEN\"");
    pthread_rwlock_rdlock(&access->lock);
    const st_rights *found = tokens_find(&access->tokens, secret_trim(authorization + 7));
    if (found)
        *rights = *found;
    pthread_rwlock_unlock(&access->lock);
    return found || WIRE_FAIL(fault, WIRE_UNAUTHORIZED, NULL, "the token is wrong");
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
           same_name(name, name_of(secret_trim(access->options->listen)));
}

static bool is_own_origin(const http_access *access, const char *origin, const char *host)
{
    const char *separator = strstr(origin, "://");
    if (!separator)
        return false;
    wire_span authority = secret_trim(separator + 3);
    return is_allowed_name(access, name_of(authority)) ||
           (host && same_name(authority, secret_trim(host)) && is_own_host(access, authority));
}

bool access_check_browser(const http_access *access, const char *host, const char *origin,
                          wire_fault *fault)
{
    if (access->needs_token)
        return true;
    if (host && access->checks_host && !is_own_host(access, secret_trim(host)))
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
