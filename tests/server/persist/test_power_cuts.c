/*
 * A mixed workload runs on the recorder, and the tensors and keys are noted after each call. Every
 * folder that a power cut could leave must recover to one of those notes, and to none before that
 * of the last call that had been answered.
 */
#include "base/checked.h"
#include "base/layout.h"
#include "fixture.h"
#include "recorder.h"

#include <glob.h>
#include <sched.h>
#include <xxhash.h>

#ifndef SUBSET_STEP
#define SUBSET_STEP 1
#endif

enum { MOST_CALLS = 64, EVERY_SUBSET_UP_TO = 5, RANDOM_SUBSETS = 12 };

static const char *const names[] = {"a", "b", "moved", "pad", "r", "s", "scratch", "table"};

/* A store on a folder. */
typedef struct node {
    st_state *state;
    st_snapshots *snapshots;
    wire_fault fault;
    atomic_bool log_failed;
} node;

/* The workload under way. */
static struct {
    short_text folder, image;
    st_durability durability;
    node node;
    recording *tape;
    size_t calls;
    uint64_t keys;                  /* the sum of those that must come back */
    uint64_t notes[MOST_CALLS];     /* after so many calls */
    size_t answered_at[MOST_CALLS]; /* the count of events by then, or 0 */
    size_t refusals;
    long failing;
    pending *slow;
    atomic_bool slow_has_written;
} run;

static void note_failure(void *context, const wire_fault *fault)
{
    (void)fault;
    ((node *)context)->log_failed = true;
}

/* Writes in place, and then takes its time before it lets the change be committed. */
static sc_status write_slowly(const sc_compute *compute, sc_error *error)
{
    (void)error;
    compute->will_write(compute->will_write_context, 900, 40);
    memset((char *)compute->output + 900, 7, 40);
    run.slow_has_written = true;
    pause_for(run.failing ? 0.002 : 0.1);
    return SC_OK;
}

static sc_status infer_same(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[0];
    return SC_OK;
}

static const sc_port slow_input = {.name = "x", .dtypes = SC_ALL_DTYPES};
static const sc_op slow_op = {SC_OP_ABI_VERSION,
                              SC_OP_INPLACE | SC_OP_DIRECT,
                              "Slow",
                              .inputs = &slow_input,
                              .input_count = 1,
                              .output = {.name = "y", .dtypes = SC_ALL_DTYPES},
                              .infer_shape = infer_same,
                              .compute = write_slowly};

/* It breaks the rule that a direct operator announces its writes. */
static sc_status write_silently(const sc_compute *compute, sc_error *error)
{
    (void)error;
    memset((char *)compute->output + 300, 9, 8);
    return SC_OK;
}

static sc_status copy_with_one_change(const sc_compute *compute, sc_error *error)
{
    (void)error;
    memcpy(compute->output, compute->inputs[0], sc_layout_bytes(compute->signature->output));
    ((char *)compute->output)[2000]++;
    return SC_OK;
}

static void register_plug_ins(sc_runtime *runtime)
{
    static sc_op silent, copying;
    silent = copying = slow_op;
    silent.name = "Silent";
    silent.compute = write_silently;
    copying.name = "Copying";
    copying.flags = SC_OP_INPLACE;
    copying.compute = copy_with_one_change;
    REQUIRE(sc_op_register(runtime, &slow_op, 0, NULL) == SC_OK &&
            sc_op_register(runtime, &silent, 0, NULL) == SC_OK &&
            sc_op_register(runtime, &copying, 0, NULL) == SC_OK);
}

static bool start(node *self, const char *folder, st_durability durability)
{
    *self = (node){.state = state_with((st_limits){0})};
    register_plug_ins(st_state_runtime(self->state));
    st_snapshot_options options = {folder,
                                   .disk = &recorder,
                                   .durability = durability,
                                   .new_id = "0123456789abcdef",
                                   .key_ttl_ms = 3600000,
                                   .failed = note_failure,
                                   .context = self};
    self->snapshots = st_snapshots_open(st_state_store(self->state), &options, &self->fault);
    return self->snapshots != NULL;
}

static void stop(node *self, recording *tape, bool killed)
{
    tape->dead = killed;
    st_snapshots_stop(self->snapshots);
    st_snapshots_close(self->snapshots);
    st_state_destroy(self->state);
    tape->dead = false;
}

/* Notes */

