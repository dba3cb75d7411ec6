/*
 * Every dtype, reduction, mode, instruction set and worker count against the naive reference, bit
 * for bit. SCATTER_TEST_SEED=N draws other calls.
 */
#include "random_call.h"

#include "base/half.h"
#include "engine/cut.h"
#include "engine/program.h"
#include "ops/indexed.h"
#include "plan/plan.h"
#include "reference/reference.h"

#include <inttypes.h>
#include <math.h>

enum { ISAS = 2, POOLS = 4, RUNTIMES = ISAS * POOLS, MOST_ROUNDS = 60 };

static const sc_mode *const scatter_modes[] = {&sc_copies_mode, &sc_ascending_mode,
                                               &sc_lanes_mode,  &sc_tiles_mode,
                                               &sc_binned_mode, &sc_sorted_mode};

/* Bins that are ranges of keys, and the guess of a uniform index, count as modes of their own. */
enum {
    COPIES,
    ASCENDING,
    MODES = SC_COUNT_OF(scatter_modes),
    RANGES = MODES,
    UNIFORM,
    EVERY_MODE = (1 << (UNIFORM + 1)) - 1
};

typedef struct bench {
    rng source;
    sc_runtime *runtimes[RUNTIMES];
    unsigned reached[RUNTIMES]; /* a bit for each mode */
    int refusals, reruns;
} bench;

static ref_call reference_call(const random_call *call)
{
    return (ref_call){.op = call->op,
                      .self = as_reference(&call->self.layout, call->memory + call->self.start),
                      .index = as_reference(&call->index.layout, call->memory + call->index.start),
                      .src = as_reference(&call->values.layout, call->memory + call->values.start),
                      .src_is_scalar = call->scalar,
                      .dim = call->dim,
                      .reduce = sc_reduce_choices[call->reduce].name,
                      .bounds = sc_bounds_choices[call->bounds].name,
                      .include_self = call->include_self};
}

/* One byte for each cell of the result: whether an update names it. */
static unsigned char *touched_cells(const random_call *call)
{
    static const unsigned char no = 0, yes = 1;
    ref_call marking = reference_call(call);
    marking.reduce = "none";
    marking.self.dtype = marking.src.dtype = "uint8";
    marking.self.data = &no;
    marking.src.data = &yes;
    memset(marking.self.strides, 0, sizeof marking.self.strides);
    memset(marking.src.strides, 0, sizeof marking.src.strides);
    ref_result result;
    assert_null(ref_run(&marking, &result));
    return result.data;
}

typedef struct expectation {
    bool refused;
    unsigned char *memory;   /* all of the call's, afterwards */
    unsigned char *computed; /* for each byte: arithmetic made it, so any NaN will do */
} expectation;

static expectation expect(const random_call *call)
{
    expectation expected = {.memory = memcpy(allocate(call->size), call->memory, call->size),
                            .computed = memset(allocate(call->size), 0, call->size)};
    ref_call reference = reference_call(call);
    ref_result result;
    expected.refused = ref_run(&reference, &result) != NULL;
    if (expected.refused)
        return expected;

    size_t size = sc_dtype_size(call->out.layout.dtype);
    bool selects = call->reduce == SC_REDUCE_MAX || call->reduce == SC_REDUCE_MIN;
    bool exact = call->reduce == SC_REDUCE_NONE || (selects && size > 2);
    unsigned char *touched = exact ? NULL : touched_cells(call);
    assert_int_equal(result.bytes, sc_layout_bytes(&call->out.layout));
    for (size_t i = 0; i < result.bytes / size; i++) {
        size_t at = call->out.start + offset_of(&call->out.layout, (int64_t)i) * size;
        memcpy(expected.memory + at, (char *)result.data + i * size, size);
        memset(expected.computed + at, touched && touched[i], size);
    }
    free(touched);
    free(result.data);
    return expected;
}

