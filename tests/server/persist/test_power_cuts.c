/*
 * Every folder that a power cut could leave must recover to one of the workload's notes, and to
 * none before that of the last call that had been answered.
 */
#include "base/checked.h"
#include "workload.h"

#include <xxhash.h>

#ifndef SUBSET_STEP
#define SUBSET_STEP 1
#endif

enum { EVERY_SUBSET_UP_TO = 5, RANDOM_SUBSETS = 12 };

/* Recovery */

static size_t answered_by(size_t cut)
{
    size_t calls = run.calls;
    while (calls > 0 && (run.answered_at[calls] == 0 || run.answered_at[calls] > cut))
        calls--;
    return calls;
}

/* Recovers from an image, and records that on `*tape`. Gives the calls that it has, or else -1. */
static long recover(const recording *from, const power_cut *how, recording **tape,
                    wire_fault *fault)
{
    build_image(from, how, run.image.text);
    *tape = record(run.image.text);
    node recovered;
    long calls = -1;
    if (node_start(&recovered, run.image.text, ST_DURABILITY_SYNC)) {
        uint64_t hash = hash_store(recovered.state);
        REQUIRE(st_store_id(st_state_store(recovered.state)) == run.store_id);
        for (calls = (long)run.calls; calls >= 0 && run.notes[calls] != hash;)
            calls--;
    }
    *fault = recovered.fault;
    node_stop(&recovered, *tape, true);
    return calls;
}

static size_t images;

static bool survives(const recording *from, const power_cut *how, size_t answered)
{
    recording *tape;
    wire_fault fault;
    long calls = recover(from, how, &tape, &fault);
    recording_release(tape);
    images++;
    if (calls < (long)answered && !how->unflushed)
        print_error("cut %zu, kept %llx, tear %u: %ld calls of %zu answered. %s\n", how->cut,
                    (unsigned long long)how->kept, how->tear, calls, answered, fault.message);
    return calls >= (long)answered;
}

/* Every subset of a few unflushed events. Of many: none, all, all but one, one, and some more. */
static bool survives_all(const recording *from, power_cut how, size_t answered)
{
    size_t count = count_unflushed(from, &how);
    bool is_few = count <= EVERY_SUBSET_UP_TO;
    size_t subsets = is_few ? (size_t)1 << count : 2 * (count + 1) + RANDOM_SUBSETS;
    for (size_t i = 0; i < subsets; i++) {
        if (!how.unflushed && i % SUBSET_STEP != 0)
            continue;
        uint64_t one = i / 2 < count ? UINT64_C(1) << i / 2 % 64 : 0;
        uint64_t random = XXH3_64bits_withSeed(&i, sizeof i, how.cut);
        how.kept = is_few ? i : i / 2 > count ? random : i % 2 ? one : ~one;
        if (!survives(from, &how, answered))
            return false;
    }
    how.kept = UINT64_MAX;
    for (how.tear = 1; how.tear <= 3 && count > 0; how.tear++)
        if (!survives(from, &how, answered))
            return false;
    return true;
}

/* A cut just before a flush can leave all that an earlier one could, back to the last flush. */
static bool is_worth_cutting(const recording *tape, size_t cut)
{
    return cut == tape->count || tape->events[cut].kind >= FLUSH;
}

static bool survives_every_cut(const char *unflushed)
{
    for (size_t cut = 0; cut <= run.tape->count; cut++)
        if (is_worth_cutting(run.tape, cut) &&
            !survives_all(run.tape, (power_cut){cut, .unflushed = unflushed}, answered_by(cut)))
            return false;
    return true;
}

/* The tests */

static void every_power_cut_leaves_a_prefix_with_all_answered_calls(void **script)
{
    for (st_durability mode = ST_DURABILITY_LAZY; mode <= ST_DURABILITY_SYNC; mode++) {
        run_workload(*script, mode, 0);
        assert_true(run.refusals == 0 && (run.slow_has_written || *script == tables_script));
        assert_int_equal(answered_by(run.tape->count), run.calls);
        images = 0;
        assert_true(survives_every_cut(NULL));
        print_message("%zu calls, %zu events, %zu images\n", run.calls, run.tape->count, images);
        discard_workload();
    }
}