static uint64_t hash_tensors(st_state *state)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < SC_COUNT_OF(names); i++) {
        st_store *store = st_state_store(state);
        st_store_lock(store);
        const st_tensor *tensor = st_store_find(store, names[i]);
        st_store_unlock(store);
        if (!st_tensor_is_durable(tensor))
            continue;
        const char *about =
            FORMAT("%s %d %d %llu %s", names[i], tensor->layout.dtype, tensor->layout.rank,
                   (unsigned long long)tensor->version, tensor->metadata ? tensor->metadata : "");
        hash = XXH3_64bits_withSeed(about, strlen(about), hash);
        hash = XXH3_64bits_withSeed(tensor->buffer.data, tensor->buffer.size, hash);
    }
    return hash;
}

static bool add_key(void *sum, wire_span encoded)
{
    st_item item;
    REQUIRE(st_item_take(&encoded, &item));
    *(uint64_t *)sum += item.receipt.key.id[0];
    return true;
}

static bool is_over(void)
{
    return !run.node.snapshots || run.node.log_failed;
}

/* Notes the store after a call. One that was refused must have changed nothing. */
static void note(st_result result, uint64_t key)
{
    run.keys += result.fault.cause == WIRE_OK ? key : 0;
    uint64_t hash = hash_tensors(run.node.state) + run.keys;
    run.refusals += result.fault.cause != WIRE_OK;
    REQUIRE(result.fault.cause == WIRE_OK || hash == run.notes[run.calls]);
    REQUIRE(++run.calls < MOST_CALLS);
    run.notes[run.calls] = hash;
}

/* Waits as a reply does under sync. A lazy log promises only what has been flushed. */
static void answer(void)
{
    st_wal *wal = st_snapshots_wal(run.node.snapshots);
    wire_fault ignored;
    if (run.durability == ST_DURABILITY_LAZY)
        st_wal_flush(wal, &ignored);
    uint64_t end = st_wal_end(wal);
    while (!st_wal_is_safe(wal, end) && !run.node.log_failed)
        sched_yield();
    if (run.durability == ST_DURABILITY_LAZY ? st_wal_stats_of(wal).flushed == end
                                             : st_wal_is_safe(wal, end))
        run.answered_at[run.calls] = run.tape->count;
}

/* The workload */

#define STATE run.node.state

static void put_keyed(const char *name, const char *json)
{
    st_key key = {.id = {UINT64_C(1) << run.calls}};
    note(outcome(put_if(STATE, name, (st_condition){.key = &key}, 0, json)), key.id[0]);
}

static void add_rows(int first, int second)
{
    note(outcome(call(STATE, "ScatterNd",
                      "{'input': 'table', 'inplace': true, 'reduce': 'add', 'indices': {'dtype': "
                      "'int32', 'data': [[%d], [%d]]}, 'updates': {'dtype': 'int32', 'shape': [2, "
                      "100], 'fill': %d}}",
                      first, second, (int)run.calls)),
         0);
}

static void resize(const char *name, int64_t rows, wire_tensor filler)
{
    st_result result;
    st_resize request = {name, rows, filler, ALWAYS};
    st_tensor_resize(STATE, &anyone, &request, &result);
    st_result_wait(&result);
    st_result_release(&result);
    note(result, 0);
}

static void move(const char *name, const char *to)
{
    st_result result;
    st_tensor_rename(STATE, &anyone, name, to, ALWAYS, &result);
    st_result_wait(&result);
    st_result_release(&result);
    note(result, 0);
}

static const wire_tensor fives = {.source = WIRE_SOURCE_FILL, .payload = {"5", 1}, .label = "fill"};
static const wire_tensor draws = {.source = WIRE_SOURCE_RANDOM,
                                  .random = {true, {0, 1}, .seed = 3, .row_step = 2}};

/* These calls are in the checkpoint and in its first segment too, so recovery must skip them. */
static void write_before_scan(void)
{
    run.tape->on_truncate = NULL;
    note(patch(STATE, "s", 0, "\4", 1), 0);
    move("s", "pad");
    resize("pad", 2, fives);
    put_keyed("s", "{'dtype': 'int8', 'data': [7, 8, 9]}");
    resize("s", 4, fives);
}

/* Runs on the checkpoint's thread, after its scan has taken the tensor and before the copy. */
static void write_under_checkpoint(const char *path)
{
    if (strncmp(path, "tensors/r.", strlen("tensors/r.")) == 0) {
        resize("r", 6, draws);
        move("s", "moved");
        note(patch(STATE, "moved", 1, "\7", 1), 0);
    } else if (strncmp(path, "tensors/b.", strlen("tensors/b.")) == 0) {
        note(outcome(erase(STATE, "b")), 0);
        put_keyed("a", "{'dtype': 'int8', 'data': [4, 5]}");
    } else if (strncmp(path, "tensors/table.", strlen("tensors/table.")) == 0) {
        note(patch(STATE, "a", 0, "\6", 1), 0);
        resize("moved", 9, fives);
        add_rows(0, 7);
        run.slow = call(STATE, "Slow", "{'x': 'table', 'inplace': true}");
        while (!run.slow_has_written && !st_result_ready(&run.slow->result))
            sched_yield();
    }
}

