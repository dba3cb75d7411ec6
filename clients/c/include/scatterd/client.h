/*
 * libscatterd-client: the daemon's HTTP API from C and C++.
 *
 * Errors     A call returns a status. scd_last_reply has the message, and all else that came back.
 * Ownership  Arguments are borrowed only for the call, unless stated. A client, page, batch,
 *            executor or stream is freed by its _destroy, which accepts NULL.
 * Threads    A client is one connection, used by one thread at a time: give each thread its own.
 *            Executors and streams may be shared between threads, and clients of the same daemon.
 * Options    Zero a struct that starts with `size`, and set `size` to its sizeof. Zero is every
 *            field's default, and NULL stands for all defaults.
 * Versions   The soname changes with the layout of any struct.
 */
#ifndef SCATTERD_CLIENT_H
#define SCATTERD_CLIENT_H

#include <scatter/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum scd_status {
    SCD_OK = 0,

    /* No daemon answered at that address, and nothing was sent. */
    SCD_ERR_UNREACHABLE = 1,

    /* The request went out but no usable reply came back: the call may have taken effect. */
    SCD_ERR_INTERRUPTED = 2, /* the connection broke */
    SCD_ERR_TIMEOUT = 3,
    SCD_ERR_CANCELLED = 4, /* by the progress callback */
    SCD_ERR_REPLY = 5,     /* it is not a scatterd's, or does not fit the buffer or in memory */

    /* Refused, by the daemon or before sending: nothing changed. The numbers are aclnn's. */
    SCD_ERR_MISSING = SC_ERR_MISSING,   /* a NULL argument; no such tensor, executor, operator */
    SCD_ERR_INVALID = SC_ERR_INVALID,   /* anything else that is wrong with the request */
    SCD_ERR_RESOURCE = SC_ERR_RESOURCE, /* no access, busy, or out of memory */
    SCD_ERR_INTERNAL = SC_ERR_INTERNAL, /* a bug */
} scd_status;

SC_API const char *scd_version(void);

/* "float32" and 4; NULL and 0 for a number that is no dtype. */
SC_API const char *scd_dtype_name(sc_dtype dtype);
SC_API size_t scd_dtype_size(sc_dtype dtype);

/* Clients */

typedef struct scd_client scd_client;

/* Bytes of the request's and the reply's body. A total is 0 until it is known. */
typedef struct scd_progress {
    uint64_t sent, send_total;
    uint64_t received, receive_total;
} scd_progress;

/*
 * Called on the calling thread as bytes move, and about once a second while none do. It must not
 * use the client. Returning false cancels the call.
 */
typedef bool scd_progress_fn(void *context, const scd_progress *progress);

typedef struct scd_client_options {
    size_t size;
    /*
     * http://, https:// or unix:PATH. NULL: $SCATTERD_URL, or else http://127.0.0.1:8470. Several,
     * separated by commas, are a leader and its followers. Calls then go to the leader with the
     * highest term, and reads to a follower only until a leader has been found.
     */
    const char *url;
    const char *token;      /* NULL: $SCATTERD_TOKEN. "": none */
    const char *ca_file;    /* NULL: $SCATTERD_CA_FILE, or else the system's authorities */
    double connect_timeout; /* seconds; 0: 10 */
    double timeout;         /* seconds for each attempt at a call; 0: none */
    scd_progress_fn *progress;
    void *progress_context;
    /*
     * Further attempts after no answer, a broken connection, a time-out or a 503. The pauses double
     * from 50 ms to 5 s, so 20 wait through a restart of a minute. A call that changes something
     * gets an idempotency key for that, so that it takes effect once; with 0 it is sent once.
     */
    unsigned retries;
    /* Once a daemon has answered, have every call refused (409) after it restarts. */
    bool pin_instance;
    const char *instance; /* the same, for a scd_reply.instance known from before */
} scd_client_options;

/*
 * Does not connect yet. Also on failure *client is to be destroyed, and until then serves only to
 * give the message: scd_last_reply(*client).
 */
SC_API scd_status scd_client_create(const scd_client_options *options, scd_client **client);
SC_API void scd_client_destroy(scd_client *client);

/* The address or addresses in use, whichever way they were given. */
SC_API const char *scd_client_url(const scd_client *client);