/* What a finished recovery has shown may not be taken back either. */
static void so_does_a_second_one_during_recovery(void **unused)
{
    (void)unused;
    run_workload(tensors_script, ST_DURABILITY_LAZY, 0);
    images = 0;
    for (size_t first = 0; first <= run.tape->count; first++) {
        if (!is_worth_cutting(run.tape, first))
            continue;
        recording *tape;
        wire_fault fault;
        long shown = recover(run.tape, &(power_cut){first, UINT64_MAX, .tear = (unsigned)first % 3},
                             &tape, &fault);
        assert_true(shown >= (long)answered_by(first));
        for (size_t cut = tape->adopted; cut <= tape->count; cut++)
            if (is_worth_cutting(tape, cut))
                assert_true(survives_all(tape, (power_cut){.cut = cut},
                                         cut == tape->count ? (size_t)shown : answered_by(first)));
        recording_release(tape);
    }
    print_message("%zu images\n", images);
    discard_workload();
}

static void taking_out_any_kind_of_flush_is_noticed(void **unused)
{
    (void)unused;
    const char *const paths[] = {"log/*.log",    "log/new", "log/*.body", "tensors/*",
                                 "manifest.new", ".",       "log",        "tensors"};
    run_workload(tensors_script, ST_DURABILITY_SYNC, 0);
    for (size_t i = 0; i < SC_COUNT_OF(paths); i++)
        if (survives_every_cut(paths[i]))
            fail_msg("nothing was lost without the flushes of %s", paths[i]);
    discard_workload();
}

static void any_step_of_the_disk_may_fail(void **script)
{
    size_t fatal = 0;
    long nth = 0;
    for (bool came_about = true; came_about; discard_workload()) {
        run_workload(*script, ST_DURABILITY_SYNC, ++nth);
        came_about = run.tape->countdown <= 0;
        fatal += run.node.log_failed;
        size_t cut = run.tape->count;
        assert_true(survives(run.tape, &(power_cut){cut, .kept = 0}, answered_by(cut)));
        assert_true(survives(run.tape, &(power_cut){cut, .kept = UINT64_MAX}, answered_by(cut)));
    }
    print_message("%ld steps failed in turn, %zu of them in the log\n", nth - 1, fatal);
    assert_true(fatal > 10);
}

/* Opens an old folder while the `failing`th step of the disk fails. Gives the steps. */
static recording *convert(const recording *old, long failing)
{
    build_image(old, &(power_cut){.cut = old->count}, run.folder.text);
    recording *tape = record(run.folder.text);
    tape->countdown = failing;
    if (node_start(&run.node, run.folder.text, ST_DURABILITY_SYNC) && !failing) {
        run.notes[0] = hash_store(run.node.state);
        run.store_id = st_store_id(st_state_store(run.node.state));
    }
    node_stop(&run.node, tape, true);
    return tape;
}

/* test_old_folders.py checks what an undisturbed conversion gives. */
static void an_old_folder_outlives_any_mishap_in_its_conversion(void **context)
{
    const char *fixture = *context;
    prepare_workload(ST_DURABILITY_SYNC);
    recording *old = run.tape = record(FORMAT("%s/%s", FIXTURES, fixture));
    recording *tape = convert(old, 0);
    assert_int_equal(run.node.fault.cause, WIRE_OK);
    images = 0;
    for (size_t cut = tape->adopted; cut <= tape->count; cut++)
        assert_true(!is_worth_cutting(tape, cut) || survives_all(tape, (power_cut){.cut = cut}, 0));
    assert_false(survives_all(tape, (power_cut){tape->count, .unflushed = "manifest.new"}, 0));

    long steps = -tape->countdown;
    for (long nth = 1; nth <= steps; nth++) {
        recording_release(tape);
        tape = convert(old, nth);
        assert_true(survives(tape, &(power_cut){tape->count, .kept = 0}, 0));
        assert_true(survives(tape, &(power_cut){tape->count, .kept = UINT64_MAX}, 0));
    }
    print_message("%s: %ld steps, %zu images\n", fixture, steps, images);
    assert_true(steps > 10);
    recording_release(tape);
    discard_workload();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_power_cut_leaves_a_prefix_with_all_answered_calls,
                                  (void *)tensors_script),
        cmocka_unit_test_prestate(every_power_cut_leaves_a_prefix_with_all_answered_calls,
                                  (void *)tables_script),
        cmocka_unit_test(so_does_a_second_one_during_recovery),
        cmocka_unit_test(taking_out_any_kind_of_flush_is_noticed),
        cmocka_unit_test_prestate(any_step_of_the_disk_may_fail, (void *)tensors_script),
        cmocka_unit_test_prestate(any_step_of_the_disk_may_fail, (void *)tables_script),
        cmocka_unit_test_prestate(an_old_folder_outlives_any_mishap_in_its_conversion, "format-1"),
        cmocka_unit_test_prestate(an_old_folder_outlives_any_mishap_in_its_conversion,
                                  "format-2-stopped"),
        cmocka_unit_test_prestate(an_old_folder_outlives_any_mishap_in_its_conversion,
                                  "format-2-killed"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
