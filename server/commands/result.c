#include "base/alloc.h"
#include "server/commands/internal.h"

#include <semaphore.h>

enum { PENDING, AWAITED, READY };

void st_result_begin(st_state *state, st_result *result)
{
    *result = (st_result){.phase = PENDING, .allocator = st_memory_allocator(state->memory)};
}

void st_result_complete(st_result *result)
{
    if (result->fault.cause != WIRE_OK)
        st_result_release(result);
    if (atomic_exchange(&result->phase, READY) == AWAITED)
        result->ready(result->context);
}

bool st_result_ready(st_result *result)
{
    return result->phase == READY;
}

void st_result_await(st_result *result, st_ready_fn *ready, void *context)
{
    result->ready = ready;
    result->context = context;
    int expected = PENDING;
    if (!atomic_compare_exchange_strong(&result->phase, &expected, AWAITED))
        ready(context);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

void st_result_wait(st_result *result)
{
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    st_result_await(result, post, &semaphore);
    while (sem_wait(&semaphore) != 0)
        continue;
    sem_destroy(&semaphore);
}

void st_result_release(st_result *result)
{
    st_reader_close(result->reader);
    result->reader = NULL;
    sc_release(result->allocator, result->tensor.metadata);
    result->tensor.metadata = NULL;
}
