/*
 * How a command that may have to wait hands over its outcome.
 *
 *   st_tensor_get(state, caller, ..., &result);      small and uncontended work is done on return
 *   if (!st_result_ready(&result))
 *       suspend, then st_result_await(&result, resume, context);
 *   ...
 *   st_result_release(&result);
 *
 * The command initialises the result. The result must stay where it is, and all that the
 * arguments point to must stay valid, until it is ready. The argument structs too are borrowed.
 */
#ifndef SERVER_COMMANDS_RESULT_H
#define SERVER_COMMANDS_RESULT_H

#include "proto/tensor/encoder.h"
#include "server/commands/caller.h"
#include "server/commands/types.h"
#include "server/store/reader.h"

enum { ST_ID_SIZE = 33, ST_ETAG_SIZE = 40 };

/* Of an executor or a stream: 128 random bits in hexadecimal. */
typedef struct st_id {
    char text[ST_ID_SIZE];
} st_id;

typedef struct st_tensor_info {
    char name[WIRE_FULL_NAME_MAX + 1]; /* "" for a result that was not stored */
    char etag[ST_ETAG_SIZE]; /* with its quotes; without a name, of the first stored input */
    sc_layout layout;        /* row-major */
    st_version version;
    char *metadata; /* NULL, or the JSON text of an object; freed with its holder */
    wire_traits traits;
} st_tensor_info;

/* Whether it says no more than a receipt keeps. */
static inline bool st_info_is_summary(const st_tensor_info *info)
{
    return !info->metadata && !info->traits.parts;
}

typedef struct st_executor_info {
    st_id id;
    const sc_op *op;
    sc_plan_info plan;
    bool repeatable;
    bool stores; /* its result goes to a stored tensor */
} st_executor_info;

/* In nanoseconds. */
typedef struct st_timing {
    uint64_t decode; /* inline operands */
    uint64_t queue;
    uint64_t kernel;
} st_timing;

typedef void st_ready_fn(void *context);

typedef struct st_result {
    wire_fault fault; /* unless its cause is WIRE_OK, nothing changed and only `timing` is set */
    st_timing timing;

    st_executor_info executor; /* of any call; only an executor has an id */

    st_tensor_info tensor;
    st_reader *reader; /* NULL, or the tensor's bytes; set it to NULL to keep it past the release */

    /* Of a batch, even a refused one. Each has `executor.op`, `tensor`, `reader` and `timing`. */
    struct st_result *items;
    size_t item_count;

    /* If it is `dated`, it shows no change past this position of the log, even with a fault. */
    uint64_t logged_at;
    bool dated;

    bool created;    /* no tensor had the name before */
    bool queued;     /* the call has only joined a stream, so `tensor` has no `etag` */
    bool unmodified; /* a read whose If-None-Match matched; there is no reader */

    /* Private. */
    atomic_int phase;
    const st_caller *caller;
    st_ready_fn *ready;
    void *context;
    const sc_allocator *allocator;
} st_result;

bool st_result_ready(st_result *result);

/*
 * Has `ready` called exactly once, as soon as the result is: here, or later on any thread. It must
 * not block, and may release the result. At most one call for each command.
 */
void st_result_await(st_result *result, st_ready_fn *ready, void *context);

/* Blocks until it is ready, in place of st_result_await. Not for I/O threads or workers. */
void st_result_wait(st_result *result);

/* For a result that is ready, released or all zero. */
void st_result_release(st_result *result);

/* Releases only the readers, the metadata and the traits. */
void st_result_trim(st_result *result);

/*
 * From a result to a receipt, which borrows its name, and back to one with no metadata or reader.
 * `outputs` are those of st_key_outputs.
 */
void st_result_summarize(const st_result *result, st_receipt *receipt);
bool st_result_recall(st_state *state, const st_receipt *receipt, wire_span outputs,
                      st_result *result);

/* The rest is for the commands themselves. */

/* The first and the last thing that a command does. A completed result belongs to the caller. */
void st_result_begin(st_state *state, const st_caller *caller, st_result *result);
void st_result_complete(st_result *result);

/* Gives a batch's result its items, or else a fault. */
bool st_result_add_items(st_state *state, size_t count, st_result *result);

bool st_id_create(st_id *id, wire_fault *fault);

/* Returns the end of what it wrote, which has no NUL. */
char *st_write_hex(char *out, uint64_t value, int digits);

/* Sets the version and the ETag. */
void st_tensor_stamp(const st_state *state, st_version version, st_tensor_info *info);

/* With the store's lock or a claim. */
wire_traits st_traits_of(const st_tensor *tensor);

/* With a claim. Describes a tensor under a name, but for the ETag that the commit will give it. */
bool st_tensor_answer_with(const st_tensor *tensor, const char *name, st_tensor_info *info,
                           wire_fault *fault);

/* With the store's lock or a claim. Fills in all but the metadata, which has to be allocated. */
void st_tensor_describe(const st_state *state, const st_tensor *tensor, const char *name,
                        st_tensor_info *info);

static inline bool st_tensor_copy_metadata(const st_tensor *tensor, st_tensor_info *info,
                                           wire_fault *fault)
{
    return st_memory_copy_text(tensor->memory, tensor->metadata, &info->metadata, fault);
}

#endif
