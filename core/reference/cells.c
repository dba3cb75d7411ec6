#include "cells.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "view.h"

enum { SCATTER, SCATTER_ND, GATHER, GATHER_ND };
static const char *const op_names[] = {"Scatter", "ScatterNd", "Gather", "GatherNd", NULL};

enum { NONE, ADD, MUL, MAX, MIN, MEAN };
static const char *const reduce_names[] = {"none", "add", "mul", "max", "min", "mean", NULL};

/* What has reached one cell of a scatter's result. */
typedef struct tally {
    int64_t count;
    ref_number value; /* add, mul and mean; the other reductions pick an element and copy it */

    /* A mean that is summed in float32: `value` is the present run, and these are the others. */
    int64_t run_length, runs;
    ref_number earlier;
} tally;

enum { LONGEST_RUN = 65536 }; /* updates, beside which the first run may have the cell */

/* A call with its names resolved. */
typedef struct task {
    ref_tensor self, index, src;
    const ref_dtype *dtype;
    int reduce, bounds;
    bool gathers, by_tuple, src_is_scalar, include_self;
    int64_t dim;
    char *output;
    tally *tallies;
} task;

/* Shapes */

static void promote_0d(ref_tensor *tensor)
{
    if (tensor->rank == 0) {
        tensor->rank = 1;
        tensor->shape[0] = 1;
        tensor->strides[0] = 0;
    }
}

/* Checks */

static const char *check_reduction(task *t, const ref_call *call)
{
    t->reduce = ref_find(reduce_names, call->reduce);
    if (t->reduce < 0)
        return "reduce is not none, add, mul, max, min or mean";
    if (!ref_well_formed(&t->src))
        return "the updates have a bad shape";
    if (ref_dtype_find(t->src.dtype) != t->dtype)
        return "the updates and the target differ in dtype";
    if (t->src_is_scalar && ref_count(t->src.rank, t->src.shape) != 1)
        return "a plain number has one element";
    if (t->dtype->kind == REF_OPAQUE && t->reduce != NONE)
        return "the 8-bit floats have no arithmetic";
    if (t->dtype->kind == REF_COMPLEX && (t->reduce == MAX || t->reduce == MIN))
        return "complex numbers have no max or min";
    if (t->dtype->kind == REF_BOOL && t->reduce == MEAN)
        return "bool has no mean";
    if (t->dtype->kind == REF_BOOL && (t->reduce == MAX || t->reduce == MIN))
        t->reduce = t->reduce == MAX ? ADD : MUL;
    return NULL;
}

static const char *read_call(task *t, const ref_call *call)
{
    int op = ref_find(op_names, call->op);
    *t = (task){
        .self = call->self,
        .index = call->index,
        .src = call->src,
        .dtype = ref_dtype_find(call->self.dtype),
        .bounds = ref_find(ref_bounds_names, call->bounds),
        .gathers = op == GATHER || op == GATHER_ND,
        .by_tuple = op == SCATTER_ND || op == GATHER_ND,
        .src_is_scalar = call->src_is_scalar,
        .include_self = call->include_self,
        .dim = call->dim,
    };
    if (op < 0)
        return "the operator is unknown";
    if (t->bounds < 0)
        return "bounds is not strict, wrap, skip or clip";
    if (!t->dtype)
        return "the dtype is unknown";
    if (!ref_holds_integers(&t->index))
        return "the index does not hold integers";
    if (!ref_well_formed(&t->self) || !ref_well_formed(&t->index))
        return "an operand has a bad shape";
    return t->gathers ? NULL : check_reduction(t, call);
}

/* Scatter and Gather. Leaves `dim` positive, and `src` cut to the shape of the index. */
static const char *check_along_dim(task *t)
{
    promote_0d(&t->self);
    promote_0d(&t->index);
    promote_0d(&t->src);
    if (t->dim < -t->self.rank || t->dim >= t->self.rank)
        return "dim is outside [-rank, rank - 1]";
    if (t->dim < 0)
        t->dim += t->self.rank;
    if (ref_count(t->index.rank, t->index.shape) == 0)
        return NULL;

    bool has_src = !t->gathers && !t->src_is_scalar;
    if (t->index.rank != t->self.rank || (has_src && t->src.rank != t->self.rank))
        return "the operands differ in rank";
    for (int d = 0; d < t->self.rank; d++) {
        if (d != t->dim && t->index.shape[d] > t->self.shape[d])
            return "index is larger than self along an axis other than dim";
        if (has_src && t->index.shape[d] > t->src.shape[d])
            return "index is larger than src";
        if (has_src)
            t->src.shape[d] = t->index.shape[d];
    }
    return NULL;
}

