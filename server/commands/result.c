#include "server/commands/result.h"

#include "base/alloc.h"
#include "server/commands/internal.h"
#include "server/persist/item.h"
#include "server/store/table.h"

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
        st_result_trim(result);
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

static void trim_own(st_result *result)
{
    st_reader_close(result->reader);
    result->reader = NULL;
    sc_release(result->allocator, result->tensor.metadata);
    result->tensor.metadata = NULL;
    result->tensor.traits = (wire_traits){0};
}

void st_result_trim(st_result *result)
{
    for (size_t i = 0; i < result->item_count; i++)
        trim_own(&result->items[i]);
    trim_own(result);
}

void st_result_release(st_result *result)
{
    st_result_trim(result);
    sc_release(result->allocator, result->items);
    result->items = NULL;
    result->item_count = 0;
}

bool st_result_add_items(st_state *state, size_t count, st_result *result)
{
    result->items = st_memory_zeroed(state->memory, count * sizeof *result, &result->fault);
    result->item_count = result->items ? count : 0;
    for (size_t i = 0; i < result->item_count; i++)
        result->items[i].allocator = result->allocator;
    return result->items != NULL;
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

char *st_write_hex(char *out, uint64_t value, int digits)
{
    while (digits-- > 0)
        *out++ = "0123456789abcdef"[value >> 4 * digits & 15];
    return out;
}

/* The store's id is mixed in, so that no ETag outlasts it. */
void st_tensor_stamp(const st_state *state, st_version version, st_tensor_info *info)
{
    assert(version.number > 0);
    info->version = version;
    char *out =
        st_write_hex(stpcpy(info->etag, "\""), version.history ^ st_store_id(state->store), 16);
    out = st_write_hex(stpcpy(out, "-"), version.number, 16 - __builtin_clzll(version.number) / 4);
    stpcpy(out, "\"");
}

wire_traits st_traits_of(const st_tensor *tensor)
{
    wire_traits traits = {0};
    for (wire_part part = WIRE_IDS; tensor->parts && part < WIRE_LAST_WRITE; part++)
        traits.parts |= (unsigned)(tensor->parts->of[part] != NULL) << part;
    if (st_keyed_of(tensor))
        traits.keyed = st_keyed_of(tensor)->settings.keyed;
    return traits;
}

bool st_tensor_answer_with(const st_tensor *tensor, const char *name, st_tensor_info *info,
                           wire_fault *fault)
{
    memcpy(info->name, name, strlen(name) + 1);
    info->layout = tensor->layout;
    info->traits = st_traits_of(tensor);
    return st_tensor_copy_metadata(tensor, info, fault);
}

void st_tensor_describe(const st_state *state, const st_tensor *tensor, const char *name,
                        st_tensor_info *info)
{
    memmove(info->name, name, strlen(name) + 1);
    st_tensor_stamp(state, tensor->version, info);
    info->layout = tensor->layout;
    info->traits = st_traits_of(tensor);
}

void st_result_summarize(const st_result *result, st_receipt *receipt)
{
    receipt->name = result->tensor.name;
    receipt->layout = result->tensor.layout;
    receipt->version = result->tensor.version;
    receipt->created = result->created;
    receipt->queued = result->queued;
}

static void recall_tensor(const st_state *state, const st_receipt *receipt, const char *name,
                          const sc_layout *layout, st_tensor_info *info)
{
    memcpy(info->name, name, strlen(name) + 1);
    info->layout = *layout;
    if (name[0] && receipt->version.number && !receipt->queued)
        st_tensor_stamp(state, receipt->version, info);
}

bool st_result_recall(st_state *state, const st_receipt *receipt, wire_span outputs,
                      st_result *result)
{
    st_result_begin(state, NULL, result);
    recall_tensor(state, receipt, receipt->name, &receipt->layout, &result->tensor);
    result->created = receipt->created;
    result->queued = receipt->queued;

    const char *name;
    sc_layout layout = {0};
    size_t count = 0;
    for (wire_span rest = outputs; rest.size > 0 && st_output_take(&rest, &name, &layout);)
        count++;
    bool is_whole = count == 0 || st_result_add_items(state, count, result);
    for (size_t i = 0; i < result->item_count && st_output_take(&outputs, &name, &layout); i++)
        recall_tensor(state, receipt, name, &layout, &result->items[i].tensor);
    st_result_complete(result);
    return is_whole;
}