static void finish_snapshot(void *done, const st_snapshot_info *info, const wire_fault *fault)
{
    (void)info, (void)fault;
    *(atomic_bool *)done = true;
}

static void snapshot(bool fuzzy)
{
    atomic_bool done = false;
    st_snapshot_request request = {finish_snapshot, &done, .fuzzy = fuzzy};
    REQUIRE(st_snapshots_request(run.node.snapshots, &request));
    while (!done)
        pause_for(0.0002);
}

static void create_tensors(void)
{
    put_keyed("table", "{'dtype': 'int32', 'shape': [8, 100], 'fill': 3}");
    answer();
    put_keyed("a", "{'dtype': 'float32', 'data': [1, 2, 3], 'metadata': {'k': 'v'}}");
    put_keyed("scratch", "{'dtype': 'uint8', 'shape': [4096], 'fill': 0}");
    add_rows(1, 5);
    answer();
    note(outcome(call(STATE, "Gather",
                      "{'self': 'table', 'dim': 0, 'index': {'dtype': 'int32', "
                      "'data': [[1, 0], [5, 2]]}, 'out': 'b'}")),
         0);
    put_keyed("r",
              "{'dtype': 'float16', 'shape': [4, 3], 'random': {'uniform': [0, 1], 'seed': 1}}");
    put_keyed("s", "{'dtype': 'int8', 'data': [1, 2, 3]}");
    add_rows(2, 2);
    answer();
}

static void checkpoint_under_writes(void)
{
    run.tape->on_create = write_under_checkpoint;
    run.tape->on_truncate = run.failing ? NULL : write_before_scan; /* a failure truncates too */
    snapshot(true);
    REQUIRE(!run.tape->on_truncate);
    run.tape->on_create = NULL;
    if (run.slow)
        note(outcome(run.slow), 0);
    answer();
}

static void change_tensors(void)
{
    note(outcome(call(STATE, "Scatter",
                      "{'self': 'table', 'dim': 1, 'index': {'dtype': 'int64', "
                      "'data': [[9, 70]]}, 'src': {'dtype': 'int32', 'data': [[8, 9]]}, 'inplace': "
                      "true, 'workspace': 'scratch'}")),
         0);
    note(outcome(put_if(STATE, "a", ALWAYS, 1000, "{'dtype': 'int8', 'data': [1]}")), 0);
    answer();
    put_keyed("pad", "{'dtype': 'int8', 'shape': [0], 'fill': 1}");
    st_wal *wal = st_snapshots_wal(run.node.snapshots);
    uint64_t before = st_wal_end(wal);
    note(outcome(call(STATE, "Copying", "{'x': 'table', 'inplace': true}")), 0);
    REQUIRE(st_wal_end(wal) - before < 128);
    note(outcome(call(STATE, "Silent", "{'x': 'table', 'inplace': true}")), 0);
    resize("r", 8, draws);
    move("r", "moved");
    resize("moved", 2, fives);
    add_rows(6, 3);
    answer();
}

static void take_exact_snapshot(void)
{
    snapshot(false);
    add_rows(4, 0);
    answer();
}

static bool has_file(const char *name)
{
    glob_t found;
    bool has = glob(FORMAT("%s/tensors/%s.*", run.folder.text, name), 0, NULL, &found) == 0;
    globfree(&found);
    return has;
}

/* The file of a deleted tensor can go without a checkpoint, but that of a renamed one cannot. */
static void delete_on_a_full_disk(void)
{
    run.tape->is_full = true;
    note(patch(STATE, "scratch", 0, "\1", 1), 0);
    note(outcome(erase(STATE, "scratch")), 0);
    snapshot(true);
    REQUIRE(run.failing || !has_file("scratch"));
    move("moved", "b");
    snapshot(true);
    run.tape->is_full = false;
    answer();
}

/* A kill leaves the last call in the page cache, and the next start must flush it. */
static void restart_after_kill(void)
{
    add_rows(7, 1);
    stop(&run.node, run.tape, true);
    if (start(&run.node, run.folder.text, run.durability) &&
        hash_tensors(STATE) + run.keys == run.notes[run.calls])
        run.answered_at[run.calls] = run.tape->count;
    else
        REQUIRE(run.failing);
}

