#include "server/http/route.h"

#include <stdio.h>
#include <string.h>

static bool path_matches(const char *pattern, const http_target *target, const char **subject)
{
    *subject = NULL;
    if (pattern[1] == '\0')
        return target->segment_count == 1 && target->segments[0][0] == '\0';
    for (size_t i = 0; i < target->segment_count; i++) {
        const char *segment = target->segments[i];
        if (*pattern++ != '/' || *segment == '\0')
            return false;
        size_t length = (size_t)(strchrnul(pattern, '/') - pattern);
        if (*pattern != '{' && (strncmp(pattern, segment, length) != 0 || segment[length]))
            return false;
        if (*pattern == '{' && !*subject)
            *subject = segment;
        pattern += length;
    }
    return *pattern == '\0';
}

static void allow(route_match *match, const char *method)
{
    size_t length = strlen(match->allow);
    snprintf(match->allow + length, sizeof match->allow - length, "%s%s%s", length ? ", " : "",
             method, strcmp(method, "GET") == 0 ? ", HEAD" : "");
}

void route_find(const http_route *routes, const char *method, const http_target *target,
                route_match *match)
{
    if (strcmp(method, "HEAD") == 0)
        method = "GET";
    match->allow[0] = '\0';
    for (match->route = routes; match->route->method; match->route++)
        if (strcmp(match->route->method, method) == 0 &&
            path_matches(match->route->pattern, target, &match->subject))
            return;

    match->route = NULL;
    for (const http_route *row = routes; row->method; row++)
        if (path_matches(row->pattern, target, &match->subject) &&
            !strstr(match->allow, row->method))
            allow(match, row->method);
    match->subject = NULL;
}