/* ScatterNd and GatherNd. Gives `slices` the shape indices.shape[:-1] + input.shape[K:]. */
static const char *check_tuples(const task *t, ref_tensor *slices)
{
    if (t->index.rank == 0)
        return "indices is 0-d";
    int64_t depth = t->index.shape[t->index.rank - 1];
    if (depth > t->self.rank)
        return "the tuples are longer than the rank of input";
    if (t->index.rank - 1 + t->self.rank - depth > MAX_RANK)
        return "the slices together have a rank past 8";

    slices->rank = 0;
    for (int d = 0; d < t->index.rank - 1; d++)
        slices->shape[slices->rank++] = t->index.shape[d];
    for (int64_t d = depth; d < t->self.rank; d++)
        slices->shape[slices->rank++] = t->self.shape[d];
    if (!ref_well_formed(slices) || ref_count(t->index.rank - 1, t->index.shape) < 0)
        return ref_out_of_memory;
    if (!t->gathers && !t->src_is_scalar &&
        (t->src.rank != slices->rank ||
         memcmp(t->src.shape, slices->shape, slices->rank * sizeof(int64_t)) != 0))
        return "updates.shape is not indices.shape[:-1] + input.shape[K:]";
    return NULL;
}

/* One element */

static bool computes(const task *t)
{
    return t->reduce == ADD || t->reduce == MUL || t->reduce == MEAN;
}

static bool replaces(const task *t, const char *cell, const char *update)
{
    ref_number held = ref_load(t->dtype, cell);
    ref_number offered = ref_load(t->dtype, update);
    if (isnan(held.re) || isnan(offered.re))
        return !isnan(held.re);
    return t->reduce == MAX ? ref_less(t->dtype, held, offered) : ref_less(t->dtype, offered, held);
}

static bool has_runs(const task *t)
{
    bool is_float = t->dtype->kind == REF_REAL || t->dtype->kind == REF_COMPLEX;
    return t->reduce == MEAN && is_float && t->dtype->fraction_bits <= FLT_MANT_DIG;
}

static void end_run(tally *so_far)
{
    ref_number run = so_far->value, earlier = so_far->earlier;
    so_far->earlier = so_far->runs++ == 0
                          ? run
                          : (ref_number){.re = earlier.re + run.re, .im = earlier.im + run.im};
    so_far->run_length = 0;
}

static ref_number mean_of(const task *t, tally total)
{
    if (total.runs == 0)
        return ref_divide(t->dtype, total.value, total.count);
    end_run(&total);
    return (ref_number){.re = ref_round(t->dtype, total.earlier.re / (double)total.count),
                        .im = ref_round(t->dtype, total.earlier.im / (double)total.count)};
}

static void reduce_into(const task *t, char *cell, tally *so_far, const char *update)
{
    if (t->reduce == NONE) {
        memcpy(cell, update, t->dtype->size);
        return;
    }
    if (so_far->count == 0 && t->include_self)
        *so_far = (tally){.count = 1, .value = ref_load(t->dtype, cell)};
    bool first = so_far->count++ == 0;
    if (has_runs(t) && so_far->run_length == LONGEST_RUN) {
        end_run(so_far);
        first = true;
    }
    so_far->run_length++;

    if (!computes(t)) {
        if (first || replaces(t, cell, update))
            memcpy(cell, update, t->dtype->size);
    } else if (first) {
        so_far->value = ref_load(t->dtype, update);
    } else {
        so_far->value = (t->reduce == MUL ? ref_multiply : ref_add)(t->dtype, so_far->value,
                                                                    ref_load(t->dtype, update));
    }
}

