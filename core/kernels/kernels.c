/* One build of the kernels. The compiler's flags decide which. */
#include "kernels/kernels.h"

#include "base/checked.h"
#include "base/half.h"

#include <math.h>
#include <string.h>

#ifdef SC_BUILD_AVX2
#include <immintrin.h>
#define KERNELS sc_kernels_avx2
#define ISA "avx2"
#else
#define KERNELS sc_kernels_portable
#define ISA "portable"
#endif

#define ALWAYS_INLINE __attribute__((always_inline)) static inline

#include "kernels/arithmetic.inc"

#include "kernels/cells.inc"
#include "kernels/halves.inc"
#include "kernels/indices.inc"
#include "kernels/stream.inc"

/* clang-format off */
#define REDUCER(which, name, type) \
    .reduce[SC_REDUCE_##which] = {name##_##type##_row,  name##_##type##_keyed}
#define MOVES(type) REDUCER(NONE, replace, type), \
    .copy = copy_##type, .deal = deal_##type, .gather = gather_##type
#define SUMS(type) REDUCER(ADD, add, type), REDUCER(MEAN, add, type), REDUCER(MUL, mul, type)
#define ORDER(type) REDUCER(MAX, max, type), REDUCER(MIN, min, type), .divide = divide_##type
#define INDEX(type) .resolve = resolve_##type, .uniform = uniform_##type

const sc_kernels KERNELS = {
    .isa = ISA,
    .of = {
        [SC_BOOL]       = {MOVES(u8), REDUCER(ADD, any, u8), REDUCER(MAX, any, u8),
                                      REDUCER(MUL, all, u8), REDUCER(MIN, all, u8)},
        [SC_UINT8]      = {MOVES(u8), SUMS(u8), ORDER(u8)},
        [SC_INT8]       = {MOVES(u8), SUMS(u8), ORDER(i8)},
        [SC_INT16]      = {MOVES(u16), SUMS(u16), ORDER(i16)},
        [SC_INT32]      = {MOVES(u32), SUMS(u32), ORDER(i32), INDEX(i32)},
        [SC_INT64]      = {MOVES(u64), SUMS(u64), ORDER(i64), INDEX(i64)},
        [SC_FLOAT16]    = {MOVES(u16), .widen = widen_float16, .narrow = narrow_float16},
        [SC_BFLOAT16]   = {MOVES(u16), .widen = widen_bfloat16, .narrow = narrow_bfloat16},
        [SC_FLOAT32]    = {MOVES(u32), SUMS(f32), ORDER(f32)},
        [SC_FLOAT64]    = {MOVES(u64), SUMS(f64), ORDER(f64)},
        [SC_COMPLEX64]  = {MOVES(c64), SUMS(c64), .divide = divide_c64},
        [SC_COMPLEX128] = {MOVES(c128), SUMS(c128), .divide = divide_c128},
    },
    .bins_of = bins_of,
    .offset_keys = offset_keys,
    .stream = stream,
    .fence = fence,
};
/* clang-format on */
