#include "workload.h"

#include "base/layout.h"
#include "server/store/table.h"

#include <sched.h>
#include <xxhash.h>

enum { STORE_ID = 1 };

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
    compute->will_write(compute->written_contexts[0], 900, 40);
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
    /* So that these few small tensors take every way to the disk. */
    static const st_sizes sizes = {
        .largest_put = 48, .largest_write = 3200, .small = 64, .small_files = 4};
    st_snapshot_options options = {folder,
                                   .disk = &recorder,
                                   .sizes = &sizes,
                                   .durability = durability,
                                   .new_id = STORE_ID,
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

static bool add_key(void *sum, const st_logged_key *key)
{
    *(uint64_t *)sum += key->id.hash[0] + XXH3_64bits(key->outputs.at, key->outputs.size);
    return true;
}

static uint64_t hash_tensor(const char *name, st_tensor *tensor, uint64_t hash)
{
    const char *about = FORMAT("%s %d %s %s", name, tensor->layout.dtype,
                               sc_shape_text_of(tensor->layout.rank, tensor->layout.shape).text,
                               tensor->metadata ? tensor->metadata : "");
    hash = XXH3_64bits_withSeed(about, strlen(about), hash);
    hash = XXH3_64bits_withSeed(&tensor->version, sizeof tensor->version, hash);
    const st_keyed *keyed = st_keyed_of(tensor);
    const uint64_t *ids = keyed ? st_tensor_part(tensor, WIRE_IDS)->buffer.data : NULL;
    for (int32_t found, row = 0; keyed && row < tensor->layout.shape[0]; row++)
        REQUIRE(st_id_map_find(&keyed->map, &ids[row], 1, &found) == 0 && found == row);
    return XXH3_64bits_withSeed(tensor->buffer.data, tensor->buffer.size, hash);
}

uint64_t hash_store(st_state *state)
{
    uint64_t hash = 0;
    st_store *store = st_state_store(state);
    st_store_lock(store);
    for (st_entry *entry = NULL; (entry = st_store_next(store, "", entry ? entry->name : ""));) {
        for (wire_part part = WIRE_WHOLE; part < WIRE_PARTS; part++)
            if (st_tensor_is_durable(st_tensor_part(entry->tensor, part)))
                hash = hash_tensor(wire_full_name(entry->name, part).text,
                                   st_tensor_part(entry->tensor, part), hash);
    }
    st_store_unlock(store);
    st_keys_each(st_store_keys(store), UINT64_MAX, add_key, &hash);
    return hash;
}

static bool is_over(void)
{
    return !run.node.snapshots || run.node.log_failed;
}

void note(st_result result)
{
    uint64_t hash = hash_store(run.node.state);
    run.refusals += result.fault.cause != WIRE_OK;
    REQUIRE(result.fault.cause == WIRE_OK || hash == run.notes[run.calls]);
    REQUIRE(++run.calls < MOST_CALLS);
    run.notes[run.calls] = hash;
}

void answer(void)
{
    st_wal *wal = st_snapshots_redo(run.node.snapshots)->wal;
    wire_fault ignored;
    if (run.durability == ST_DURABILITY_LAZY)
        st_wal_flush(wal, &ignored);
    uint64_t end = st_wal_end(wal);
    while (st_wal_reached(wal, ST_SAFE) < end && !run.node.log_failed)
        sched_yield();
    if (run.durability == ST_DURABILITY_LAZY ? st_wal_stats_of(wal).flushed == end
                                             : st_wal_reached(wal, ST_SAFE) >= end)
        run.answered_at[run.calls] = run.tape->count;
}

/* Calls */

void put_once(const char *name, const char *json)
{
    st_keys *keys = st_store_keys(st_state_store(STATE));
    st_key_id id = {.hash = {UINT64_C(1) << run.calls}};
    st_receipt receipt = {0};
    wire_fault fault;
    REQUIRE(st_keys_claim(keys, &id, false, &receipt.key, &fault) == ST_KEY_CLAIMED);
    st_result result =
        outcome(put_as(STATE, &(st_caller){.receipt = &receipt}, name, ALWAYS, 0, json));
    st_key_finish(keys, receipt.key);
    REQUIRE(run.node.log_failed || st_keys_has(keys, &id) == (result.fault.cause == WIRE_OK));
    note(result);
}

void resize(const char *name, int64_t rows, wire_tensor filler)
{
    st_result result;
    st_resize request = {name, rows, filler, ALWAYS};
    st_tensor_resize(STATE, &anyone, &request, &result);
    st_result_wait(&result);
    st_result_release(&result);
    note(result);
}

void move_for(const char *name, const char *to, double ttl)
{
    st_result result;
    st_tensor_rename(STATE, &anyone, name, to, ttl, ALWAYS, &result);
    st_result_wait(&result);
    st_result_release(&result);
    note(result);
}

void move(const char *name, const char *to)
{
    move_for(name, to, 0);
}

const wire_tensor fives = {.source = WIRE_SOURCE_FILL, .payload = {"5", 1}, .label = "fill"};
const wire_tensor draws = {.source = WIRE_SOURCE_RANDOM,
                           .random = {true, {0, 1}, .seed = 3, .row_step = 2}};

static void finish_snapshot(void *done, const st_snapshot_info *info, const wire_fault *fault)
{
    (void)info, (void)fault;
    run.tape->on_create = NULL; /* here, since a refusal may start another checkpoint at once */
    *(atomic_bool *)done = true;
}

void snapshot(bool fuzzy)
{
    atomic_bool done = false;
    st_snapshot_request request = {finish_snapshot, &done, .fuzzy = fuzzy};
    REQUIRE(st_snapshots_request(run.node.snapshots, &request));
    while (!done)
        pause_for(0.0002);
}

void outwait_checkpoint(void)
{
    if (run.refusals > 0)
        snapshot(true);
}

void restart_after_kill(void)
{
    node_stop(&run.node, run.tape, true);
    if (node_start(&run.node, run.folder.text, run.durability) &&
        hash_store(STATE) == run.notes[run.calls])
        run.answered_at[run.calls] = run.tape->count;
    else
        REQUIRE(run.failing);
}

void prepare_workload(st_durability durability)
{
    /* In memory, since the recorder stands for the disk. */
    run = (workload){{"/dev/shm/scatterd-test-XXXXXX"},
                     {"/dev/shm/scatterd-test-XXXXXX"},
                     durability,
                     .store_id = STORE_ID};
    REQUIRE(mkdtemp(run.folder.text) && mkdtemp(run.image.text));
}

void run_workload(const act *acts, st_durability durability, long failing)
{
    prepare_workload(durability);
    run.tape = record(run.folder.text);
    run.tape->countdown = run.failing = failing;
    node_start(&run.node, run.folder.text, durability);
    for (; *acts && !is_over(); acts++)
        (*acts)();
    node_stop(&run.node, run.tape, true);
}

void discard_workload(void)
{
    scratch_remove(run.folder.text);
    scratch_remove(run.image.text);
    recording_release(run.tape);
}