/* The furthest place in the log that a reply has shown. It covers this client's writes. */
SC_API uint64_t scd_client_position(const scd_client *client);

/* Has later reads wait for a follower to get that far, or else fail with 503. 0 ends that. */
SC_API void scd_client_set_min_position(scd_client *client, uint64_t position);

typedef struct scd_pair {
    const char *key;
    const char *value;
} scd_pair;

typedef struct scd_tensor_info {
    const char *name; /* "" for a result that was not stored */
    sc_layout layout; /* row-major */
    uint64_t bytes;
    const scd_pair *metadata; /* from scd_stat, scd_put and scd_list */
    size_t metadata_count;
    const char *etag; /* for `if_match`; an unstored result has its first stored input's */

    /* From the same three. A part can be read as the tensor "NAME:PART". */
    const char *parts[8]; /* ended by NULL */
    bool is_keyed;        /* then layout.shape[0] counts the rows that are present */
    uint64_t max_rows;    /* 0 for no limit */
    double admit;
} scd_tensor_info;

/* No text is NULL; an absent one is "". */
typedef struct scd_reply {
    scd_status status;
    int http;                      /* 0 if no reply came */
    const char *message;           /* on failure: names the value and the rule */
    const char *field;             /* on failure: the field at fault */
    const char *text;              /* the body, mostly JSON, unless it went into a buffer */
    size_t text_size;              /* without the NUL that follows it */
    const char *etag;              /* the version of the tensor read or written */
    const char *instance;          /* new at each start of the daemon */
    const scd_tensor_info *tensor; /* the tensor or result that the reply describes, or NULL */

    /* Of a batch. A deletion's output is NULL. */
    const scd_tensor_info *const *outputs;
    size_t output_count;
    int call; /* on failure: the position of the call that was refused, or else -1 */
} scd_reply;

/* Never NULL. It lasts until the client's next call returns, so may supply that one's arguments. */
SC_API const scd_reply *scd_last_reply(const scd_client *client);

/* Operands */

/*
 * Receives a tensor. Set `data` and `capacity` to use memory of your own. If `data` is NULL the
 * library sets both, and you free(data). After a failure the contents are unspecified.
 */
typedef struct scd_buffer {
    void *data;
    size_t capacity;
    size_t bytes;
    sc_layout layout;
} scd_buffer;

typedef enum scd_operand_kind {
    SCD_NONE,
    SCD_STORED,
    SCD_VIEW,
    SCD_HOST,
    SCD_FILLED,
    SCD_SCALAR,
    SCD_JSON,
    SCD_INTO,
    SCD_INPLACE,
    SCD_RANDOM,
} scd_operand_kind;

/* Made by the functions below. It points to what they were given, and owns nothing. */
typedef struct scd_operand {
    scd_operand_kind kind;
    sc_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides;
    int64_t offset;
    const char *text;
    const void *data;
    scd_buffer *buffer;
} scd_operand;

/* No workspace. As `out`: the result comes as JSON numbers, in scd_reply.text. */
static inline scd_operand scd_none(void)
{
    scd_operand operand = {SCD_NONE, SC_BOOL, 0, NULL, NULL, 0, NULL, NULL, NULL};
    return operand;
}

/* A stored tensor. As `out`, it is created if missing. */
static inline scd_operand scd_stored(const char *name)
{
    scd_operand operand = {SCD_STORED, SC_BOOL, 0, NULL, NULL, 0, name, NULL, NULL};
    return operand;
}

/* A stored tensor read as `dtype`. `strides` (NULL: row-major) and `offset` count its elements. */
static inline scd_operand scd_view(const char *name, sc_dtype dtype, int rank, const int64_t *shape,
                                   const int64_t *strides, int64_t offset)
{
    scd_operand operand = {SCD_VIEW, dtype, rank, shape, strides, offset, name, NULL, NULL};
    return operand;
}

/* Row-major elements in this process, sent in binary from where they lie. */
static inline scd_operand scd_host(sc_dtype dtype, int rank, const int64_t *shape, const void *data)
{
    scd_operand operand = {SCD_HOST, dtype, rank, shape, NULL, 0, NULL, data, NULL};
    return operand;
}

