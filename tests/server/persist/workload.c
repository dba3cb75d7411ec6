#include "workload.h"

#include "base/checked.h"
#include "base/layout.h"

#include <glob.h>
#include <sched.h>
#include <xxhash.h>

static const char *const names[] = {"a", "b", "moved", "pad", "r", "s", "scratch", "table"};

workload run;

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

bool node_start(node *self, const char *folder, st_durability durability)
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

void node_stop(node *self, recording *tape, bool killed)
{
    tape->dead = killed;
    st_snapshots_stop(self->snapshots);
    st_snapshots_close(self->snapshots);
    st_state_destroy(self->state);
    tape->dead = false;
}

/* Notes */

uint64_t hash_tensors(st_state *state)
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

bool add_key(void *sum, wire_span encoded)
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
    node_stop(&run.node, run.tape, true);
    if (node_start(&run.node, run.folder.text, run.durability) &&
        hash_tensors(STATE) + run.keys == run.notes[run.calls])
        run.answered_at[run.calls] = run.tape->count;
    else
        REQUIRE(run.failing);
}

static void restart_after_stop(void)
{
    note(outcome(erase(STATE, "pad")), 0);
    node_stop(&run.node, run.tape, false);
    if (node_start(&run.node, run.folder.text, run.durability)) {
        add_rows(3, 4);
        answer();
    }
}

void run_workload(st_durability durability, long failing)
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
    node_start(&run.node, run.folder.text, durability);
    for (size_t i = 0; i < SC_COUNT_OF(parts) && !is_over(); i++)
        parts[i]();
    node_stop(&run.node, run.tape, true);
}

void discard_workload(void)
{
    scratch_remove(run.folder.text);
    scratch_remove(run.image.text);
    recording_release(run.tape);
}
