/*
 * libscatter: scatter and gather operators on a worker pool, in two phases.
 *
 *   sc_runtime_create   once: the threads and the operator registry
 *   sc_plan_create      phase one: checks shapes, picks a tiling, sizes the workspace
 *   sc_execute          phase two: checks the indices, then computes; allocates nothing
 *
 * Errors     A function that can fail returns a status and describes it in `error`. It then has
 *            changed nothing, apart from a workspace, a cache or a disposable output.
 * Ownership  Each _create has a _destroy, which accepts NULL. Arguments are only borrowed for the
 *            call unless stated. The runtime outlives its plans.
 * Threads    Everything may be called from any thread. A plan is immutable, and may be executed by
 *            several threads at once on different outputs and workspaces.
 * Options    Zero a struct that starts with `size`, and set `size` to its sizeof.
 * Versions   The soname changes with the layout of any struct.
 */
#ifndef SCATTER_SCATTER_H
#define SCATTER_SCATTER_H

#include <scatter/op.h>
#include <scatter/types.h>

#ifdef __cplusplus
extern "C" {
#endif

SC_API const char *sc_version(void);

/* Tensors */

/* "float32", or NULL for a number that is no dtype. */
SC_API const char *sc_dtype_name(sc_dtype dtype);

/* Bytes an element, or 0 for a number that is no dtype. */
SC_API size_t sc_dtype_size(sc_dtype dtype);

/* Describes a row-major tensor. Refuses a rank past 8, a negative size and a size past 2^63. */
SC_API sc_status sc_layout_init(sc_layout *layout, sc_dtype dtype, int rank, const int64_t *shape,
                                sc_error *error);

/* The runtime */

typedef struct sc_runtime sc_runtime;

typedef struct sc_runtime_options {
    size_t size;
    unsigned workers; /* 0: the CPUs that the process may use, cgroup quota included */
    bool background;  /* the workers give way to the process's other threads */
    /* "portable", "avx2", "avx512", or NULL for $SCATTER_ISA and then the best at hand. */
    const char *isa;
    const sc_allocator *allocator; /* for the runtime and its plans; copied; NULL: malloc */
} sc_runtime_options;

/* `options` may be NULL. */
SC_API sc_status sc_runtime_create(const sc_runtime_options *options, sc_runtime **runtime,
                                   sc_error *error);

/* Finishes the submitted jobs first. Not to be called from one of them. */
SC_API void sc_runtime_destroy(sc_runtime *runtime);

SC_API unsigned sc_runtime_workers(const sc_runtime *runtime);
SC_API const char *sc_runtime_isa(const sc_runtime *runtime);

/* Work for the pool, to be embedded in a larger struct. */
typedef struct sc_job {
    void (*run)(struct sc_job *job); /* may call sc_execute, and may free or resubmit the job */
    struct sc_job *next;             /* private */
} sc_job;

/* Jobs start in order, each on one worker. The job is borrowed until its `run` is called. */
SC_API void sc_runtime_submit(sc_runtime *runtime, sc_job *job);

/* Runs tasks 0 to count - 1 on the calling thread, with idle workers joining in. */
SC_API void sc_runtime_parallel_for(sc_runtime *runtime, size_t count, sc_task_fn *task,
                                    void *argument);

/* Jobs that have not started. */
SC_API size_t sc_runtime_queued(const sc_runtime *runtime);

/* The time that all workers together have spent working. */
SC_API double sc_runtime_busy_seconds(const sc_runtime *runtime);

/*
 * The registry. It starts with Scatter, ScatterNd, Gather and GatherNd, and with their forms in
 * other frameworks, such as onnx.ScatterND and tf.ScatterNd.
 */

/*
 * Adds an operator, which is borrowed until the runtime is destroyed and always gets at least
 * `min_workspace` bytes. Refuses another ABI version, a malformed prototype and a name in use.
 * No other call on the runtime may run meanwhile.
 */
SC_API sc_status sc_op_register(sc_runtime *runtime, const sc_op *op, uint64_t min_workspace,
                                sc_error *error);

/* Matches regardless of case and underscores. NULL if there is none. */
SC_API const sc_op *sc_op_find(const sc_runtime *runtime, const char *name);

/* For listing: NULL past the last. */
SC_API const sc_op *sc_op_at(const sc_runtime *runtime, size_t position);

/* Phase one */

typedef struct sc_plan sc_plan;

/* An attribute by name. One with choices takes a name ("add") or a number. */
typedef struct sc_arg {
    const char *name;
    sc_value value;
} sc_arg;

typedef struct sc_request {
    size_t size;
    const sc_layout *inputs[SC_MAX_INPUTS]; /* in the prototype's order; NULL if left out */
    const sc_arg *args;
    size_t arg_count;
    const sc_layout *output; /* NULL: row-major, or in place the first input's layout */
    uint32_t scalars;        /* bit i: input i is 0-d and stands for a plain number */
    uint32_t overlaps;       /* bit i: input i may share bytes with what is written; it is copied */
    bool inplace;            /* the output is the first input itself */
    bool disposable_output;  /* a failure may spoil the output, which can save a pass */
    const sc_allocator *allocator; /* for the plan, which borrows it; NULL: the runtime's */
} sc_request;

typedef struct sc_plan_info {
    sc_layout output;
    uint64_t workspace_size; /* enough for any contents, at any alignment */
    uint64_t cache_size;     /* see sc_binding.cache; 0 if there is nothing to keep */
    uint32_t cached_inputs;  /* bit i: the cache is derived from input i */
    unsigned cores;
    const char *mode;      /* advisory: the index's contents may allow a better one */
    uint64_t work;         /* for a scatter or gather, index positions times slice length */
    uint64_t cost;         /* `work` plus the elements copied; either saturates at UINT64_MAX */
    const sc_value *attrs; /* in the prototype's order, with the defaults filled in */
} sc_plan_info;

SC_API sc_status sc_plan_create(sc_runtime *runtime, const sc_op *op, const sc_request *request,
                                sc_plan **plan, sc_error *error);

SC_API void sc_plan_destroy(sc_plan *plan);

/* Lives as long as the plan. */
SC_API const sc_plan_info *sc_plan_describe(const sc_plan *plan);

/* Phase two */

typedef struct sc_binding {
    size_t size;
    /* The first elements, aligned to their dtype (a complex one to its parts). NULL if empty. */
    const void *inputs[SC_MAX_INPUTS];
    void *output;    /* in place, the same as inputs[0]; SC_PORT_WRITTEN inputs change too */
    void *workspace; /* overlaps no operand; contents unspecified before and after */
    uint64_t workspace_size;

    /*
     * Optional: cache_size bytes, aligned to 64, in which a successful run leaves the checked and
     * prepared index. While the cached inputs do not change, later runs of the same plan may pass
     * it with `cache_valid`; they skip that work and only read the cache.
     */
    void *cache;
    bool cache_valid;

    /*
     * Optional: told, on the calling thread, of every range of the output that may change, once
     * the call can no longer fail and before the first write. Ranges may repeat. It lets the caller
     * copy old contents for a reader, which may go on reading all other bytes meanwhile. Of a
     * disposable output it is told before the checks.
     */
    sc_write_fn *will_write;
    /* will_write's context: [0] for the output, and [i] for each later SC_PORT_WRITTEN input. */
    void *written_contexts[SC_MAX_INPUTS];
    bool exact_writes; /* tell will_write of few bytes, and not in few calls: for a log */
} sc_binding;

/*
 * Runs on the calling thread, with idle workers joining in. An input that overlaps the output
 * without the request having said so is refused.
 */
SC_API sc_status sc_execute(const sc_plan *plan, const sc_binding *binding, sc_error *error);

/* Phase two of several calls, so that all take effect or none does */

/* Zero it, and set the first three members. */
typedef struct sc_run {
    const sc_plan *plan;
    sc_binding binding;
    bool waits; /* it writes only in sc_runs_apply. A plug-in cannot wait */

    sc_error error;
    uint64_t nanoseconds; /* that it has taken */
    sc_pause pause;       /* private */
} sc_run;

/*
 * Checks the runs that wait, and executes the others. Returns the first that has an error, or NULL.
 * The plans are of one runtime, and no run uses memory that another writes. Small runs share the
 * workers among them, so `will_write` may be called on a worker.
 */
SC_API const sc_run *sc_runs_check(sc_run *runs, size_t count);

/* Finishes the runs that wait, if none had an error and no operand or workspace has changed. */
SC_API void sc_runs_apply(sc_run *runs, size_t count);

#ifdef __cplusplus
}
#endif

#endif