/* A tensor that the daemon makes from one element; NULL is zero. */
static inline scd_operand scd_filled(sc_dtype dtype, int rank, const int64_t *shape,
                                     const void *element)
{
    scd_operand operand = {SCD_FILLED, dtype, rank, shape, NULL, 0, NULL, element, NULL};
    return operand;
}

/* The same, from the HTTP API's "random", such as "{\"normal\": [0, 0.02], \"seed\": 7}". */
static inline scd_operand scd_random(sc_dtype dtype, int rank, const int64_t *shape,
                                     const char *random)
{
    scd_operand operand = {SCD_RANDOM, dtype, rank, shape, NULL, 0, random, NULL, NULL};
    return operand;
}

/* A plain number as Scatter's `src`. The daemon converts it to the dtype of `self`. */
static inline scd_operand scd_scalar(sc_dtype dtype, const void *element)
{
    scd_operand operand = {SCD_SCALAR, dtype, 0, NULL, NULL, 0, NULL, element, NULL};
    return operand;
}

/* One JSON value, as the HTTP API spells an operand or an attribute. */
static inline scd_operand scd_json(const char *text)
{
    scd_operand operand = {SCD_JSON, SC_BOOL, 0, NULL, NULL, 0, text, NULL, NULL};
    return operand;
}

/* As `out`: the result comes back in binary. An executor borrows `buffer` for all its runs. */
static inline scd_operand scd_into(scd_buffer *buffer)
{
    scd_operand operand = {SCD_INTO, SC_BOOL, 0, NULL, NULL, 0, NULL, NULL, buffer};
    return operand;
}

/* As `out`: the first operand, which must be stored, is updated. */
static inline scd_operand scd_inplace(void)
{
    scd_operand operand = {SCD_INPLACE, SC_BOOL, 0, NULL, NULL, 0, NULL, NULL, NULL};
    return operand;
}

/* Batches */

/*
 * Up to 1,024 calls, renames and deletions that take effect at one instant, or not at all. Each is
 * added by its own function, given the batch in its options. Either all of them change something or
 * none does, and none uses a tensor that another changes. One thread at a time may use a batch.
 */
typedef struct scd_batch scd_batch;

SC_API scd_status scd_batch_create(scd_batch **batch);
SC_API void scd_batch_destroy(scd_batch *batch);

/*
 * Sends it, and fills its scd_into buffers and scd_reply.outputs. A batch borrows those buffers and
 * the data of its scd_host operands, which each run reads anew. If adding an item failed, so does
 * this. `idempotency_key` may be NULL.
 */
SC_API scd_status scd_batch_run(scd_client *client, const scd_batch *batch,
                                const char *idempotency_key);

/* Leaves it as new. */
SC_API void scd_batch_clear(scd_batch *batch);

/* Stored tensors */

/* A call refuses a condition that it cannot obey, and a write refuses any such option. */
typedef struct scd_tensor_options {
    size_t size;
    const char *if_match;     /* go ahead only while the tensor has this scd_reply.etag; else 412 */
    bool if_absent;           /* scd_put, scd_rename: replace no tensor; else 412 */
    double ttl;               /* scd_put, scd_rename: drop it after so many seconds unused */
    const scd_pair *metadata; /* scd_put; past 4 KiB, host data goes as base64 */
    size_t metadata_count;
    const char *idempotency_key; /* a repeat with the same key has no further effect */
    scd_batch *batch;            /* scd_rename, scd_delete: add it there, and send nothing */
    /* scd_put of scd_filled or scd_random: JSON, such as "{}", that makes the table keyed. */
    const char *keyed;
} scd_tensor_options;

/*
 * Creates or replaces a tensor from scd_host, scd_filled, scd_random or scd_json. With a NULL name
 * the daemon picks one, found in scd_reply.tensor, and the ttl defaults to an hour.
 */
SC_API scd_status scd_put(scd_client *client, const char *name, scd_operand tensor,
                          const scd_tensor_options *options);

SC_API scd_status scd_get(scd_client *client, const char *name, scd_buffer *buffer,
                          const scd_tensor_options *options);