/* Both are row-major: `cell` within self, `position` within the updates or a gather's result. */
static void transfer(const task *t, int64_t cell, int64_t position)
{
    size_t size = t->dtype->size;
    if (t->gathers)
        memcpy(t->output + position * size, ref_element(&t->self, t->dtype, cell), size);
    else
        reduce_into(t, t->output + cell * size, &t->tallies[cell],
                    ref_element(&t->src, t->dtype, position));
}

/* The loops. Each returns false at an index that is refused. */

static bool walk_along_dim(const task *t)
{
    int64_t count = ref_count(t->index.rank, t->index.shape);
    for (int64_t position = 0; position < count; position++) {
        int64_t target = ref_coordinate(&t->index, position, t->self.shape[t->dim], t->bounds);
        if (target < 0 && t->bounds != SKIP)
            return false;
        if (target < 0)
            continue;
        int64_t cell = 0, step = 1, rest = position;
        for (int d = t->self.rank - 1; d >= 0; d--) {
            cell += step * (d == t->dim ? target : rest % t->index.shape[d]);
            rest /= t->index.shape[d];
            step *= t->self.shape[d];
        }
        transfer(t, cell, position);
    }
    return true;
}

static bool walk_tuples(const task *t)
{
    int depth = (int)t->index.shape[t->index.rank - 1];
    int64_t tuples = ref_count(t->index.rank - 1, t->index.shape);
    int64_t length = ref_count(t->self.rank - depth, t->self.shape + depth);
    for (int64_t tuple = 0; tuple < tuples; tuple++) {
        uint64_t slice = 0; /* unsigned, as it may wrap where input is empty */
        bool inside = true;
        for (int d = 0; d < depth && inside; d++) {
            int64_t coordinate =
                ref_coordinate(&t->index, tuple * depth + d, t->self.shape[d], t->bounds);
            inside = coordinate >= 0;
            slice = slice * t->self.shape[d] + coordinate;
        }
        if (!inside && t->bounds != SKIP)
            return false;
        for (int64_t i = 0; inside && i < length; i++)
            transfer(t, (int64_t)slice * length + i, tuple * length + i);
    }
    return true;
}

static const char *walk(const task *t)
{
    return (t->by_tuple ? walk_tuples(t) : walk_along_dim(t)) ? NULL : "an index is out of bounds";
}

static const char *scatter(task *t, int64_t cells)
{
    size_t size = t->dtype->size;
    t->tallies = calloc(cells > 0 ? cells : 1, sizeof *t->tallies);
    if (!t->tallies)
        return ref_out_of_memory;
    for (int64_t cell = 0; cell < cells; cell++)
        memcpy(t->output + cell * size, ref_element(&t->self, t->dtype, cell), size);

    const char *refusal = walk(t);
    for (int64_t cell = 0; computes(t) && cell < cells; cell++) {
        tally total = t->tallies[cell];
        if (total.count == 0)
            continue;
        if (t->reduce == MEAN)
            total.value = mean_of(t, total);
        ref_store(t->dtype, t->output + cell * size, total.value);
    }
    free(t->tallies);
    return refusal;
}

const char *ref_run_cells(const ref_call *call, ref_result *result)
{
    task t;
    ref_tensor gathered = call->index;
    const char *refusal = read_call(&t, call);
    if (!refusal)
        refusal = t.by_tuple ? check_tuples(&t, &gathered) : check_along_dim(&t);
    if (refusal)
        return refusal;

    const ref_tensor *like = t.gathers ? &gathered : &call->self;
    int64_t cells = ref_count(like->rank, like->shape);
    t.output = calloc(cells > 0 ? cells : 1, t.dtype->size); /* zeros, for what a gather skips */
    if (!t.output)
        return ref_out_of_memory;
    refusal = t.gathers ? walk(&t) : scatter(&t, cells);
    if (refusal) {
        free(t.output);
        return refusal;
    }
    *result = (ref_result){.rank = like->rank, .bytes = cells * t.dtype->size, .data = t.output};
    memcpy(result->shape, like->shape, like->rank * sizeof *like->shape);
    return NULL;
}