static void compare(const random_call *call, const expectation *expected, const sc_plan *plan,
                    const unsigned char *memory)
{
    if (memcmp(memory, expected->memory, call->size) == 0)
        return;
    sc_dtype part = sc_dtypes[call->out.layout.dtype].part;
    for (size_t at = 0; at < call->size; at++) {
        size_t cell = at - at % sc_dtype_size(part);
        if (memory[at] == expected->memory[at] ||
            (expected->computed[at] && is_nan(part, memory + cell) &&
             is_nan(part, expected->memory + cell)))
            continue;
        fail_msg("%s %s %s of %s by %s, planned as %s on %u cores: byte %zd of the output differs",
                 call->op, sc_dtype_name(call->out.layout.dtype),
                 sc_reduce_choices[call->reduce].name,
                 sc_shape_text_of(call->self.layout.rank, call->self.layout.shape).text,
                 sc_shape_text_of(call->index.layout.rank, call->index.layout.shape).text,
                 plan->info.mode, plan->info.cores, (ssize_t)(at - call->out.start));
    }
}

static sc_plan *plan_for(sc_runtime *runtime, const random_call *call)
{
    sc_arg args[4] = {{"bounds", SC_INT(call->bounds)}};
    size_t count = 1;
    if (!call->tuples)
        args[count++] = (sc_arg){"dim", SC_INT(call->dim)};
    if (!call->gathers) {
        args[count++] = (sc_arg){"reduce", SC_INT(call->reduce)};
        args[count++] = (sc_arg){"include_self", SC_BOOLEAN(call->include_self)};
    }
    sc_request request = {.inputs = {&call->self.layout, &call->index.layout, &call->values.layout},
                          .args = args,
                          .arg_count = count,
                          .output = &call->out.layout,
                          .scalars = (uint32_t)call->scalar << SC_IN_VALUES,
                          .overlaps = call->overlaps,
                          .inplace = call->inplace,
                          .disposable_output = call->disposable};
    return plan_of(runtime, call->op, request);
}

/* Plays a reader who saves what is about to change. */
typedef struct reader {
    const unsigned char *output;
    unsigned char *saved, *is_saved;
    int64_t reach;
} reader;

static void save(void *context, uint64_t offset, uint64_t size)
{
    reader *watcher = context;
    assert_true(size > 0 && offset + size <= (uint64_t)watcher->reach);
    memcpy(watcher->saved + offset, watcher->output + offset, size);
    memset(watcher->is_saved + offset, 1, size);
}

static sc_status execute_watched(const sc_plan *plan, sc_binding *binding, const void *before)
{
    int64_t reach = sc_layout_reach(&plan->info.output);
    reader watcher = {binding->output, allocate(reach), memset(allocate(reach), 0, reach), reach};
    binding->will_write = save;
    binding->written_contexts[0] = &watcher;
    sc_status status = sc_execute(plan, binding, NULL);
    binding->written_contexts[0] = NULL;

    for (int64_t at = 0; at < reach; at++)
        if (!watcher.is_saved[at])
            watcher.saved[at] = watcher.output[at];
    assert_int_equal(memcmp(watcher.saved, before, reach), 0);
    free(watcher.saved);
    free(watcher.is_saved);
    return status;
}

/* Undoes what a call that has not succeeded may have done: written to a disposable output. */
static void restore_output(const random_call *call, unsigned char *memory)
{
    size_t size = sc_dtype_size(call->out.layout.dtype);
    int64_t count = call->disposable && !call->overlaps ? sc_layout_elements(&call->out.layout) : 0;
    for (int64_t i = 0; i < count; i++) {
        size_t at = call->out.start + offset_of(&call->out.layout, i) * size;
        memcpy(memory + at, call->memory + at, size);
    }
}

/* As in a batch. */
static sc_status execute_in_two_steps(const sc_plan *plan, const sc_binding *binding,
                                      const random_call *call, const unsigned char *memory)
{
    sc_run paused = {plan, *binding, .waits = true};
    const sc_run *refused = sc_runs_check(&paused, 1);
    assert_true(call->disposable || memcmp(memory, call->memory, call->size) == 0);
    if (!refused)
        sc_runs_apply(&paused, 1);
    return paused.error.status;
}