/* Fills scd_reply.tensor and scd_reply.etag, and like any use renews the ttl. */
SC_API scd_status scd_stat(scd_client *client, const char *name, const scd_tensor_options *options);

/* Read and overwrite `size` bytes from byte `offset` on, all of which must be in the tensor. */
SC_API scd_status scd_read(scd_client *client, const char *name, uint64_t offset, void *data,
                           size_t size, const scd_tensor_options *options);
SC_API scd_status scd_write(scd_client *client, const char *name, uint64_t offset, const void *data,
                            size_t size, const scd_tensor_options *options);

/* Rows `start` to `stop` - 1, as a tensor. A `stop` of UINT64_MAX means up to the last row. */
SC_API scd_status scd_read_rows(scd_client *client, const char *name, uint64_t start, uint64_t stop,
                                scd_buffer *buffer, const scd_tensor_options *options);

/* Overwrites rows from `start` on. `rows` is as for scd_put, with the tensor's dtype and width. */
SC_API scd_status scd_write_rows(scd_client *client, const char *name, uint64_t start,
                                 scd_operand rows, const scd_tensor_options *options);

/*
 * Drops rows from the end, or adds rows there. The new ones hold `fill`, which is scd_none for
 * zeros, scd_scalar or scd_json; or else they are drawn by `random`, which may be NULL.
 */
SC_API scd_status scd_resize(scd_client *client, const char *name, uint64_t rows, scd_operand fill,
                             const char *random, const scd_tensor_options *options);

/* Replaces any tensor called `to` in the same step, unless the options say `if_absent`. */
SC_API scd_status scd_rename(scd_client *client, const char *name, const char *to,
                             const scd_tensor_options *options);

SC_API scd_status scd_delete(scd_client *client, const char *name,
                             const scd_tensor_options *options);

typedef struct scd_page {
    const scd_tensor_info *const *tensors;
    size_t count;
    const char *next; /* the `after` of the following page; NULL on the last */
} scd_page;

/* `prefix` and `after` may be NULL. A `limit` of 0 leaves the page's size to the daemon. */
SC_API scd_status scd_list(scd_client *client, const char *prefix, const char *after, size_t limit,
                           const scd_page **page);
SC_API void scd_page_destroy(const scd_page *page);

/*
 * Writes a safetensors file to `descriptor`, which stays yours. It holds the tensors without a ttl
 * whose names start with `prefix` (NULL: all), as of one moment. If there are none, it writes
 * nothing and gives SCD_ERR_MISSING. Another failure may leave part of the file.
 */
SC_API scd_status scd_export(scd_client *client, const char *prefix, int descriptor);

typedef struct scd_bytes {
    const void *data;
    size_t size;
} scd_bytes;

/*
 * Stores all the tensors of a safetensors file at one instant, with `prefix` (or NULL) before their
 * names. The file is its `pieces`, one after another. `options` may have a ttl and a key.
 */
SC_API scd_status scd_import(scd_client *client, const char *prefix, const scd_bytes *pieces,
                             size_t piece_count, const scd_tensor_options *options);

/*
 * A file that is read while it is sent. `read` is called on the calling thread, for consecutive
 * pieces, and from 0 again for a retry. If it returns false, the call ends with SCD_ERR_CANCELLED.
 */
typedef struct scd_source {
    uint64_t size;
    bool (*read)(void *context, uint64_t offset, void *out, size_t size);
    void *context;
} scd_source;

/* scd_import for a file that is not in memory. If `read` fails, nothing is stored by that attempt.
 */
SC_API scd_status scd_import_from(scd_client *client, const char *prefix, scd_source file,
                                  const scd_tensor_options *options);

/* Streams */

typedef struct scd_stream scd_stream;

SC_API scd_status scd_stream_create(scd_client *client, scd_stream **stream);

/* Waits for all that is queued. Reports, once, the first call that failed; the rest was skipped. */
SC_API scd_status scd_stream_synchronize(scd_client *client, const scd_stream *stream);

/* Asks the daemon about it without waiting, which keeps it from expiring. */
SC_API scd_status scd_stream_stat(scd_client *client, const scd_stream *stream);

/* Queued calls still run. Always frees the handle; with a NULL client, that is all it does. */
SC_API scd_status scd_stream_destroy(scd_client *client, scd_stream *stream);

