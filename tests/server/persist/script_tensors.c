/* Every kind of change to plain tensors. */
#include "workload.h"

#include "base/checked.h"

#include <glob.h>
#include <sched.h>

/* Both are too large for the log. */
#define LARGE "{'dtype': 'int64', 'data': [1, 2, 3, 4, 5, 6, 7, 8, %d]}"

static void patch_much(void)
{
    char bytes[3300];
    memset(bytes, (int)run.calls, sizeof bytes);
    note(patch(STATE, "scratch", run.calls, bytes, sizeof bytes));
}

static void add_rows(int first, int second)
{
    note(outcome(call(STATE, "ScatterNd",
                      "{'input': 'table', 'inplace': true, 'reduce': 'add', 'indices': {'dtype': "
                      "'int32', 'data': [[%d], [%d]]}, 'updates': {'dtype': 'int32', 'shape': [2, "
                      "100], 'fill': %d}}",
                      first, second, (int)run.calls)));
}

/* Under a key. It changes "table" and "scratch", creates one tensor, and renames or deletes one. */
static void run_batch(const char *created, const char *moved, const char *to)
{
    pending *calls[] = {
        draft(STATE, "ScatterNd",
              "{'input': 'table', 'inplace': true, 'reduce': 'add', 'indices': {'dtype': 'int32', "
              "'data': [[2], [6]]}, 'updates': {'dtype': 'int32', 'shape': [2, 100], 'fill': 1}}"),
        draft(STATE, "GatherNd",
              "{'input': {'dtype': 'int64', 'data': [[1, 2, 3, 4, 5, 6, 7]]}, 'indices': {'dtype': "
              "'int32', 'data': [0]}, 'out': '%s'}",
              created),
        draft(STATE, "ScatterNd",
              "{'input': 'scratch', 'inplace': true, 'indices': {'dtype': 'int32', 'data': [9]}, "
              "'updates': {'dtype': 'uint8', 'shape': [], 'fill': %d}}",
              (int)run.calls)};
    const st_batch_item items[] = {{.call = &calls[0]->call},
                                   {.name = moved, .to = to},
                                   {.call = &calls[1]->call},
                                   {.call = &calls[2]->call}};
    st_keys *keys = st_store_keys(st_state_store(STATE));
    st_key_id id = {.hash = {UINT64_C(1) << run.calls}};
    st_receipt receipt = {0};
    st_caller caller = {.receipt = &receipt};
    st_result result;
    REQUIRE(st_keys_claim(keys, &id, false, &receipt.key, &result.fault) == ST_KEY_CLAIMED);
    st_batch_run(STATE, &caller, items, SC_COUNT_OF(items), false, &result);
    st_result_wait(&result);
    st_result_release(&result);
    st_key_finish(keys, receipt.key);
    for (size_t i = 0; i < SC_COUNT_OF(calls); i++)
        outcome(calls[i]);
    note(result);
}

/* These calls are in the checkpoint and in its first segment too, so recovery must skip them. */
static void write_before_scan(void)
{
    run.tape->on_truncate = NULL;
    note(patch(STATE, "s", 0, "\4", 1));
    move("s", "pad");
    resize("pad", 2, fives);
    put_once("s", "{'dtype': 'int8', 'data': [7, 8, 9]}");
    resize("s", 4, fives);
    patch_much();
}

/* Runs on the checkpoint's thread, after its scan has taken the tensor and before the copy. */
static void write_under_checkpoint(const char *path)
{
    if (strncmp(path, "tensors/r.", strlen("tensors/r.")) == 0) {
        resize("r", 6, draws);
        move("s", "moved");
        note(patch(STATE, "moved", 1, "\7", 1));
    } else if (strncmp(path, "tensors/b.", strlen("tensors/b.")) == 0) {
        note(outcome(erase(STATE, "b")));
        put_once("a", "{'dtype': 'int8', 'data': [4, 5]}");
    } else if (strncmp(path, "tensors/table.", strlen("tensors/table.")) == 0) {
        note(patch(STATE, "a", 0, "\6", 1));
        resize("moved", 9, fives);
        put_once("large", FORMAT(LARGE, 2));
        patch_much();
        add_rows(0, 7);
        run_batch("w.next", "w.made", "w.live");
        run.slow = call(STATE, "Slow", "{'x': 'table', 'inplace': true}");
        while (!run.slow_has_written && !st_result_ready(&run.slow->result))
            sched_yield();
    }
}