static void run(rng *source, const random_call *call, const expectation *expected,
                const sc_plan *plan, void *cache, bool cache_valid)
{
    size_t misalignment = random_between(source, 0, 63), size = plan->info.workspace_size;
    char *workspace = memset(allocate(misalignment + size), 0xa5, misalignment + size);
    unsigned char *memory = memcpy(allocate(call->size), call->memory, call->size);
    sc_binding binding = {.size = sizeof binding,
                          .inputs = {memory + call->self.start, memory + call->index.start,
                                     memory + call->values.start},
                          .output = memory + call->out.start,
                          .workspace = workspace + misalignment,
                          .workspace_size = size,
                          .cache = cache,
                          .cache_valid = cache_valid,
                          .exact_writes = one_in(source, 2)};
    sc_status status = one_in(source, 3)
                           ? execute_watched(plan, &binding, call->memory + call->out.start)
                       : one_in(source, 2) ? execute_in_two_steps(plan, &binding, call, memory)
                                           : sc_execute(plan, &binding, NULL);
    assert_int_equal(status, expected->refused ? SC_ERR_INVALID : SC_OK);
    if (expected->refused)
        restore_output(call, memory);
    compare(call, expected, plan, memory);
    free(memory);
    free(workspace);
}

/* Which strategy took the index shows only in a cache. */
static unsigned modes_of(const sc_plan *plan, void *cache)
{
    const sc_program *program = plan->tiling.state;
    int choice = *sc_take_choice(&(sc_arena){.memory = cache});
    const sc_strategy *strategy = &program->strategies[choice];
    unsigned modes = (unsigned)(strategy->problem.uniform > 1) << UNIFORM;
    bool ranges = strategy->cached_mode == &sc_binned_mode && strategy->tuning.binned.bits == 0;
    for (int i = 0; i < MODES; i++)
        modes |= (unsigned)(strategy->cached_mode == scatter_modes[i]) << (ranges ? RANGES : i);
    return strategy->cores == plan->runtime->workers ? modes : 0;
}

/* A machine so small that a few kilobytes are a large problem to it. */
static void shrink(sc_machine *machine, rng *source, family kind)
{
    machine->core_cache = kind == LONG_CHUNKS ? 16384 : 256 << random_between(source, 0, 3);
    machine->shared_cache = one_in(source, 3) ? 1024 : 16384;
    machine->grain = 128;
    machine->narrow_keys = one_in(source, 6) ? 8 : SC_SKIP;
}

/* Frees the call. */
static void check_drawn(bench *test, family kind, random_call first)
{
    random_call second = first;
    second.memory = memcpy(allocate(first.size), first.memory, first.size);
    refill_call(&test->source, &second);
    expectation expected[] = {expect(&first), expect(&second)};
    test->refusals += expected[0].refused;

    for (int i = 0; i < RUNTIMES; i++) {
        shrink(&test->runtimes[i]->machine, &test->source, kind);
        sc_plan *plan = plan_for(test->runtimes[i], &first);
        void *cache = one_in(&test->source, 4) ? NULL : allocate(plan->info.cache_size);
        run(&test->source, &first, &expected[0], plan, cache, false);
        if (cache && !expected[0].refused) {
            test->reached[i] |= modes_of(plan, cache);
            test->reruns++;
            run(&test->source, &second, &expected[1], plan, cache, true);
        }
        free(cache);
        sc_plan_destroy(plan);
    }
    for (int i = 0; i < 2; i++) {
        free(expected[i].memory);
        free(expected[i].computed);
    }
    free(first.memory);
    free(second.memory);
}

static void check_call(bench *test, family kind, sc_dtype dtype, sc_reduce reduce, bool gathers)
{
    check_drawn(test, kind, make_call(&test->source, kind, dtype, reduce, gathers));
}

static bool may_be_regrouped(sc_dtype dtype, sc_reduce reduce)
{
    bool integer = SC_DTYPE_BIT(dtype) & SC_INTEGER_DTYPES;
    if (reduce == SC_REDUCE_MAX || reduce == SC_REDUCE_MIN)
        return integer || sc_dtypes[dtype].kind == SC_KIND_FLOAT;
    return integer && (reduce == SC_REDUCE_ADD || reduce == SC_REDUCE_MUL);
}