static void restart_after_stop(void)
{
    note(outcome(erase(STATE, "pad")), 0);
    stop(&run.node, run.tape, false);
    if (start(&run.node, run.folder.text, run.durability)) {
        add_rows(3, 4);
        answer();
    }
}

/* The `failing`th step of the disk fails, unless that is 0. */
static void run_workload(st_durability durability, long failing)
{
    static void (*const parts[])(void) = {
        create_tensors,      checkpoint_under_writes, change_tensors,    restart_after_kill,
        take_exact_snapshot, delete_on_a_full_disk,   restart_after_stop};
    memset(&run, 0, sizeof run);
    run.folder = scratch_create();
    run.image = scratch_create();
    run.durability = durability;
    run.tape = calloc(1, sizeof *run.tape);
    REQUIRE(run.tape);
    record_to(run.tape, run.folder.text);
    run.tape->countdown = run.failing = failing;
    start(&run.node, run.folder.text, durability);
    for (size_t i = 0; i < SC_COUNT_OF(parts) && !is_over(); i++)
        parts[i]();
    stop(&run.node, run.tape, true);
}

static void discard_workload(void)
{
    scratch_remove(run.folder.text);
    scratch_remove(run.image.text);
    recording_release(run.tape);
}

/* Recovery */

static size_t answered_by(size_t cut)
{
    size_t calls = run.calls;
    while (calls > 0 && (run.answered_at[calls] == 0 || run.answered_at[calls] > cut))
        calls--;
    return calls;
}

/* Recovers from an image, and records that on `tape`. Gives the calls that it has, or else -1. */
static long recover(const recording *from, const power_cut *how, recording *tape, wire_fault *fault)
{
    build_image(from, how, run.image.text);
    record_to(tape, run.image.text);
    node recovered;
    long calls = -1;
    if (start(&recovered, run.image.text, ST_DURABILITY_SYNC)) {
        uint64_t hash = hash_tensors(recovered.state);
        st_snapshots_each_receipt(recovered.snapshots, add_key, &hash);
        for (calls = (long)run.calls; calls >= 0 && run.notes[calls] != hash;)
            calls--;
    }
    *fault = recovered.fault;
    stop(&recovered, tape, true);
    return calls;
}

static size_t images;

static bool survives(const recording *from, const power_cut *how, size_t answered)
{
    recording *tape = calloc(1, sizeof *tape);
    REQUIRE(tape);
    wire_fault fault;
    long calls = recover(from, how, tape, &fault);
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

static void every_power_cut_leaves_a_prefix_with_all_answered_calls(void **unused)
{
    (void)unused;
    for (st_durability mode = ST_DURABILITY_LAZY; mode <= ST_DURABILITY_SYNC; mode++) {
        run_workload(mode, 0);
        assert_true(run.refusals == 0 && run.slow_has_written);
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
    run_workload(ST_DURABILITY_LAZY, 0);
    images = 0;
    for (size_t first = 0; first <= run.tape->count; first++) {
        if (!is_worth_cutting(run.tape, first))
            continue;
        recording *tape = calloc(1, sizeof *tape);
        REQUIRE(tape);
        wire_fault fault;
        long shown = recover(run.tape, &(power_cut){first, UINT64_MAX, .tear = (unsigned)first % 3},
                             tape, &fault);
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
    const char *const paths[] = {"log/*.log", "log/new", "tensors/*", "manifest.new",
                                 ".",         "log",     "tensors"};
    run_workload(ST_DURABILITY_SYNC, 0);
    for (size_t i = 0; i < SC_COUNT_OF(paths); i++)
        if (survives_every_cut(paths[i]))
            fail_msg("nothing was lost without the flushes of %s", paths[i]);
    discard_workload();
}

static void any_step_of_the_disk_may_fail(void **unused)
{
    (void)unused;
    size_t fatal = 0;
    long nth = 0;
    for (bool came_about = true; came_about; discard_workload()) {
        run_workload(ST_DURABILITY_SYNC, ++nth);
        came_about = run.tape->countdown <= 0;
        fatal += run.node.log_failed;
        size_t cut = run.tape->count;
        assert_true(survives(run.tape, &(power_cut){cut, .kept = 0}, answered_by(cut)));
        assert_true(survives(run.tape, &(power_cut){cut, .kept = UINT64_MAX}, answered_by(cut)));
    }
    print_message("%ld steps failed in turn, %zu of them in the log\n", nth - 1, fatal);
    assert_true(fatal > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_power_cut_leaves_a_prefix_with_all_answered_calls),
        cmocka_unit_test(so_does_a_second_one_during_recovery),
        cmocka_unit_test(taking_out_any_kind_of_flush_is_noticed),
        cmocka_unit_test(any_step_of_the_disk_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
