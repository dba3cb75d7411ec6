/* plan and run. */
#include "commands.h"
#include "draft.h"

static exit_status with_draft(session *s, void (*send)(session *s, draft *d))
{
    draft d;
    draft_begin(&d, s->arguments[0]);
    for (size_t i = 1; i < s->argument_count; i++) {
        char *word = s->arguments[i], *value = strchr(word, '=');
        if (!value || value == word)
            REFUSE("\"%s\" must be FIELD=VALUE; scatterctl ops %s lists the fields", word,
                   d.call.op);
        *value++ = '\0';
        draft_add(s, &d, word, value);
    }
    send(s, &d);
    draft_release(&d);
    return EXIT_FINE;
}

static void plan(session *s, draft *d)
{
    scd_executor *executor = NULL;
    session_require(s, scd_call_get_workspace_size(s->client, &d->call, NULL, NULL, &executor));
    print_reply(s, "executor");
    scd_executor_destroy(s->client, executor);
}

static void run(session *s, draft *d)
{
    const char *path = session_option(s, OPTION_OUTPUT);
    session_check_delivery(s, path);
    bool is_stored = draft_settle_out(s, d);
    uint64_t delivery = OPTION_BIT(OPTION_OUTPUT) | OPTION_BIT(OPTION_FORMAT);
    if (is_stored)
        options_check(&s->line, "a run that stores its result", ~delivery);

    scd_call_options options = {.size = sizeof options,
                                .if_match = session_option(s, OPTION_IF_MATCH),
                                .if_none_match = session_option(s, OPTION_IF_NONE_MATCH)};
    session_require(s, scd_call(s->client, &d->call, &options));
    if (is_stored)
        session_confirm(s, d->call.out.kind == SCD_INPLACE ? "updated" : "stored");
    else
        session_deliver(s, path, "output", &(host_tensor){d->result.layout, d->result.data, NULL});
}

exit_status command_plan(session *s)
{
    return with_draft(s, plan);
}

exit_status command_run(session *s)
{
    return with_draft(s, run);
}
