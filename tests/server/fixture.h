/* A state driven by JSON text, in which ' stands for ". */
#ifndef TESTS_SERVER_FIXTURE_H
#define TESTS_SERVER_FIXTURE_H

#include "server/commands/batch.h"
#include "server/commands/calls.h"
#include "server/commands/executor.h"
#include "server/commands/listing.h"
#include "server/commands/state.h"
#include "server/commands/streams.h"
#include "server/commands/tensors.h"
#include "support/testing.h"

#define MIB (UINT64_C(1) << 20)
#define ALWAYS ((st_condition){0})

extern const st_caller anyone;

/*
 * Limits that are 0 are generous. Two workers. It has one more operator, Hold, which copies `x`
 * once the gate at the address `gate` is open.
 */
st_state *state_with(st_limits limits);

/* Deletes all tensors, checks that all memory has then come back, and destroys the state. */
void state_finish(st_state *state);

typedef struct gate {
    atomic_int entered;
    atomic_bool open;
} gate;

#define ADDRESS(pointer) ((long long)(uintptr_t)(pointer))

/* An operation under way, with all that it borrows. */
typedef struct pending {
    char *text;
    wire_document *document;
    st_call call;
    st_launch launch;
    st_put put;
    st_result result;
} pending;

#define PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

/* These start an operation. `op` is an operator's name, and the JSON is as in the HTTP API. */
PRINTF(3) pending *call(st_state *state, const char *op, const char *format, ...);
PRINTF(3) pending *plan(st_state *state, const char *op, const char *format, ...);
PRINTF(3) pending *execute(st_state *state, const char *id, const char *format, ...);
/* Only reads a call, for an item of a batch. `outcome` frees it. */
PRINTF(3) pending *draft(st_state *state, const char *op, const char *format, ...);
pending *put_if(st_state *state, const char *name, st_condition condition, double ttl,
                const char *json);
pending *put_as(st_state *state, const st_caller *caller, const char *name, st_condition condition,
                double ttl, const char *json);
pending *get(st_state *state, const char *name);
pending *erase(st_state *state, const char *name);
pending *synchronize(st_state *state, const char *id);

/* These wait for it and free it. What `outcome` returns has neither a reader nor metadata. */
st_result outcome(pending *operation);
st_reader *reader_of(pending *operation);

/* The first values of its tensor, as "[1,2]"; or its fault's message. */
short_text values_of(pending *operation);

PRINTF(3) st_result put(st_state *state, const char *name, const char *format, ...);
st_result patch(st_state *state, const char *name, uint64_t offset, const void *bytes, size_t size);

/* Unlike a request, it does not renew the tensor. */
bool exists(st_state *state, const char *name);

/* NULL if there is none. It is not held, so no command may be running. */
const st_tensor *stored(st_state *state, const char *name);

st_id new_stream(st_state *state);

/* cmocka checks. */
#define assert_done(operation)                                                                     \
    assert_string_equal(FORMAT("%s", outcome(operation).fault.message), "")
#define assert_values(operation, values)                                                           \
    assert_string_equal(FORMAT("%s", values_of(operation).text), values)
#define assert_refused(operation, cause, part)                                                     \
    assert_fault_at(outcome(operation).fault, cause, part, __FILE__, __LINE__)
#define assert_fault(fault, cause, part) assert_fault_at(fault, cause, part, __FILE__, __LINE__)
void assert_fault_at(wire_fault fault, wire_cause cause, const char *part, const char *file,
                     int line);

#endif