static unsigned possible_modes(const sc_runtime *runtime, sc_dtype dtype, sc_reduce reduce)
{
    unsigned modes = EVERY_MODE, workers = runtime->workers;
    if (!runtime->machine.kernels->of[dtype].fold[reduce])
        modes &= ~(1U << ASCENDING);
    if (workers == 1 || !may_be_regrouped(dtype, reduce))
        modes &= ~(1U << COPIES);
    if (workers == 1 || workers > SC_MOST_RANGES)
        modes &= ~(1U << RANGES);
    return modes;
}

static unsigned missing_modes(const bench *test, sc_dtype dtype, sc_reduce reduce)
{
    unsigned missing = 0;
    for (int i = 0; i < RUNTIMES; i++)
        missing |= possible_modes(test->runtimes[i], dtype, reduce) & ~test->reached[i];
    return missing;
}

static void every_mode_agrees_on(bench *test, sc_dtype dtype, sc_reduce reduce)
{
    static const family leads_to[] = {HISTOGRAM, SORTED_ROWS, MANY_LANES,  COLUMNS,
                                      ONE_LANE,  SPARSE,      SMALL_TABLE, UNIFORM_ROWS};
    memset(test->reached, 0, sizeof test->reached);
    check_call(test, ROWS, dtype, reduce, false);
    for (int round = 0; round < MOST_ROUNDS; round++)
        for (int mode = 0; mode <= UNIFORM; mode++)
            if (round == 0 || missing_modes(test, dtype, reduce) >> mode & 1)
                check_call(test, leads_to[mode], dtype, reduce, false);
    if (missing_modes(test, dtype, reduce))
        fail_msg("%s %s never reached modes %#x on all cores", sc_dtype_name(dtype),
                 sc_reduce_choices[reduce].name, missing_modes(test, dtype, reduce));
}

static void every_mode_agrees_with_the_reference(void **state)
{
    bench *test = *state;
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++)
        for (sc_reduce reduce = 0; reduce < SC_REDUCE_COUNT; reduce++)
            if (is_defined(dtype, reduce))
                every_mode_agrees_on(test, dtype, reduce);
    assert_true(test->refusals > 0 && test->reruns > 0);
}

/* For drafts, walks and sweeps, tiles in several planes, and rows of fixed width. */
static void variants_of_the_modes_agree(void **state)
{
    static const family families[] = {HISTOGRAM,  SMALL_TABLE, LONG_LANES,  PLANES,   SHORT_ROWS,
                                      SHORT_ROWS, SHORT_LANES, FEW_COLUMNS, FEW_ROWS, SORTED_ROWS};
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++)
        for (sc_reduce reduce = 0; reduce < SC_REDUCE_COUNT; reduce++)
            for (size_t i = 0; i < SC_COUNT_OF(families) && is_defined(dtype, reduce); i++)
                check_call(*state, families[i], dtype, reduce, false);
}

static sc_walk_fn *walk_of(sc_runtime *runtime, const random_call *call)
{
    sc_plan *plan = plan_for(runtime, call);
    sc_walk_fn *walk = ((const sc_program *)plan->tiling.state)->strategies->walk;
    sc_plan_destroy(plan);
    return walk;
}

/* Draws calls until several have had this kernel. */
static void walk_agrees(bench *test, sc_walk_fn *walk, random_call like)
{
    static const family families[] = {SHORT_LANES, FEW_ROWS, LONG_LANES, SHORT_ROWS, HISTOGRAM};
    for (int round = 0, wanted = 3; wanted > 0; round++) {
        family kind = families[round % SC_COUNT_OF(families)];
        random_call call =
            make_call(&test->source, kind, like.self.layout.dtype, like.reduce, like.gathers);
        test->runtimes[POOLS]->machine.narrow_keys = SC_SKIP;
        if (walk_of(test->runtimes[POOLS], &call) == walk) {
            check_drawn(test, kind, call);
            wanted--;
        } else {
            free(call.memory);
        }
        assert_in_range(round, 0, 5000);
    }
}

