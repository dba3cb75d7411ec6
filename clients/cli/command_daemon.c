/* info, promote, standby and ops. */
#include "commands.h"

#include "base/checked.h"
#include "base/dtype.h"

#include <stdlib.h>

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void print_value(const json_t *value)
{
    char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    print_plain(stdout, json_is_string(value) ? json_string_value(value) : dumped ? dumped : "", 0);
    free(dumped);
}

/* An outline */

enum { KEY_WIDTH = 22 };

static void print_member(int indent, const char *key, const json_t *value)
{
    printf("%*s", indent, "");
    print_plain(stdout, key, KEY_WIDTH - indent);
    putchar(' ');
    print_value(value);
    bool is_size = strstr(key, "bytes") || strstr(key, "_size") || strstr(key, "memory");
    if (is_size && json_integer_value(value) >= 1024)
        printf(" (%s)", size_phrase((uint64_t)json_integer_value(value)).text);
    putchar('\n');
}

static void print_outline(json_t *root)
{
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        json_t *value = json_object_iter_value(at);
        if (!json_is_object(value)) {
            print_member(0, json_object_iter_key(at), value);
            continue;
        }
        print_plain(stdout, json_object_iter_key(at), 0);
        putchar('\n');
        for (void *in = json_object_iter(value); in; in = json_object_iter_next(value, in))
            print_member(2, json_object_iter_key(in), json_object_iter_value(in));
    }
}

/* Of a keyed table, whose description leaves out what goes without saying. */
static void spell_out_limits(json_t *root)
{
    json_t *keyed = json_object_get(root, "keyed");
    json_object_set(keyed, "present_rows", json_array_get(json_object_get(root, "shape"), 0));
    if (!json_object_get(keyed, "max_rows"))
        json_object_set_new(keyed, "max_rows", json_string("none"));
}

void print_reply(session *s, const char *omitted)
{
    json_t *root = session_reply_json(s);
    if (omitted)
        json_object_del(root, omitted);
    if (!session_option(s, OPTION_JSON))
        spell_out_limits(root);
    if (session_option(s, OPTION_JSON))
        print_json(root);
    else
        print_outline(root);
    json_decref(root);
}

exit_status command_info(session *s)
{
    session_require(s, s->argument_count ? scd_stat(s->client, s->arguments[0], NULL)
                                         : scd_info(s->client));
    print_reply(s, NULL);
    return EXIT_FINE;
}

/* Followers */

static exit_status show_role(session *s, scd_status status)
{
    session_require(s, status);
    if (session_option(s, OPTION_JSON) || !session_option(s, OPTION_QUIET))
        print_reply(s, NULL);
    return EXIT_FINE;
}

exit_status command_promote(session *s)
{
    return show_role(s, scd_promote(s->client));
}

exit_status command_standby(session *s)
{
    const char *name = s->argument_count ? s->arguments[0] : NULL;
    if (!name == !session_option(s, OPTION_NONE))
        REFUSE("standby takes either a follower's name or --none");
    return show_role(s, scd_set_standby(s->client, name, session_option(s, OPTION_DISCARDED)));
}

/* Operators */

static void print_port(const json_t *port)
{
    const json_t *dtypes = json_object_get(port, "dtypes");
    fputs("  ", stdout);
    print_plain(stdout, text_of(port, "name"), 14);
    if (json_array_size(dtypes) == SC_DTYPE_COUNT)
        fputs(" any dtype", stdout);
    for (size_t i = 0; json_array_size(dtypes) < SC_DTYPE_COUNT && i < json_array_size(dtypes);
         i++) {
        fputs(i ? ", " : " ", stdout);
        print_value(json_array_get(dtypes, i));
    }
    fputs(json_object_get(port, "written") ? "; stored, and updated in place" : "", stdout);
    fputs(json_object_get(port, "optional") ? "; optional" : "", stdout);
    puts(json_is_true(json_object_get(port, "scalar")) ? ", or a plain number" : "");
}

static void print_attribute(const json_t *attribute)
{
    json_t *choices = json_object_get(attribute, "choices");
    const json_t *fallback = json_object_get(attribute, "default");
    fputs("  ", stdout);
    print_plain(stdout, text_of(attribute, "name"), 14);
    putchar(' ');
    if (!choices)
        print_plain(stdout, text_of(attribute, "type"), 0);
    for (void *at = json_object_iter(choices); at; at = json_object_iter_next(choices, at)) {
        fputs(at == json_object_iter(choices) ? "" : "|", stdout);
        print_plain(stdout, json_object_iter_key(at), 0);
    }
    fputs(fallback ? " (default " : " (required", stdout);
    if (fallback)
        print_value(fallback);
    puts(")");
}

static void print_section(const char *title, const json_t *items, void (*print)(const json_t *))
{
    if (json_array_size(items) > 0)
        printf("\n%s:\n", title);
    for (size_t i = 0; i < json_array_size(items); i++)
        print(json_array_get(items, i));
}

static void print_summary(const json_t *op, int width)
{
    print_plain(stdout, text_of(op, "name"), width);
    fputs("  ", stdout);
    print_plain(stdout, text_of(op, "summary"), 0);
    putchar('\n');
}

static void print_op(const json_t *op)
{
    print_summary(op, 0);
    print_section("Inputs", json_object_get(op, "inputs"), print_port);
    print_section("Attributes", json_object_get(op, "attributes"), print_attribute);
    printf("\nOutput%s:\n",
           json_is_true(json_object_get(op, "inplace")) ? " (may be in place)" : "");
    print_port(json_object_get(op, "output"));
}

static void print_ops(const json_t *ops)
{
    int64_t width = 0;
    for (size_t i = 0; i < json_array_size(ops); i++)
        width = sc_max(width, (int64_t)strlen(text_of(json_array_get(ops, i), "name")));
    for (size_t i = 0; i < json_array_size(ops); i++)
        print_summary(json_array_get(ops, i), (int)width);
}

exit_status command_ops(session *s)
{
    const char *op = s->argument_count ? s->arguments[0] : NULL;
    const scd_reply *reply = session_require(s, scd_ops(s->client, op));
    json_t *root = session_reply_json(s);
    if (session_option(s, OPTION_JSON))
        puts(reply->text);
    else if (op)
        print_op(root);
    else
        print_ops(json_object_get(root, "ops"));
    json_decref(root);
    return EXIT_FINE;
}
