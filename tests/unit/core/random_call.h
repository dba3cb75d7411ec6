/* Seeded calls of the built-in operators, with all their operands in one block of memory. */
#ifndef TESTS_CORE_RANDOM_CALL_H
#define TESTS_CORE_RANDOM_CALL_H

#include "support.h"

#include "reference/reference.h"

/* Kinds of shape. Each of the first few leads the planner to a different mode. */
typedef enum family {
    MANY_LANES,
    COLUMNS,
    ONE_LANE,
    SPARSE,
    ROWS,
    UNIFORM_ROWS,
    SORTED_ROWS,
    HISTOGRAM,
    SMALL_TABLE,
    LONG_LANES,
    PLANES,
    SHORT_ROWS,
    SHORT_LANES,
    FEW_COLUMNS,
    FEW_ROWS,
    LONG_ROWS,
    LONG_CHUNKS,
    ANY_ALONG,
    ANY_TUPLES,
    FAMILIES,
} family;

typedef struct operand {
    sc_layout layout;
    size_t start; /* in bytes, within the call's memory */
} operand;

typedef struct random_call {
    const char *op;
    bool gathers, tuples, scalar, inplace, disposable;
    int64_t dim;
    sc_reduce reduce;
    bool include_self;
    sc_bounds bounds;
    uint32_t overlaps;
    operand self, index, values, out;
    unsigned char *memory; /* the caller frees it */
    size_t size;
} random_call;

/* Permutes the axes and leaves gaps; an input may also be broadcast. */
void scramble_strides(rng *source, sc_layout *layout, bool may_broadcast);

/* Mostly the two that have fast paths of their own. */
sc_dtype any_index_dtype(rng *source);

/* The bits of one number. `wild` ones include infinities, denormals and NaNs. */
uint64_t random_part(rng *source, sc_dtype dtype, bool wild);

random_call make_call(rng *source, family kind, sc_dtype dtype, sc_reduce reduce, bool gathers);

/* Gives all but the index new contents. */
void refill_call(rng *source, random_call *call);

ref_tensor as_reference(const sc_layout *layout, const void *data);

bool is_nan(sc_dtype part, const unsigned char *cell);

bool is_defined(sc_dtype dtype, sc_reduce reduce);

#endif
