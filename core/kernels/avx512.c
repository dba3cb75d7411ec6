/*
 * The kernels that gain from AVX-512: those for long rows of floats. The others wait for memory or
 * handle one short row at a time, and are no faster, or slower, in wider registers.
 */
#include "kernels/kernels.h"

#include "base/checked.h"

#include <string.h>

#include "kernels/vector.inc"

#include "kernels/arithmetic.inc"

#include "kernels/fold.inc"

#define DEFINE_ROWS(type)                                                                          \
    DEFINE_ROW(add_##type, add_##type, type)                                                       \
    DEFINE_ROW(max_##type, max_##type, type)                                                       \
    DEFINE_ROW(min_##type, min_##type, type)                                                       \
                                                                                                   \
    static void use_##type##_rows(sc_reducer *reduce)                                              \
    {                                                                                              \
        reduce[SC_REDUCE_ADD].row = reduce[SC_REDUCE_MEAN].row = add_##type##_row;                 \
        reduce[SC_REDUCE_MAX].row = max_##type##_row;                                              \
        reduce[SC_REDUCE_MIN].row = min_##type##_row;                                              \
    }

FOR_FLOATS(DEFINE_ROWS)

static void use_sum(sc_dtype_kernels *kernels, void (*sum)(const sc_fold *segments))
{
    kernels->fold[SC_REDUCE_ADD] = kernels->fold[SC_REDUCE_MEAN] = sum;
}

void sc_make_avx512_kernels(sc_kernels *kernels)
{
    *kernels = sc_kernels_avx2;
    kernels->isa = "avx512";
    use_f32_rows(kernels->of[SC_FLOAT32].reduce);
    use_f64_rows(kernels->of[SC_FLOAT64].reduce);
    use_sum(&kernels->of[SC_FLOAT32], fold_add_f32);
    use_sum(&kernels->of[SC_FLOAT16], fold_add_f16);
    use_sum(&kernels->of[SC_BFLOAT16], fold_add_bf16);
}
