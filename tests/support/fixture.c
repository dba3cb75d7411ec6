#include "support/fixture.h"

#include <pthread.h>

int fixture_start(void **state, const char *const *arguments)
{
    fixture *f = malloc(sizeof *f);
    REQUIRE(f);
    f->daemon = daemon_start(arguments);
    f->raw = raw_open(f->daemon.url);
    f->client = client_open(f->daemon.url, NULL);
    *state = f;
    return 0;
}

int fixture_setup(void **state)
{
    return FIXTURE_START(state, "--workers", "2");
}

int fixture_teardown(void **state)
{
    fixture *f = *state;
    scd_client_destroy(f->client);
    raw_close(f->raw);
    daemon_stop(&f->daemon);
    free(f);
    return 0;
}

raw_conn *raw_of(void **state)
{
    return ((fixture *)*state)->raw;
}

scd_client *client_of(void **state)
{
    return ((fixture *)*state)->client;
}

const char *url_of(void **state)
{
    return ((fixture *)*state)->daemon.url;
}

scd_client *client_open(const char *url, const scd_client_options *options)
{
    scd_client_options own = options ? *options : (scd_client_options){.size = sizeof own};
    own.url = url;
    own.token = own.token ? own.token : "";
    own.timeout = own.timeout > 0 ? own.timeout : PATIENCE_SECONDS;
    scd_client *client;
    REQUIRE(scd_client_create(&own, &client) == SCD_OK);
    return client;
}

void assert_status_at(const scd_client *client, scd_status actual, scd_status expected,
                      const char *file, int line)
{
    const scd_reply *reply = scd_last_reply(client);
    if (actual == expected && (actual == SCD_OK || (reply->status == actual && *reply->message)))
        return;
    print_error("expected status %d\ngot %d, HTTP %d: %s\n", expected, actual, reply->http,
                reply->message);
    _fail(file, line);
}

int64_t memory_used(raw_conn *c)
{
    REQUIRE(raw_ask(c, "GET /v1") == 200 && raw_integer(c, "memory.used") >= 0);
    return raw_integer(c, "memory.used");
}

typedef struct runner {
    pthread_t thread;
    pthread_barrier_t *start;
    thread_fn *run;
    void *context;
    int number;
} runner;

static void *start_runner(void *argument)
{
    runner *self = argument;
    pthread_barrier_wait(self->start);
    self->run(self->context, self->number);
    return NULL;
}

void run_threads(int count, thread_fn *run, void *context)
{
    runner runners[32];
    pthread_barrier_t start;
    REQUIRE(count <= 32 && pthread_barrier_init(&start, NULL, (unsigned)count) == 0);
    for (int i = 0; i < count; i++) {
        runners[i] = (runner){.start = &start, .run = run, .context = context, .number = i};
        REQUIRE(pthread_create(&runners[i].thread, NULL, start_runner, &runners[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(runners[i].thread, NULL);
    pthread_barrier_destroy(&start);
}