/* Operators. `out` is scd_into, scd_stored, scd_view, scd_inplace or scd_none. */

typedef struct scd_executor scd_executor;

typedef struct scd_call_options {
    size_t size;
    sc_bounds bounds;            /* the built-in operators */
    bool exclude_self;           /* the scatters: "include_self": false */
    bool repeatable;             /* phase one: the executor may run many times */
    double ttl;                  /* for an `out` that is created */
    const scd_stream *stream;    /* one-call forms: queue it there, and return */
    scd_operand workspace;       /* one-call forms: scd_stored or scd_view */
    const char *idempotency_key; /* a repeat with the same key has no further effect */
    /*
     * Conditions, for a call without a stream. They are about the tensor that the call writes, or
     * else its first stored operand. One that fails gives 412. One that is given to phase one is
     * checked by each scd_execute that does not bring its own.
     */
    const char *if_match;      /* an scd_reply.etag that it must have */
    const char *if_none_match; /* one that it must not have; "*": it must not exist */
    scd_batch *batch;          /* one-call forms: add it there, and send nothing */

    /* For the row operators on a keyed table. */
    sc_missing missing;
    bool has_padding; /* leave out `padding_id` */
    uint64_t padding_id;
} scd_call_options;

/* Phase one: checks the call and plans it. `workspace_size` may be NULL. */

SC_API scd_status scd_scatter_get_workspace_size(scd_client *client, scd_operand self, int64_t dim,
                                                 scd_operand index, scd_operand src,
                                                 sc_reduce reduce, scd_operand out,
                                                 const scd_call_options *options,
                                                 uint64_t *workspace_size, scd_executor **executor);

SC_API scd_status scd_scatter_nd_get_workspace_size(scd_client *client, scd_operand input,
                                                    scd_operand indices, scd_operand updates,
                                                    sc_reduce reduce, scd_operand out,
                                                    const scd_call_options *options,
                                                    uint64_t *workspace_size,
                                                    scd_executor **executor);

SC_API scd_status scd_gather_get_workspace_size(scd_client *client, scd_operand self, int64_t dim,
                                                scd_operand index, scd_operand out,
                                                const scd_call_options *options,
                                                uint64_t *workspace_size, scd_executor **executor);

SC_API scd_status scd_gather_nd_get_workspace_size(scd_client *client, scd_operand input,
                                                   scd_operand indices, scd_operand out,
                                                   const scd_call_options *options,
                                                   uint64_t *workspace_size,
                                                   scd_executor **executor);

/*
 * Phase two. With scd_none as the workspace the daemon brings its own. `workspace_size` is what
 * phase one gave or more, or 0 to leave it unsaid. With a stream the call is queued; with NULL it
 * is done on return. `options` may add an idempotency key and conditions; it is refused if it
 * asks for anything else that phase one and the arguments do not.
 */
SC_API scd_status scd_execute(scd_client *client, scd_operand workspace, uint64_t workspace_size,
                              scd_executor *executor, const scd_stream *stream,
                              const scd_call_options *options);

typedef struct scd_executor_info {
    const char *id;
    uint64_t workspace_size;
    sc_layout output;
    const char *mode; /* the tiling, which is advisory */
    unsigned cores;
} scd_executor_info;

/* What phase one answered. Lasts as long as the executor. */
SC_API const scd_executor_info *scd_executor_describe(const scd_executor *executor);

/* Asks the daemon about it, which keeps it from expiring. */
SC_API scd_status scd_executor_stat(scd_client *client, const scd_executor *executor);

/* Needed for a spent one too. Always frees the handle; with a NULL client, that is all it does. */
SC_API scd_status scd_executor_destroy(scd_client *client, scd_executor *executor);

/* Both phases in one round trip. */

SC_API scd_status scd_scatter(scd_client *client, scd_operand self, int64_t dim, scd_operand index,
                              scd_operand src, sc_reduce reduce, scd_operand out,
                              const scd_call_options *options);

SC_API scd_status scd_scatter_nd(scd_client *client, scd_operand input, scd_operand indices,
                                 scd_operand updates, sc_reduce reduce, scd_operand out,
                                 const scd_call_options *options);

