/*
 * The kernels that gain from AVX-512: those for long rows of floats. The others wait for memory or
 * handle one short row at a time, and are no faster, or slower, in wider registers.
 */
#include "kernels/kernels.h"

#include "base/checked.h"

#include <string.h>

#include "kernels/vector.inc"

#include "kernels/arithmetic.inc"
#include "kernels/widths.inc"

#include "kernels/rows.inc"

#include "kernels/fold.inc"

#define DEFINE_ROWS(name, combine, widen, type, dtype, which)                                      \
    FLATTEN static size_t name##_rows(const sc_batch *batch)                                       \
    {                                                                                              \
        return batch->size <= LINE                                                                 \
                   ? sc_kernels_avx2.of[dtype]                                                     \
                         .reduce[batch->counts ? SC_REDUCE_MEAN : SC_REDUCE_##which]               \
                         .rows(batch)                                                              \
                   : scatter_any(combine, widen, sizeof(type), batch, 0);                          \
    }
#define DEFINE_REDUCER(name, type, dtype, which)                                                   \
    DEFINE_ROW(name, name, type) DEFINE_ROWS(name, name, NULL, type, dtype, which)
#define DEFINE_REDUCERS(type, dtype)                                                               \
    DEFINE_REDUCER(add_##type, type, dtype, ADD)                                                   \
    DEFINE_REDUCER(max_##type, type, dtype, MAX)                                                   \
    DEFINE_REDUCER(min_##type, type, dtype, MIN)

DEFINE_REDUCERS(f32, SC_FLOAT32)
DEFINE_REDUCERS(f64, SC_FLOAT64)
DEFINE_ROWS(add_f16, add_f32, widened_f16, f32, SC_FLOAT16, ADD)
DEFINE_ROWS(add_bf16, add_f32, widened_bf16, f32, SC_BFLOAT16, ADD)

static const struct {
    sc_dtype dtype;
    sc_reduce reduce;
    size_t (*rows)(const sc_batch *batch);
    void (*row)(char *cells, const char *values, size_t size);
    void (*fold)(const sc_fold *segments); /* NULL to keep that of AVX2 */
} wider[] = {
    {SC_FLOAT32, SC_REDUCE_ADD, add_f32_rows, add_f32_row, fold_add_f32},
    {SC_FLOAT32, SC_REDUCE_MAX, max_f32_rows, max_f32_row, NULL},
    {SC_FLOAT32, SC_REDUCE_MIN, min_f32_rows, min_f32_row, NULL},
    {SC_FLOAT64, SC_REDUCE_ADD, add_f64_rows, add_f64_row, fold_add_f64},
    {SC_FLOAT64, SC_REDUCE_MAX, max_f64_rows, max_f64_row, NULL},
    {SC_FLOAT64, SC_REDUCE_MIN, min_f64_rows, min_f64_row, NULL},
    {SC_FLOAT16, SC_REDUCE_ADD, add_f16_rows, NULL, fold_add_f16},
    {SC_BFLOAT16, SC_REDUCE_ADD, add_bf16_rows, NULL, fold_add_bf16},
};

void sc_make_avx512_kernels(sc_kernels *kernels)
{
    *kernels = sc_kernels_avx2;
    kernels->isa = "avx512";
    for (size_t i = 0; i < SC_COUNT_OF(wider); i++) {
        sc_dtype_kernels *own = &kernels->of[wider[i].dtype];
        own->reduce[wider[i].reduce].rows = wider[i].rows;
        own->reduce[wider[i].reduce].row = wider[i].row;
        if (wider[i].fold)
            own->fold[wider[i].reduce] = wider[i].fold;
        own->reduce[SC_REDUCE_MEAN] = own->reduce[SC_REDUCE_ADD];
        own->fold[SC_REDUCE_MEAN] = own->fold[SC_REDUCE_ADD];
    }
}
