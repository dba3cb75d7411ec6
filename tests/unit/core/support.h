/* What core's tests share. */
#ifndef TESTS_CORE_SUPPORT_H
#define TESTS_CORE_SUPPORT_H

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"

#include <scatter/scatter.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

typedef struct rng {
    uint64_t state;
} rng;

uint64_t random_bits(rng *source);

/* Both ends included. */
int64_t random_between(rng *source, int64_t low, int64_t high);

bool one_in(rng *source, int64_t times);

/* Aligned to a cache line, and exactly as long as asked, so that a sanitizer sees an overrun. */
void *allocate(size_t size);

sc_runtime *new_runtime(unsigned workers, const char *isa);

/* DENSE(SC_FLOAT32, 2, 3) */
#define DENSE(dtype, ...)                                                                          \
    dense_layout(dtype, SC_COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
sc_layout dense_layout(sc_dtype dtype, int rank, const int64_t *shape);

/* Of the element that is `position`-th in row-major order. */
int64_t offset_of(const sc_layout *layout, int64_t position);

/* In an sc_request's initialiser: ARGS({"dim", SC_INT(0)}) */
#define ARGS(...)                                                                                  \
    .args = (sc_arg[]){__VA_ARGS__}, .arg_count = SC_COUNT_OF(((sc_arg[]){__VA_ARGS__}))

/* Phase one, which must succeed. */
sc_plan *plan_of(sc_runtime *runtime, const char *op, sc_request request);

/* `message` is a part of the error's. */
void assert_error(sc_status status, const sc_error *error, sc_status expected, const char *field,
                  const char *message);

/* A fixture whose state is a runtime with three workers. */
int start_runtime(void **state);
int stop_runtime(void **state);

/* Phase two, with a workspace of its own. */
sc_status execute(const sc_plan *plan, sc_binding binding, sc_error *error);

#endif
