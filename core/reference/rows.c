/* Every message is written out, and then the naive Scatter reduces them. */
#include "rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cells.h"
#include "view.h"

enum { SELECT, INDEX, SEGMENT, SGD, ADAGRAD, ADAM };
static const char *const op_names[] = {"IndexSelect", "IndexReduce",   "SegmentReduce",
                                       "SparseSgd",   "SparseAdagrad", "SparseAdam",
                                       NULL};

enum { SQUARE_SUMS = 16, MOST_ALLOCATIONS = 8 };

/* A call with its names resolved, and the memory that it has taken. */
typedef struct task {
    ref_call call;
    int op, bounds, dim;
    const ref_dtype *dtype; /* of `self` */
    const ref_dtype *wide;  /* that messages are reduced in */
    int64_t count, rows;
    int64_t *targets; /* of each message, its row or -1 */
    bool *named;      /* of each row, whether a message goes to it */
    void *allocations[MOST_ALLOCATIONS];
    int allocation_count;
} task;

bool ref_is_row_operator(const char *op)
{
    return ref_find(op_names, op) >= 0;
}

/* Zeroed, and freed when the task ends. NULL if `count` is -1, or there is no room. */
static void *allocate(task *t, int64_t count, size_t size)
{
    return t->allocations[t->allocation_count++] = count < 0 ? NULL : calloc(count + 1, size);
}

static int64_t cells_of(const ref_tensor *tensor)
{
    return ref_count(tensor->rank, tensor->shape);
}

/* Row-major, in the shape of `like` but with `rows` along dim. */
static ref_tensor dense(const task *t, const ref_tensor *like, int64_t rows, const ref_dtype *dtype)
{
    ref_tensor tensor = *like;
    tensor.dtype = dtype->name;
    tensor.shape[t->dim] = rows;
    for (int d = 0; d < tensor.rank; d++)
        tensor.strides[d] = ref_count(tensor.rank - d - 1, tensor.shape + d + 1);
    return tensor;
}

static int64_t row_of(const task *t, const ref_tensor *tensor, int64_t cell)
{
    return cell / tensor->strides[t->dim] % tensor->shape[t->dim];
}

/* The cell of `from` that is where `cell` is in the dense `tensor`, but in `row`. */
static const char *counterpart(const task *t, const ref_tensor *tensor, int64_t cell,
                               const ref_tensor *from, int64_t row)
{
    int64_t inner = tensor->strides[t->dim], outer = cell / inner / tensor->shape[t->dim];
    return ref_element(from, ref_dtype_find(from->dtype),
                       (outer * from->shape[t->dim] + row) * inner + cell % inner);
}

static void convert(const ref_dtype *to_dtype, void *to, const ref_dtype *dtype, const void *from)
{
    if (to_dtype == dtype)
        memcpy(to, from, dtype->size);
    else
        ref_store(to_dtype, to, ref_load(dtype, from));
}