static void every_walk_agrees(void **state)
{
    bench *test = *state;
    const sc_kernels *kernels = test->runtimes[POOLS]->machine.kernels;
    for (random_call like = {0}; like.self.layout.dtype < SC_DTYPE_COUNT;
         like.self.layout.dtype++) {
        const sc_dtype_kernels *own = &kernels->of[like.self.layout.dtype];
        size_t size = sc_dtype_size(like.self.layout.dtype);
        for (like.reduce = 0; like.reduce < SC_REDUCE_COUNT; like.reduce++)
            for (size_t cells = 1; cells < SC_COUNT_OF(*own->walk); cells++)
                if (own->walk[like.reduce][cells])
                    walk_agrees(test, own->walk[like.reduce][cells], like);
        if (kernels->gather_walk[size])
            walk_agrees(test, kernels->gather_walk[size],
                        (random_call){.self = like.self, .gathers = true});
    }
}

static void chunks_of_several_blocks_agree(void **state)
{
    static const sc_dtype dtypes[] = {SC_FLOAT16, SC_FLOAT32, SC_INT64};
    for (int round = 0; round < 60; round++)
        check_call(*state, LONG_CHUNKS, dtypes[round % SC_COUNT_OF(dtypes)], SC_REDUCE_ADD, false);
}

static void rows_longer_than_a_buffer_agree(void **state)
{
    for (int round = 0; round < 4; round++)
        for (sc_reduce reduce = 0; reduce < SC_REDUCE_COUNT; reduce++)
            check_call(*state, LONG_ROWS, round % 2 ? SC_FLOAT16 : SC_FLOAT64, reduce, false);
}

static void scatters_of_any_shape_agree(void **state)
{
    for (int round = 0; round < 16; round++)
        for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++)
            for (sc_reduce reduce = 0; reduce < SC_REDUCE_COUNT; reduce++)
                if (is_defined(dtype, reduce))
                    check_call(*state, round % 2 ? ANY_ALONG : ANY_TUPLES, dtype, reduce, false);
}

static void gathers_of_any_shape_agree(void **state)
{
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++)
        for (family kind = 0; kind < FAMILIES; kind++)
            for (int round = 0; round < (kind >= ANY_ALONG ? 16 : 1); round++)
                check_call(*state, kind, dtype, SC_REDUCE_NONE, true);
}

static int start(void **state)
{
    static const unsigned workers[POOLS] = {1, 2, 3, 7};
    const char *seed = getenv("SCATTER_TEST_SEED");
    bench *test = memset(allocate(sizeof *test), 0, sizeof *test);
    test->source.state = seed ? strtoull(seed, NULL, 10) : 1;
    for (int i = 0; i < RUNTIMES; i++) {
        /* The AVX-512 kernels are mostly the AVX2 ones, so the two take turns. */
        bool avx2 = i > POOLS && strcmp(sc_runtime_isa(test->runtimes[i - 1]), "avx512") == 0;
        test->runtimes[i] = new_runtime(workers[i % POOLS], i < POOLS ? "portable"
                                                            : avx2    ? "avx2"
                                                                      : "");
    }
    print_message("seed %" PRIu64 ", instruction sets %s and %s\n", test->source.state,
                  sc_runtime_isa(test->runtimes[0]), sc_runtime_isa(test->runtimes[POOLS]));
    *state = test;
    return 0;
}

static int stop(void **state)
{
    bench *test = *state;
    for (int i = 0; i < RUNTIMES; i++)
        sc_runtime_destroy(test->runtimes[i]);
    free(test);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mode_agrees_with_the_reference),
        cmocka_unit_test(variants_of_the_modes_agree),
        cmocka_unit_test(every_walk_agrees),
        cmocka_unit_test(chunks_of_several_blocks_agree),
        cmocka_unit_test(rows_longer_than_a_buffer_agree),
        cmocka_unit_test(scatters_of_any_shape_agree),
        cmocka_unit_test(gathers_of_any_shape_agree),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