SC_API scd_status scd_gather(scd_client *client, scd_operand self, int64_t dim, scd_operand index,
                             scd_operand out, const scd_call_options *options);

SC_API scd_status scd_gather_nd(scd_client *client, scd_operand input, scd_operand indices,
                                scd_operand out, const scd_call_options *options);

/*
 * The row operators, in both forms. `src_index` and `weights` may be scd_none. `weights` is a
 * vector, or [messages, heads] beside a `src` of [rows, heads, ...].
 */

SC_API scd_status scd_index_select(scd_client *client, scd_operand self, int64_t dim,
                                   scd_operand index, scd_operand out,
                                   const scd_call_options *options);
SC_API scd_status scd_index_select_get_workspace_size(
    scd_client *client, scd_operand self, int64_t dim, scd_operand index, scd_operand out,
    const scd_call_options *options, uint64_t *workspace_size, scd_executor **executor);

SC_API scd_status scd_index_reduce(scd_client *client, scd_operand self, int64_t dim,
                                   scd_operand index, scd_operand src, scd_operand src_index,
                                   scd_operand weights, sc_reduce reduce, scd_operand out,
                                   const scd_call_options *options);
SC_API scd_status scd_index_reduce_get_workspace_size(
    scd_client *client, scd_operand self, int64_t dim, scd_operand index, scd_operand src,
    scd_operand src_index, scd_operand weights, sc_reduce reduce, scd_operand out,
    const scd_call_options *options, uint64_t *workspace_size, scd_executor **executor);

SC_API scd_status scd_segment_reduce(scd_client *client, scd_operand src, scd_operand offsets,
                                     scd_operand src_index, scd_operand weights, sc_reduce reduce,
                                     scd_operand out, const scd_call_options *options);
SC_API scd_status scd_segment_reduce_get_workspace_size(
    scd_client *client, scd_operand src, scd_operand offsets, scd_operand src_index,
    scd_operand weights, sc_reduce reduce, scd_operand out, const scd_call_options *options,
    uint64_t *workspace_size, scd_executor **executor);

/*
 * Any operator, plug-ins too, with inputs and attributes by name. One that updates its inputs, as
 * the optimisers and RemoveRows do, takes scd_inplace as `out`.
 */

typedef struct scd_input {
    const char *name;
    scd_operand operand;
} scd_input;

typedef struct scd_attr {
    const char *name;
    sc_value value;
} scd_attr;

typedef struct scd_op_call {
    size_t size;
    const char *op;
    const scd_input *inputs;
    size_t input_count;
    const scd_attr *attrs;
    size_t attr_count;
    scd_operand out;
} scd_op_call;

SC_API scd_status scd_call_get_workspace_size(scd_client *client, const scd_op_call *call,
                                              const scd_call_options *options,
                                              uint64_t *workspace_size, scd_executor **executor);

SC_API scd_status scd_call(scd_client *client, const scd_op_call *call,
                           const scd_call_options *options);

/* The daemon. Each leaves its answer in scd_reply.text. */

/* Version, role, term, position, lag, workers, instruction set, limits and memory in use. */
SC_API scd_status scd_info(scd_client *client);

/* One operator's inputs, attributes, defaults and dtypes, or with NULL those of all. */
SC_API scd_status scd_ops(scd_client *client, const char *op);

/* SCD_OK if it is alive, and if it takes work. */
SC_API scd_status scd_health(scd_client *client);
SC_API scd_status scd_ready(scd_client *client);

/* Returns once the stored tensors are on disk. */
SC_API scd_status scd_snapshot(scd_client *client);

/*
 * These two need a client with a single URL. The first makes a follower a leader. The second has a
 * leader's writes wait for the follower called `name`, or with NULL for none. Dismissing or
 * replacing a standby that cannot be told gives a new store id, unless `discarded` is your word
 * that its folder will never be promoted.
 */
SC_API scd_status scd_promote(scd_client *client);
SC_API scd_status scd_set_standby(scd_client *client, const char *name, bool discarded);

/* Any other GET: "/metrics", "/v1/openapi.json", "/v1/tensors/x?format=values". */
SC_API scd_status scd_fetch(scd_client *client, const char *path);

#ifdef __cplusplus
}
#endif

#endif
