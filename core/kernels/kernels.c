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
#include "kernels/picks.inc"
#include "kernels/stream.inc"

/* clang-format off */
#define REDUCER(which, name, type, identity) \
    .reduce[SC_REDUCE_##which] = \
        {name##_##type##_row, name##_##type##_keyed, name##_##type##_picked, identity}
#define EXACT(type, identity) &(const type){identity}
#define MOVES(type) REDUCER(NONE, replace, type, NULL), \
    .copy = copy_##type, .deal = deal_##type, .gather = gather_##type
#define SUMS(type, zero, one) \
    REDUCER(ADD, add, type, zero), REDUCER(MEAN, add, type, NULL), REDUCER(MUL, mul, type, one)
#define WRAPPING(type) SUMS(type, EXACT(type, 0), EXACT(type, 1))
#define ROUNDING(type) SUMS(type, NULL, NULL)
#define ORDER(type, least, most) REDUCER(MAX, max, type, EXACT(type, least)), \
    REDUCER(MIN, min, type, EXACT(type, most)), .divide = divide_##type
#define INDEX(type, resolver) .resolve = (resolver), .uniform = uniform_##type

const sc_kernels KERNELS = {
    .isa = ISA,
    .of = {
        [SC_BOOL]       = {MOVES(u8), REDUCER(ADD, any, u8, NULL), REDUCER(MAX, any, u8, NULL),
                                      REDUCER(MUL, all, u8, NULL), REDUCER(MIN, all, u8, NULL)},
        [SC_UINT8]      = {MOVES(u8), WRAPPING(u8), ORDER(u8, 0, UINT8_MAX)},
        [SC_INT8]       = {MOVES(u8), WRAPPING(u8), ORDER(i8, INT8_MIN, INT8_MAX)},
        [SC_INT16]      = {MOVES(u16), WRAPPING(u16), ORDER(i16, INT16_MIN, INT16_MAX)},
        [SC_INT32]      = {MOVES(u32), WRAPPING(u32), ORDER(i32, INT32_MIN, INT32_MAX),
                           INDEX(i32, resolve_i32)},
        [SC_INT64]      = {MOVES(u64), WRAPPING(u64), ORDER(i64, INT64_MIN, INT64_MAX),
                           INDEX(i64, resolve_wide)},
        [SC_FLOAT16]    = {MOVES(u16), .widen = widen_float16, .narrow = narrow_float16},
        [SC_BFLOAT16]   = {MOVES(u16), .widen = widen_bfloat16, .narrow = narrow_bfloat16},
        [SC_FLOAT32]    = {MOVES(u32), ROUNDING(f32), ORDER(f32, -INFINITY, INFINITY)},
        [SC_FLOAT64]    = {MOVES(u64), ROUNDING(f64), ORDER(f64, -INFINITY, INFINITY)},
        [SC_COMPLEX64]  = {MOVES(c64), ROUNDING(c64), .divide = divide_c64},
        [SC_COMPLEX128] = {MOVES(c128), ROUNDING(c128), .divide = divide_c128},
    },
    .bins_of = bins_of,
    .offset_keys = offset_keys,
    .list_picks = list_picks,
    .stream = stream,
    .fence = fence,
};
/* clang-format on */
