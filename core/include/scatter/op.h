/*
 * How an operator is defined, built in or plugged in. This header needs no library at link time.
 *
 * Phase one checks a request against the prototype, then calls verify, infer_shape and tiling.
 * Phase two calls compute. All four may run on many threads at once and must not allocate or keep
 * state of their own. A failing one returns SC_FAIL(...); the operator's name is put in front.
 */
#ifndef SCATTER_OP_H
#define SCATTER_OP_H

#include <scatter/types.h>

#include <stdarg.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Raised with any change to the structs here. An operator of another version is refused. */
#define SC_OP_ABI_VERSION 2

enum {
    SC_PORT_SCALAR_OK = 1 << 0, /* a plain number of the first input's dtype may stand for it */
    SC_PORT_CACHED = 1 << 1,    /* sc_compute.cache is derived from its contents */
    /*
     * Compute updates this input in place. An operator with such inputs is SC_OP_DIRECT and
     * SC_OP_INPLACE, its first input is one of them, and that input is always its output.
     */
    SC_PORT_WRITTEN = 1 << 2,
    SC_PORT_OPTIONAL = 1 << 3, /* a call may leave it out; see sc_signature.absent */
};

/* An input or the output. */
typedef struct sc_port {
    const char *name;
    uint32_t dtypes; /* SC_DTYPE_BIT of each one accepted */
    uint32_t flags;  /* SC_PORT_* */
} sc_port;

/* A name for an attribute's value. Later rows with the same value are aliases. */
typedef struct sc_choice {
    const char *name;
    int64_t value;
} sc_choice;

typedef struct sc_attr {
    const char *name;
    sc_value_kind kind;
    sc_value fallback;        /* the default; kind SC_VALUE_NONE makes the attribute required */
    const sc_choice *choices; /* for SC_VALUE_INT: NULL, or all its values, ended by a NULL name */
} sc_attr;

/* A fallback for an attribute that has no default value. Left out, it is then of another kind. */
#define SC_UNSET SC_STRING("none")

typedef struct sc_op sc_op;

/* A call without its data. Inputs and attributes are in the prototype's order, defaults filled. */
typedef struct sc_signature {
    const sc_op *op; /* as it was registered, so that operators can share their functions */
    const sc_layout *inputs;
    const sc_value *attrs;
    const sc_layout *output; /* NULL in verify and infer_shape */
    uint32_t scalars;        /* bit i: input i is a plain number, held as a 0-d tensor */
    bool inplace;            /* the output is the first input; only with SC_OP_DIRECT */
    unsigned workers;        /* the most cores that tiling may ask for */
    const void *machine;     /* private to the built-in operators */
    uint32_t absent;         /* bit i: input i was left out, and is held as an empty vector */
    bool disposable_output; /* a failure may spoil the output, which shares no byte with an input */
} sc_signature;

/* What tiling decides. It arrives filled with defaults that suit a simple operator. */
typedef struct sc_tiling {
    const char *mode;        /* a static string that names the strategy */
    unsigned cores;          /* 1 to sc_signature.workers */
    uint64_t workspace_size; /* arrives as the registered minimum, and may only be raised */
    uint64_t cache_size;     /* bytes worth keeping between runs; see sc_compute.cache */
    uint64_t work;           /* elementary steps, which a server may limit */
    void *state;             /* sc_op.state_size zeroed bytes, kept for compute */
} sc_tiling;

/* One piece of a parallel loop. No two pieces that run at once share a `slot`, which is < cores. */
typedef void sc_task_fn(void *argument, size_t task, unsigned slot);

/* Announces a write to `size` bytes at `offset` from the first element of the context's tensor. */
typedef void sc_write_fn(void *context, uint64_t offset, uint64_t size);

/* Private to the built-in operators: a run that stops between its checks and its first write. */
typedef struct sc_pause {
    bool is_checked;
    uint64_t state[24];
} sc_pause;

typedef struct sc_compute sc_compute;

/* What compute is given. Everything is borrowed until it returns. */
struct sc_compute {
    const sc_signature *signature;
    const sc_tiling *tiling;
    const void *const *inputs;
    void *output;
    void *workspace; /* tiling->workspace_size bytes, aligned to 64, contents unspecified */

    /* Runs tasks 0 to count - 1 on up to tiling->cores threads, and returns when all are done. */
    void (*parallel_for)(const sc_compute *compute, size_t count, sc_task_fn *task, void *argument);

    /* NULL, or tiling->cache_size bytes that a successful run must leave filled. */
    void *cache;
    bool cache_valid; /* an earlier run filled it, and the SC_PORT_CACHED inputs are as they were */

    /* With SC_OP_DIRECT: unless NULL, to be called from compute's own thread before any write. */
    sc_write_fn *will_write;
    /* will_write's context: [0] for the output, and [i] for each later SC_PORT_WRITTEN input. */
    void *const *written_contexts;
    bool exact_writes; /* announced ranges are logged, so widening them has a cost */

    void *const *written; /* the first element of each SC_PORT_WRITTEN input */

    void *scheduler; /* private to parallel_for */
    sc_pause *pause; /* NULL without SC_OP_PAUSES */
};

enum {
    /* The result has the first input's dtype and shape, and may be asked for in place. */
    SC_OP_INPLACE = 1 << 0,
    /*
     * Compute takes strided tensors, honours will_write and writes nothing unless it succeeds.
     * Without this flag it sees only row-major tensors, and a zeroed output that is safe to spoil.
     */
    SC_OP_DIRECT = 1 << 1,
    SC_OP_PAUSES = 1 << 2, /* only for the built-in operators: see sc_run.waits */
};

struct sc_op {
    uint32_t abi_version; /* SC_OP_ABI_VERSION; stays first in every version */
    uint32_t flags;       /* SC_OP_* */
    const char *name;
    const char *summary;
    const sc_port *inputs;
    size_t input_count;
    sc_port output;
    const sc_attr *attrs;
    size_t attr_count;
    size_t state_size;

    /* Optional: the rules that the prototype cannot state. */
    sc_status (*verify)(const sc_signature *signature, sc_error *error);
    /* Sets the output's dtype, rank and shape. */
    sc_status (*infer_shape)(const sc_signature *signature, sc_layout *output, sc_error *error);
    /* Optional. */
    sc_status (*tiling)(const sc_signature *signature, sc_tiling *tiling, sc_error *error);
    sc_status (*compute)(const sc_compute *compute, sc_error *error);
};

/*
 * A plug-in's registration function, exported with SC_API. Returns the definition of `op_type`,
 * which must live as long as the library, or NULL if it has none.
 */
typedef const sc_op *sc_register_fn(const char *op_type);

__attribute__((format(printf, 4, 5))) static inline void
sc_error_set(sc_error *error, sc_status status, const char *field, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    snprintf(error->field, sizeof error->field, "%s", field ? field : "");
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* Fills `error` and yields `status`: return SC_FAIL(error, SC_ERR_INVALID, "x", "x is %d", x). */
#define SC_FAIL(error, status, field, ...)                                                         \
    (sc_error_set(error, status, field, __VA_ARGS__), (status))

#ifdef __cplusplus
}
#endif

#endif