static void create_tensors(void)
{
    put_once("table", "{'dtype': 'int32', 'shape': [8, 100], 'fill': 3}");
    answer();
    put_once("a", "{'dtype': 'float32', 'data': [1, 2, 3], 'metadata': {'k': 'v'}}");
    put_once("scratch", "{'dtype': 'uint8', 'shape': [4096], 'fill': 0}");
    add_rows(1, 5);
    answer();
    note(outcome(call(STATE, "Gather",
                      "{'self': 'table', 'dim': 0, 'index': {'dtype': 'int32', "
                      "'data': [[1, 0], [5, 2]]}, 'out': 'b'}")));
    put_once("r",
             "{'dtype': 'float16', 'shape': [4, 3], 'random': {'uniform': [0, 1], 'seed': 1}}");
    put_once("s", "{'dtype': 'int8', 'data': [1, 2, 3]}");
    put_once("large", FORMAT(LARGE, 1));
    add_rows(2, 2);
    put_once("w.next", "{'dtype': 'int8', 'data': [1]}");
    run_batch("w.made", "w.next", "w.live");
    answer();
}

static void checkpoint_under_writes(void)
{
    outwait_checkpoint();
    run.tape->on_create = write_under_checkpoint;
    run.tape->on_truncate = run.failing ? NULL : write_before_scan; /* a failure truncates too */
    snapshot(true);
    REQUIRE(!run.tape->on_truncate);
    if (run.slow)
        note(outcome(run.slow));
    answer();
}

static void change_tensors(void)
{
    note(outcome(call(STATE, "Scatter",
                      "{'self': 'table', 'dim': 1, 'index': {'dtype': 'int64', "
                      "'data': [[9, 70]]}, 'src': {'dtype': 'int32', 'data': [[8, 9]]}, 'inplace': "
                      "true, 'workspace': 'scratch'}")));
    note(outcome(put_if(STATE, "a", ALWAYS, 1000, "{'dtype': 'int8', 'data': [1]}")));
    answer();
    put_once("pad", "{'dtype': 'int8', 'shape': [0], 'fill': 1}");
    st_wal *wal = st_snapshots_redo(run.node.snapshots)->wal;
    uint64_t before = st_wal_end(wal);
    note(outcome(call(STATE, "Copying", "{'x': 'table', 'inplace': true}")));
    REQUIRE(st_wal_end(wal) - before < 128);
    note(outcome(call(STATE, "Silent", "{'x': 'table', 'inplace': true}")));
    resize("r", 8, draws);
    move("r", "moved");
    resize("moved", 2, fives);
    note(outcome(put_if(STATE, "passing", ALWAYS, 1000, FORMAT(LARGE, 3))));
    move("passing", "large");
    put_once("b", FORMAT(LARGE, 4));
    move_for("large", "b", 1000);
    add_rows(6, 3);
    run_batch("w.made", "w.live", NULL);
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

/* The files of a deleted tensor go without a checkpoint, but that of a renamed one cannot. */
static void delete_on_a_full_disk(void)
{
    run.tape->is_full = true;
    patch_much();
    note(patch(STATE, "table", 0, "\1", 1));
    note(outcome(erase(STATE, "scratch")));
    snapshot(true);
    REQUIRE(run.failing || !has_file("scratch"));
    move("moved", "b");
    snapshot(true);
    run.tape->is_full = false;
    answer();
}

static void kill_after_a_call(void)
{
    add_rows(7, 1);
    restart_after_kill();
}

static void restart_after_stop(void)
{
    note(outcome(erase(STATE, "pad")));
    node_stop(&run.node, run.tape, false);
    if (node_start(&run.node, run.folder.text, run.durability)) {
        add_rows(3, 4);
        answer();
    }
}

const act tensors_script[] = {
    create_tensors,      checkpoint_under_writes, change_tensors,     kill_after_a_call,
    take_exact_snapshot, delete_on_a_full_disk,   restart_after_stop, NULL};
