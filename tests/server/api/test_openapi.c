/* The OpenAPI document against the route table. tests/clients/ecosystem holds real replies to it.
 */
#include "proto/openapi.h"
#include "server/api/routes.h"

#include <ctype.h>
#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static int parse(void **state)
{
    *state = json_loadb(wire_openapi.at, wire_openapi.size, JSON_REJECT_DUPLICATES, NULL);
    return *state ? 0 : -1;
}

static int release(void **state)
{
    json_decref(*state);
    return 0;
}

static json_t *operation_of(const json_t *document, const http_route *route)
{
    char method[16] = "";
    for (size_t i = 0; route->method[i]; i++)
        method[i] = (char)tolower(route->method[i]);
    json_t *path = json_object_get(json_object_get(document, "paths"), route->pattern);
    json_t *operation = json_object_get(path, method);
    if (!operation)
        fail_msg("%s %s is not in proto/openapi.json", route->method, route->pattern);
    return operation;
}

static void each_route_is_described_and_no_other(void **state)
{
    size_t routes = 0;
    for (; api_routes[routes].method; routes++)
        operation_of(*state, &api_routes[routes]);

    size_t operations = 0;
    const char *pattern;
    json_t *path;
    json_object_foreach(json_object_get(*state, "paths"), pattern, path)
    {
        operations += json_object_size(path) - (json_object_get(path, "parameters") != NULL);
    }
    assert_int_equal(operations, routes);
}

/* The name of a parameter that is in the query, or else NULL. */
static const char *query_name(const json_t *document, const json_t *reference)
{
    const char *target = json_string_value(json_object_get(reference, "$ref"));
    const json_t *shared = json_object_get(json_object_get(document, "components"), "parameters");
    const json_t *parameter =
        target ? json_object_get(shared, strrchr(target, '/') + 1) : reference;
    assert_non_null(parameter);
    bool in_query = strcmp(json_string_value(json_object_get(parameter, "in")), "query") == 0;
    return in_query ? json_string_value(json_object_get(parameter, "name")) : NULL;
}

static void query_parameters_agree(void **state)
{
    for (const http_route *route = api_routes; route->method; route++) {
        char taken[256] = "", described[256] = "";
        for (const char *const *name = route->parameters; *name; name++)
            snprintf(taken + strlen(taken), sizeof taken - strlen(taken), " %s", *name);

        const json_t *parameters = json_object_get(operation_of(*state, route), "parameters");
        for (size_t i = 0; i < json_array_size(parameters); i++) {
            const char *name = query_name(*state, json_array_get(parameters, i));
            if (name)
                snprintf(described + strlen(described), sizeof described - strlen(described), " %s",
                         name);
        }
        if (strcmp(taken, described) != 0)
            fail_msg("%s %s takes \"%s\", but is said to take \"%s\"", route->method,
                     route->pattern, taken, described);
    }
}

static void expect_status(const json_t *operation, const http_route *route, const char *status,
                          bool expected)
{
    if ((json_object_get(json_object_get(operation, "responses"), status) != NULL) != expected)
        fail_msg("%s %s %s status %s", route->method, route->pattern,
                 expected ? "lacks" : "cannot give", status);
}

static void the_gate_is_described(void **state)
{
    for (const http_route *route = api_routes; route->method; route++) {
        const json_t *operation = operation_of(*state, route);
        bool is_probe = route->flags & ROUTE_PROBE;
        assert_int_equal(json_object_get(operation, "security") != NULL, is_probe);
        expect_status(operation, route, "401", !is_probe);
        expect_status(operation, route, "403", true);
        expect_status(operation, route, "409", true);
        bool names_something = strchr(route->pattern, '{') || route->handle == api_export ||
                               route->handle == api_batch_run || route->handle == api_log;
        expect_status(operation, route, "404", names_something);
        expect_status(operation, route, "422", strcmp(route->method, "GET") != 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_route_is_described_and_no_other),
        cmocka_unit_test(query_parameters_agree),
        cmocka_unit_test(the_gate_is_described),
    };
    return cmocka_run_group_tests(tests, parse, release);
}
