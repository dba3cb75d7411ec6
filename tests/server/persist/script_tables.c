/* Every kind of change to keyed tables and to parts. */
#include "workload.h"

#include "proto/tensor/safetensors.h"
#include "server/commands/import.h"

/* `ids` has `count` of them. */
static void step(const char *op, const char *table, int count, const char *ids)
{
    note(outcome(call(STATE, op,
                      "{'table': '%s', 'lr': 0.5, 'index': {'dtype': 'int64', 'data': [%s]}, "
                      "'grad': {'dtype': 'float32', 'shape': [%d, 120], 'fill': %d}}",
                      table, ids, count, (int)run.calls)));
}

/* Replaces "dense" with a table that has a part, and adds a tensor. */
static void import_file(void)
{
    static const float zeros[2 * 120 + 3];
    const wire_safetensor tensors[] = {
        {"dense", .layout = {SC_FLOAT32, 2, .shape = {2, 120}}},
        {"dense:adagrad_rows", {SC_FLOAT32, 1, .shape = {2}}, .part = WIRE_ADAGRAD_ROWS},
        {"other", .layout = {SC_FLOAT32, 1, .shape = {1}}}};
    wire_text file = {0};
    wire_safetensors_write(tensors, 3, &file);
    wire_text_append(&file, zeros, sizeof zeros);
    st_result result;
    st_import *import =
        st_import_create(STATE, &anyone, (st_import_options){"", .size = file.size}, &result.fault);
    REQUIRE(import && st_import_feed(import, (wire_span){file.at, file.size}, &result.fault));
    st_import_run(import, &result);
    st_result_wait(&result);
    st_result_release(&result);
    st_import_destroy(import);
    wire_text_release(&file);
    note(result);
}

static void create_tables(void)
{
    put_once("keyed", "{'dtype': 'float32', 'shape': [0, 120], 'keyed': {'max_rows': 10}, "
                      "'random': {'normal': [0, 1], 'seed': 1}}");
    step("SparseAdagrad", "keyed", 5, "7, -1, 0, 7, 3");
    answer();
    step("SparseAdagrad", "keyed", 4, "11, 12, 13, 0");
    put_once("dense", "{'dtype': 'bfloat16', 'shape': [3, 120], 'fill': 1}");
    step("SparseAdam", "dense", 2, "2, 0");
    answer();
}

/* Runs on the checkpoint's thread, after its scan has taken the table and before the copy. */
static void write_under_checkpoint(const char *path)
{
    if (strncmp(path, "tensors/dense.", strlen("tensors/dense.")) == 0) {
        note(outcome(erase(STATE, "dense:adam_m")));
        resize("dense", 1, fives);
        resize("dense", 4, fives);
        step("SparseAdam", "dense", 1, "3");
    } else if (strncmp(path, "tensors/keyed.", strlen("tensors/keyed.")) == 0) {
        step("SparseAdagrad", "keyed", 6, "21, 22, 23, 24, 25, 3");
        note(outcome(call(STATE, "RemoveRows", "{'table': 'keyed', 'idle': 1}")));
    } else if (strncmp(path, "tensors/keyed@adagrad.", strlen("tensors/keyed@adagrad.")) == 0) {
        step("SparseAdagrad", "keyed", 2, "31, 22");
    }
}

static void checkpoint_under_writes(void)
{
    size_t before = run.calls;
    outwait_checkpoint();
    run.tape->on_create = write_under_checkpoint;
    snapshot(true);
    REQUIRE(run.failing || run.calls == before + 7);
    answer();
}

static void change_parts(void)
{
    step("SparseSgd", "keyed", 8, "41, 42, 43, 44, 45, 46, 47, 31"); /* too large for the log */
    put_once("dense:adam_v", "{'dtype': 'float32', 'shape': [4, 120], 'random': {'uniform': [0, "
                             "1], 'seed': 2}}");
    put_once("old", "{'dtype': 'float32', 'shape': [4], 'fill': 2}");
    move("old", "dense:adagrad_rows");
    answer();
    move_for("keyed", "passing", 1000);
    move("passing", "keyed");
    note(outcome(call(STATE, "RemoveRows",
                      "{'table': 'keyed', 'index': {'dtype': 'int8', 'data': [41, 5]}}")));
}

static void import_over_a_table(void)
{
    import_file();
    step("SparseAdagrad", "keyed", 3, "51, 52, 53");
    answer();
}

const act tables_script[] = {create_tables,      checkpoint_under_writes, change_parts,
                             restart_after_kill, import_over_a_table,     NULL};