static bool same_shape(const ref_tensor *a, const ref_tensor *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

/* IndexSelect */

static const char *select_rows(const task *t, ref_result *result)
{
    const ref_tensor *self = &t->call.self, *index = &t->call.index;
    ref_tensor picked = dense(t, self, cells_of(index), t->dtype);
    if (self->rank - 1 + index->rank > MAX_RANK)
        return "the result has a rank past 8";
    for (int64_t e = 0; e < cells_of(index); e++)
        if (ref_coordinate(index, e, t->rows, t->bounds) < 0 && t->bounds != SKIP)
            return "an index is out of bounds";
    int64_t cells = cells_of(&picked);
    char *data = result->data = cells < 0 ? NULL : calloc(cells + 1, t->dtype->size);
    if (!data)
        return ref_out_of_memory;
    for (int64_t cell = 0; cell < cells; cell++) {
        int64_t row = ref_coordinate(index, row_of(t, &picked, cell), t->rows, t->bounds);
        if (row >= 0)
            memcpy(data + cell * t->dtype->size, counterpart(t, &picked, cell, self, row),
                   t->dtype->size);
    }
    result->bytes = cells * t->dtype->size;
    for (int d = 0; d < self->rank; d++)
        for (int k = 0; k < (d == t->dim ? index->rank : 1); k++)
            result->shape[result->rank++] = d == t->dim ? index->shape[k] : self->shape[d];
    return NULL;
}

/* Messages */

static bool is_vector(const ref_tensor *tensor, int64_t length)
{
    return tensor->rank == 1 && tensor->shape[0] == length && length >= 0;
}

static bool has_heads(const task *t)
{
    const ref_tensor *weights = &t->call.weights, *src = &t->call.src;
    return t->op < SGD && t->dim == 0 && weights->rank == 2 && src->rank > 1 &&
           weights->shape[0] == t->count && weights->shape[1] == src->shape[1];
}

static const char *check_messages(task *t)
{
    const ref_call *call = &t->call;
    const ref_dtype *given = ref_dtype_find(call->src.dtype);
    bool is_half = t->dtype->kind == REF_REAL && t->dtype->size == 2;
    t->wide =
        is_half && (call->weights.dtype || t->op >= SGD) ? ref_dtype_find("float32") : t->dtype;
    if (!ref_well_formed(&call->src) || (given != t->dtype && (t->op < SGD || given != t->wide)))
        return "the messages and the target differ in dtype";
    ref_tensor like = dense(t, &call->self, call->src.shape[t->dim], t->dtype);
    if (!same_shape(&like, &call->src))
        return "the messages and the target differ in the shape of a row";

    t->count = call->src_index.dtype ? call->src_index.shape[0] : call->src.shape[t->dim];
    if (call->src_index.dtype &&
        (!ref_holds_integers(&call->src_index) || !is_vector(&call->src_index, t->count)))
        return "the index of the sources is not a vector of integers";
    if (call->weights.dtype &&
        (ref_dtype_find(call->weights.dtype) != given || given->kind == REF_OPAQUE ||
         !(is_vector(&call->weights, t->count) || has_heads(t))))
        return "weights does not have one number of the right dtype for each message";
    if (!is_vector(&call->index, t->op == SEGMENT ? t->rows + 1 : t->count))
        return "the index is not a vector with one element for each message";
    return NULL;
}

static const char *find_targets(task *t)
{
    const ref_tensor *index = &t->call.index;
    for (int64_t e = 0; e < t->count; e++) {
        t->targets[e] = t->op == SEGMENT ? -1 : ref_coordinate(index, e, t->rows, t->bounds);
        if (t->op != SEGMENT && t->targets[e] < 0 && t->bounds != SKIP)
            return "an index is out of bounds";
    }
    for (int64_t s = 0, start = 0; t->op == SEGMENT && s <= t->rows; s++) {
        int64_t end = ref_coordinate(index, s, t->count + 1, STRICT);
        if (end < start)
            return "offsets falls, or is outside [0, messages]";
        for (; start < end; start++)
            t->targets[start] = s - 1;
    }
    return NULL;
}

static int64_t source_of(const task *t, int64_t e)
{
    const ref_call *call = &t->call;
    return call->src_index.dtype
               ? ref_coordinate(&call->src_index, e, call->src.shape[t->dim], t->bounds)
               : e;
}

static void write_message(const task *t, const ref_tensor *messages, int64_t cell, char *to)
{
    const ref_call *call = &t->call;
    const ref_dtype *dtype = ref_dtype_find(call->src.dtype);
    int64_t e = row_of(t, messages, cell);
    if (t->targets[e] < 0)
        return;
    const char *value = counterpart(t, messages, cell, &call->src, source_of(t, e));
    int64_t weight = has_heads(t) ? cell / messages->strides[1] : e;
    if (call->weights.dtype)
        ref_store(t->wide, to,
                  ref_multiply(t->wide, ref_load(dtype, value),
                               ref_load(dtype, ref_element(&call->weights, dtype, weight))));
    else
        convert(t->wide, to, dtype, value);
}

static const char *write_messages(task *t, ref_tensor *messages)
{
    *messages = dense(t, &t->call.src, t->count, t->wide);
    char *data = allocate(t, cells_of(messages), t->wide->size);
    t->targets = allocate(t, t->count, sizeof *t->targets);
    t->named = allocate(t, t->rows, sizeof *t->named);
    const char *refusal = data && t->targets && t->named ? find_targets(t) : ref_out_of_memory;
    for (int64_t e = 0; !refusal && e < t->count; e++) {
        if (source_of(t, e) < 0 && t->bounds != SKIP)
            refusal = "an index of a source is out of bounds";
        if (source_of(t, e) < 0)
            t->targets[e] = -1;
        if (t->targets[e] >= 0)
            t->named[t->targets[e]] = true;
    }
    for (int64_t cell = 0; !refusal && cell < cells_of(messages); cell++)
        write_message(t, messages, cell, data + cell * t->wide->size);
    messages->data = data;
    return refusal;
}

/* Gives the rows that the messages reduce to, in the wide dtype. */
static const char *reduce_messages(task *t, ref_tensor *totals)
{
    ref_call scatter = {.op = "Scatter",
                        .self = dense(t, &t->call.self, t->rows, t->wide),
                        .dim = t->dim,
                        .reduce = t->op >= SGD ? "add" : t->call.reduce,
                        .bounds = "skip",
                        .include_self = t->op == INDEX && t->call.include_self};
    const char *refusal = write_messages(t, &scatter.src);
    char *start = allocate(t, cells_of(&scatter.self), t->wide->size);
    if (refusal || !start)
        return refusal ? refusal : ref_out_of_memory;
    for (int64_t cell = 0; t->op == INDEX && cell < cells_of(&scatter.self); cell++)
        convert(t->wide, start + cell * t->wide->size, t->dtype,
                ref_element(&t->call.self, t->dtype, cell));
    scatter.self.data = start;
    scatter.index = (ref_tensor){.dtype = "int64", .rank = scatter.src.rank, .data = t->targets};
    memcpy(scatter.index.shape, scatter.src.shape, sizeof scatter.index.shape);
    scatter.index.strides[t->dim] = 1;

    ref_result reduced = {0};
    refusal = ref_run_cells(&scatter, &reduced);
    *totals = scatter.self;
    totals->data = t->allocations[t->allocation_count++] = reduced.data;
    return refusal;
}

/* The optimisers */

static int state_count(const task *t)
{
    return t->op == ADAM ? 3 : t->op == ADAGRAD;
}

static bool is_row_wise(const task *t)
{
    return t->op == ADAGRAD && t->call.self.rank > 1 && is_vector(&t->call.states[0], t->rows);
}

static const char *check_optimiser(const task *t)
{
    const ref_call *call = &t->call;
    const ref_tensor *step = &call->states[2];
    const ref_dtype *int64 = ref_dtype_find("int64");
    if (t->dtype->kind != REF_REAL)
        return "the table does not hold floats";
    for (int i = 0; i < state_count(t) && i < 2; i++)
        if (ref_dtype_find(call->states[i].dtype) != t->wide ||
            (!is_row_wise(t) && !same_shape(&call->states[i], &call->self)))
            return "the state does not suit the table";
    if (t->op == ADAM && (ref_dtype_find(step->dtype) != int64 || !ref_well_formed(step) ||
                          cells_of(step) != 1 || ref_coordinate(step, 0, INT64_MAX, STRICT) < 0))
        return "step is not one int64 that can count another step";
    if (!isfinite(ref_round(t->wide, call->lr)))
        return "lr is not finite";
    if (t->op != SGD && (!isfinite(ref_round(t->wide, call->eps)) || call->eps < 0))
        return "eps is negative, or not finite";
    if (t->op == ADAM &&
        !(call->beta1 >= 0 && call->beta1 < 1 && call->beta2 >= 0 && call->beta2 < 1))
        return "a beta is outside [0, 1)";
    return NULL;
}

/* The product of base^(2^k) for each bit k of the exponent, from the lowest. */
static double power(double base, int64_t exponent)
{
    double product = 1;
    for (int k = 0; k < 63; k++) {
        product *= exponent >> k & 1 ? base : 1;
        base *= base;
    }
    return product;
}

#define R(value) ref_round(t->wide, value)

static double get(const ref_dtype *dtype, const void *data, int64_t cell)
{
    return ref_load(dtype, (const char *)data + cell * dtype->size).re;
}

static double set(const ref_dtype *dtype, void *data, int64_t cell, double value)
{
    ref_store(dtype, (char *)data + cell * dtype->size, (ref_number){.re = value});
    return value;
}

static double mean_square(const task *t, const ref_tensor *gradients, int64_t row)
{
    int64_t width = gradients->strides[0];
    double total = 0;
    for (int64_t j = 0; j < SQUARE_SUMS; j++) {
        double sum = 0;
        for (int64_t i = j; i < width; i += SQUARE_SUMS) {
            double g = get(t->wide, gradients->data, row * width + i);
            sum = R(sum + R(g * g));
        }
        total = R(total + sum);
    }
    return R(total / R((double)width));
}

/* Moves one of Adam's moments towards `goal`. */
static double move(const task *t, void *moment, int64_t cell, double beta, double goal)
{
    double old = get(t->wide, moment, cell);
    return set(t->wide, moment, cell, R(old + R(R(1 - beta) * R(goal - old))));
}

/* Updates the state of one cell, and gives what the rate multiplies. */
static double direction(const task *t, void *const *states, const ref_tensor *gradients,
                        int64_t cell)
{
    double g = get(t->wide, gradients->data, cell), square = R(g * g);
    int64_t row = row_of(t, gradients, cell);
    if (t->op == SGD)
        return g;
    if (t->op == ADAM) {
        square = move(t, states[1], cell, t->call.beta2, square);
        g = move(t, states[0], cell, t->call.beta1, g);
    } else if (!is_row_wise(t)) {
        square = set(t->wide, states[0], cell, R(get(t->wide, states[0], cell) + square));
    } else {
        square = get(t->wide, states[0], row);
        if (cell % gradients->strides[0] == 0)
            square = set(t->wide, states[0], row, R(square + mean_square(t, gradients, row)));
    }
    return R(g / R(R(sqrt(square)) + R(t->call.eps)));
}

static void take_step(const task *t, const ref_tensor *gradients, ref_result *result)
{
    double rate = t->call.lr;
    if (t->op == ADAM) {
        int64_t step = ++*(int64_t *)result->states[2];
        rate = rate * sqrt(1 - power(t->call.beta2, step)) / (1 - power(t->call.beta1, step));
    }
    for (int64_t cell = 0; cell < cells_of(gradients); cell++) {
        if (!t->named[row_of(t, gradients, cell)])
            continue;
        double change = R(R(rate) * direction(t, result->states, gradients, cell));
        set(t->dtype, result->data, cell, R(get(t->dtype, result->data, cell) - change));
    }
}

static bool row_is_finite(const ref_dtype *dtype, const void *data, int64_t width, int64_t row)
{
    for (int64_t cell = row * width; cell < (row + 1) * width; cell++)
        if (!isfinite(get(dtype, data, cell)))
            return false;
    return true;
}

static bool is_sound(const task *t, const ref_result *result, int64_t width, int64_t row)
{
    bool sound = row_is_finite(t->dtype, result->data, width, row);
    for (int i = 0; i < state_count(t) && i < 2; i++)
        sound &= row_is_finite(t->wide, result->states[i], is_row_wise(t) ? 1 : width, row);
    return sound;
}

static const char *take_checked_step(task *t, const ref_tensor *gradients, ref_result *result)
{
    int64_t width = gradients->strides[0];
    bool *was_sound = allocate(t, t->rows, sizeof *was_sound);
    if (!was_sound)
        return ref_out_of_memory;
    for (int64_t row = 0; row < t->rows; row++) {
        if (!row_is_finite(t->wide, gradients->data, width, row))
            return "a gradient, a weight or a sum of them is not finite";
        was_sound[row] = is_sound(t, result, width, row);
    }
    take_step(t, gradients, result);
    for (int64_t row = 0; row < t->rows; row++)
        if (was_sound[row] && !is_sound(t, result, width, row))
            return "the step overflows";
    return NULL;
}

/* The whole call */

/* Copies `self` and the states into one allocation, each at a multiple of 16 bytes. */
static bool start_result(const task *t, ref_result *result)
{
    const ref_tensor *tensors[] = {&t->call.self, &t->call.states[0], &t->call.states[1],
                                   &t->call.states[2]};
    size_t starts[5] = {0};
    for (int i = 0; i <= state_count(t); i++)
        starts[i + 1] =
            starts[i] +
            (cells_of(tensors[i]) * ref_dtype_find(tensors[i]->dtype)->size / 16 + 1) * 16;
    char *data = result->data = calloc(starts[state_count(t) + 1], 1);
    for (int i = 0; data && i <= state_count(t); i++) {
        const ref_dtype *dtype = ref_dtype_find(tensors[i]->dtype);
        for (int64_t cell = 0; t->op != SEGMENT && cell < cells_of(tensors[i]); cell++)
            memcpy(data + starts[i] + cell * dtype->size, ref_element(tensors[i], dtype, cell),
                   dtype->size);
        if (i > 0)
            result->states[i - 1] = data + starts[i];
    }
    result->rank = t->call.self.rank;
    result->bytes = cells_of(&t->call.self) * t->dtype->size;
    memcpy(result->shape, t->call.self.shape, sizeof result->shape);
    return data != NULL;
}

static const char *pass_messages(task *t, ref_result *result)
{
    ref_tensor totals;
    const char *refusal = check_messages(t);
    if (!refusal && t->op >= SGD)
        refusal = check_optimiser(t);
    if (!refusal)
        refusal = reduce_messages(t, &totals);
    if (refusal || !start_result(t, result))
        return refusal ? refusal : ref_out_of_memory;
    if (t->op >= SGD)
        return take_checked_step(t, &totals, result);
    for (int64_t cell = 0; cell < cells_of(&totals); cell++)
        if (t->named[row_of(t, &totals, cell)])
            convert(t->dtype, (char *)result->data + cell * t->dtype->size, t->wide,
                    ref_element(&totals, t->wide, cell));
    return NULL;
}

static const char *read_call(task *t)
{
    ref_call *call = &t->call;
    t->op = ref_find(op_names, call->op);
    t->bounds = ref_find(ref_bounds_names, call->bounds);
    if (t->op == SEGMENT) {
        call->self = call->src;
        call->self.shape[0] = call->index.shape[0] - 1;
    }
    t->dtype = ref_dtype_find(call->self.dtype);
    int64_t dim = t->op <= INDEX ? call->dim : 0;
    if (t->bounds < 0 || !t->dtype || !ref_holds_integers(&call->index))
        return "bounds or a dtype is not one that the operator takes";
    if (!ref_well_formed(&call->self) || !ref_well_formed(&call->index))
        return "an operand has a bad shape";
    if (dim < -call->self.rank || dim >= call->self.rank)
        return "dim is outside [-rank, rank - 1]";
    t->dim = (int)(dim < 0 ? dim + call->self.rank : dim);
    t->rows = call->self.shape[t->dim];
    return NULL;
}

const char *ref_run_rows(const ref_call *call, ref_result *result)
{
    task t = {.call = *call};
    const char *refusal = read_call(&t);
    if (!refusal)
        refusal = t.op == SELECT ? select_rows(&t, result) : pass_messages(&t, result);
    while (t.allocation_count > 0)
        free(t.allocations[--t.allocation_count]);
    if (refusal) {
        free(result->data);
        *result = (ref_result){0};
    }
    return refusal;
}
