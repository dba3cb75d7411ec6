/* One build of the kernels. The compiler's flags decide which. */
#include "kernels/kernels.h"

#include "base/checked.h"
#include "base/half.h"

#include <math.h>
#include <string.h>

#ifdef SC_BUILD_AVX2
#define KERNELS sc_kernels_avx2
#define ISA "avx2"
#else
#define KERNELS sc_kernels_portable
#define ISA "portable"
#endif

#include "kernels/vector.inc"

#include "kernels/arithmetic.inc"
#include "kernels/widths.inc"

#include "kernels/prefetch.inc"
#include "kernels/rows.inc"
#include "kernels/stream.inc"

#include "kernels/scatter.inc"
#include "kernels/walk.inc"

#include "kernels/division.inc"
#include "kernels/fold.inc"
#include "kernels/gather.inc"
#include "kernels/halves.inc"
#include "kernels/indices.inc"
#include "kernels/keys.inc"
#include "kernels/magnitudes.inc"
#include "kernels/steps.inc"

/* clang-format off */
#define REDUCER(which, name, identity) \
    .reduce[SC_REDUCE_##which] = {name##_rows, name##_row, identity}
#define EXACT(type, identity) &(const type){identity}
#define MOVES(type, part) REDUCER(NONE, replace_##part, NULL), .copy = copy_##type
#define SUMS(part, type, zero, one) REDUCER(ADD, add_##part, zero), REDUCER(MUL, mul_##type, one), \
    .reduce[SC_REDUCE_MEAN] = {mean_##part##_rows, add_##part##_row, NULL}
#define ORDER(type, least, most) \
    REDUCER(MAX, max_##type, EXACT(type, least)), REDUCER(MIN, min_##type, EXACT(type, most))
#define NUMBER(type, least, most) \
    ORDER(type, least, most), .divide = divide_##type, .average = average_##type
#define INTEGER(type, bits, least, most) MOVES(bits, bits), NUMBER(type, least, most), \
    SUMS(bits, bits, EXACT(bits, 0), EXACT(bits, 1)), .as_int64 = as_int64_##type
#define FOLD(which, name) .fold[SC_REDUCE_##which] = fold_##name
#ifdef SC_BUILD_COMPACT
#define FOLDS(type) .fold = {NULL}
#define FLOAT32_FOLDS FOLD(ADD, add_f32), FOLD(MEAN, add_f32)
#else
#define FOLDS(type) \
    FOLD(ADD, add_##type), FOLD(MEAN, add_##type), FOLD(MAX, max_##type), FOLD(MIN, min_##type)
#define FLOAT32_FOLDS FOLDS(f32)
#endif
#define WIDENING(which, name) .reduce[SC_REDUCE_##which].rows = name##_rows
#define FLOAT(type, bits) MOVES(bits, bits), NUMBER(type, -INFINITY, INFINITY), \
    SUMS(type, type, NULL, NULL), .largest = largest_##type, \
    .step = {sgd_##type, adagrad_##type, row_adagrad_##type, adam_##type}
#define HALF(type, name, infinity) MOVES(u16, u16), ORDER(type, 0x8000 | (infinity), infinity), \
    .widen = widen_##name, .narrow = narrow_##name, .largest = largest_##type, \
    .round_randomly = round_randomly_##name, FOLDS(type), \
    WIDENING(ADD, add_##type), WIDENING(MEAN, mean_##type), WIDENING(MUL, mul_##type)
#define INTEGER_WALKS(bits) CELL_WALK(NONE, replace_##bits) CELL_WALK(ADD, add_##bits)
#define FLOAT_WALKS(type, bits, walks) CELL_WALK(NONE, replace_##bits) CELL_WALK(MIN, min_##type) \
    walks(ADD, add_##type) walks(MEAN, mean_##type) walks(MAX, max_##type)
#define COMPLEX(type, part) MOVES(type, u64), SUMS(part, type, NULL, NULL)
#define INDEX(type, resolver) .resolve = (resolver), .uniform = uniform_##type
#define KEY(type) .pack = pack_##type, .unpack = unpack_##type

_Static_assert(SC_DTYPE_COUNT == SC_FLOAT8_E5M2 + 1, "every dtype needs a row here");

const sc_kernels KERNELS = {
    .isa = ISA,
    .of = {
        [SC_BOOL]          = {MOVES(u8, u8), REDUCER(ADD, any_u8, NULL), REDUCER(MAX, any_u8, NULL),
                                             REDUCER(MUL, all_u8, NULL), REDUCER(MIN, all_u8, NULL)},
        [SC_UINT8]         = {INTEGER(u8, u8, 0, UINT8_MAX), KEY(u8)},
        [SC_UINT16]        = {INTEGER(u16, u16, 0, UINT16_MAX), KEY(u16)},
        [SC_UINT32]        = {INTEGER(u32, u32, 0, UINT32_MAX), KEY(u32)},
        [SC_UINT64]        = {INTEGER(u64, u64, 0, UINT64_MAX)},
        [SC_INT8]          = {INTEGER(i8, u8, INT8_MIN, INT8_MAX)},
        [SC_INT16]         = {INTEGER(i16, u16, INT16_MIN, INT16_MAX)},
        [SC_INT32]         = {INTEGER(i32, u32, INT32_MIN, INT32_MAX), INDEX(i32, resolve_i32),
                              INTEGER_WALKS(u32)},
        [SC_INT64]         = {INTEGER(i64, u64, INT64_MIN, INT64_MAX), INDEX(i64, resolve_wide),
                              INTEGER_WALKS(u64)},
        [SC_FLOAT8_E4M3FN] = {MOVES(u8, u8)},
        [SC_FLOAT8_E5M2]   = {MOVES(u8, u8)},
        [SC_FLOAT16]       = {HALF(f16, float16, 0x7c00), FLOAT_WALKS(f16, u16, ROW_WALKS)},
        [SC_BFLOAT16]      = {HALF(bf16, bfloat16, 0x7f80), FLOAT_WALKS(bf16, u16, CELL_WALK)},
        [SC_FLOAT32]       = {FLOAT(f32, u32), FLOAT32_FOLDS, FLOAT_WALKS(f32, u32, ROW_WALKS)},
        [SC_FLOAT64]       = {FLOAT(f64, u64), FOLDS(f64), FLOAT_WALKS(f64, u64, ROW_WALKS)},
        [SC_COMPLEX64]     = {COMPLEX(c64, f32)},
        [SC_COMPLEX128]    = {COMPLEX(c128, f64)},
    },
    GATHER_WALKS
    .gather = gather,
    .bins_of = bins_of,
    .sift = sift,
    .sift_changes = sift_changes,
    .stream = stream,
    .fence = fence,
};
/* clang-format on */
