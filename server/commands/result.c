#include "server/commands/result.h"

#include "base/alloc.h"
#include "server/commands/internal.h"

#include <assert.h>
#include <semaphore.h>
#include <unistd.h>

enum { PENDING, AWAITED, READY };

void st_result_begin(st_state *state, const st_caller *caller, st_result *result)
{
    *result = (st_result){
        .caller = caller, .phase = PENDING, .allocator = st_memory_allocator(state->memory)};
}

void st_result_complete(st_result *result)
{
    assert(result->phase != READY);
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

bool st_id_create(st_id *id, wire_fault *fault)
{
    unsigned char bytes[ST_ID_SIZE / 2];
    if (getentropy(bytes, sizeof bytes) != 0)
        return WIRE_FAIL(fault, WIRE_BUG, NULL, "the system gives no random numbers");
    for (size_t i = 0; i < ST_ID_SIZE - 1; i++)
        id->text[i] = "0123456789abcdef"[bytes[i / 2] >> i % 2 * 4 & 15];
    id->text[ST_ID_SIZE - 1] = '\0';
    return true;
}

/* `history` changes whenever versions may be used again, so that an old ETag never matches. */
static void write_etag(const char *history, uint64_t version, char *out)
{
    assert(version > 0);
    *out++ = '"';
    out = mempcpy(out, history, ST_INSTANCE_DIGITS);
    *out++ = '-';
    for (int shift = (63 - __builtin_clzll(version)) / 4 * 4; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[version >> shift & 15];
    memcpy(out, "\"", 2);
}

void st_tensor_describe(const st_state *state, const st_tensor *tensor, const char *name,
                        st_tensor_info *info)
{
    memmove(info->name, name, strlen(name) + 1);
    write_etag(st_tensor_is_durable(tensor) ? state->store_id : state->instance, tensor->version,
               info->etag);
    info->layout = tensor->layout;
    info->ttl = tensor->ttl;
}

void st_result_recall(st_state *state, const st_receipt *receipt, st_result *result)
{
    st_result_begin(state, NULL, result);
    memcpy(result->tensor.name, receipt->name, strlen(receipt->name) + 1);
    if (receipt->version && !receipt->queued)
        write_etag(state->store_id, receipt->version, result->tensor.etag);
    result->tensor.layout = receipt->layout;
    result->created = receipt->created;
    st_result_complete(result);
}
