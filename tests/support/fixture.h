/* A daemon with a raw connection and a C client, as the state of a group of tests or of one. */
#ifndef HTTP_FIXTURE_H
#define HTTP_FIXTURE_H

#include "base/checked.h"
#include "support/daemon.h"
#include "support/raw.h"

#include <scatterd/client.h>

#include <inttypes.h>

enum { MISSING = 161001, INVALID = 161002, RESOURCE = 361001 };

#define MIB (INT64_C(1) << 20)

/* A rank and a shape, as two arguments. */
#define SHAPE(...)                                                                                 \
    (int)SC_COUNT_OF(((int64_t[]){__VA_ARGS__})), (const int64_t[])                                \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

/* A pointer to one of the client's structs that start with `size`. */
#define OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

typedef struct fixture {
    test_daemon daemon;
    raw_conn *raw;
    scd_client *client;
} fixture;

/* Returns 0, as a cmocka set-up does. */
int fixture_start(void **state, const char *const *arguments);
#define FIXTURE_START(state, ...) fixture_start(state, (const char *const[]){__VA_ARGS__, NULL})

/* With two workers. */
int fixture_setup(void **state);
int fixture_teardown(void **state);

raw_conn *raw_of(void **state);
scd_client *client_of(void **state);
const char *url_of(void **state);

/* The test's environment does not reach it. `options` may be NULL. */
scd_client *client_open(const char *url, const scd_client_options *options);

#define assert_status(client, call, status)                                                        \
    assert_status_at(client, call, status, __FILE__, __LINE__)
#define assert_ok(client, call) assert_status(client, call, SCD_OK)
void assert_status_at(const scd_client *client, scd_status actual, scd_status expected,
                      const char *file, int line);

/* A stored tensor holds these values, such as "[1, 2]". */
#define EXPECT_VALUES(c, name, values)                                                             \
    (EXPECT(c, 200, "GET /v1/tensors/%s?format=values", name),                                     \
     EXPECT_JSON(c, "{'data': %s}", values))

/* Stores a vector or nested values. */
#define STORE(c, name, dtype, values)                                                              \
    (raw_ask(c, "PUT /v1/tensors/%s {'dtype': '%s', 'data': %s}", name, dtype, values),            \
     assert_in_range((c)->status, 200, 201))

int64_t memory_used(raw_conn *c);

/* Calls `run` on `count` threads, which start together, and waits for them. */
typedef void thread_fn(void *context, int thread);
void run_threads(int count, thread_fn *run, void *context);

#endif
