#include "base/checked.h"
#include "fixture.h"
#include "server/commands/state.h"
#include "server/store/scan.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define ONE "{'dtype': 'int32', 'data': [1]}"
#define TWO "{'dtype': 'int32', 'data': [2]}"

/* A state that keeps its tensors in a scratch folder. */
typedef struct keeper {
    short_text scratch;
    short_text folder;
    st_limits limits;
    st_state *state;
    st_snapshots *snapshots;
    wire_fault fault;
} keeper;

static bool stop(keeper *k)
{
    bool saved = st_snapshots_stop(k->snapshots);
    st_snapshots_close(k->snapshots);
    if (k->state)
        state_finish(k->state);
    k->snapshots = NULL;
    k->state = NULL;
    return saved;
}

static bool restart(keeper *k, double interval)
{
    stop(k);
    k->state = state_with(k->limits);
    k->snapshots = st_snapshots_open(
        st_state_store(k->state),
        &(st_snapshot_options){.folder = k->folder.text, .interval = interval}, &k->fault);
    return k->snapshots != NULL;
}

static int create(void **context)
{
    keeper *k = *context = calloc(1, sizeof *k);
    REQUIRE(k);
    k->scratch = scratch_create();
    k->folder = short_format("%s/not/there/yet", k->scratch.text);
    return restart(k, 0) ? 0 : -1;
}

static int destroy(void **context)
{
    keeper *k = *context;
    stop(k);
    scratch_remove(k->scratch.text);
    free(k);
    return 0;
}

static st_snapshot_info save(keeper *k)
{
    st_snapshot_info info;
    st_result result;
    st_state_save(k->state, &anyone, k->snapshots, &info, &result);
    st_result_wait(&result);
    k->fault = result.fault;
    return info;
}

/* How many files match, and the first. */
static size_t find_files(const keeper *k, const char *pattern, short_text *first)
{
    glob_t found;
    size_t count =
        glob(FORMAT("%s/%s", k->folder.text, pattern), 0, NULL, &found) ? 0 : found.gl_pathc;
    if (first)
        *first = short_format("%s", count ? found.gl_pathv[0] : "");
    globfree(&found);
    return count;
}

static void only_what_changed_is_written(void **context)
{
    keeper *k = *context;
    for (int i = 0; i < 300; i++)
        put(k->state, FORMAT("t%d", i), ONE);
    assert_done(put_if(k->state, "passing", ALWAYS, 1000, ONE));
    assert_int_equal(save(k).written, 300);
    assert_false(st_snapshots_stats(k->snapshots).changed);
    patch(k->state, "passing", 0, "\2", 1);
    assert_false(st_snapshots_stats(k->snapshots).changed);

    assert_true(restart(k, 0));
    assert_false(exists(k->state, "passing"));
    assert_int_equal(save(k).written, 0);
    patch(k->state, "t1", 0, "\2", 1);
    assert_done(erase(k->state, "t2"));
    assert_done(put_if(k->state, "t3", ALWAYS, 1000, ONE));
    short_text lost;
    find_files(k, "tensors/t4.*", &lost);
    assert_int_equal(unlink(lost.text), 0);
    st_snapshot_info info = save(k);
    assert_true(info.tensors == 298 && info.written == 2);
    assert_int_equal(find_files(k, "tensors/*", NULL), 298);

    assert_done(erase(k->state, "t5"));
    assert_true(restart(k, 0.01));
    assert_false(exists(k->state, "t2") || exists(k->state, "t3") || exists(k->state, "t5"));
    assert_values(get(k->state, "t1"), "[2]");
    assert_values(get(k->state, "t4"), "[1]");
    put(k->state, "timed", ONE);
    AWAIT(!st_snapshots_stats(k->snapshots).changed);
    assert_int_equal(find_files(k, "tensors/timed.*", NULL), 1);
}

static void small_tensors_share_the_manifest(void **context)
{
    keeper *k = *context;
    for (int i = 0; i < 1500; i++)
        put(k->state, FORMAT("t%04d", i),
            "{'dtype': 'int32', 'data': [%d], 'metadata': {'k': 'v'}}", i);
    put(k->state, "u", "{'dtype': 'int8', 'shape': [16384], 'fill': 1}");
    put(k->state, "v", "{'dtype': 'int8', 'shape': [0], 'fill': 1}");
    assert_true(restart(k, 0));
    assert_int_equal(find_files(k, "tensors/t*", NULL), 1000);
    assert_int_equal(find_files(k, "tensors/u.*", NULL), 1);
    for (int i = 0; i < 1500; i++) {
        assert_values(get(k->state, FORMAT("t%04d", i)), FORMAT("[%d]", i));
        assert_string_equal(stored(k->state, FORMAT("t%04d", i))->metadata, "{\"k\":\"v\"}");
    }
    assert_values(get(k->state, "v"), "[]");
}

/* Runs a scan to its end, checks that each tensor held `expected`, and counts them. */
static size_t finish_scan(st_scan *scan, int32_t expected)
{
    size_t count = 0;
    for (st_scanned *scanned; (scanned = st_scan_next(scan)) || scan->blocked_at[0];) {
        if (!scanned)
            continue;
        int32_t value;
        assert_true(st_reader_read(scanned->reader, 0, &value, sizeof value));
        assert_int_equal(value, expected);
        st_scanned_release(scanned);
        count++;
    }
    wire_fault fault;
    assert_true(st_scan_end(scan, &fault));
    return count;
}

static void a_scan_sees_one_moment(void **context)
{
    st_state *state = ((keeper *)*context)->state;
    const char *const names[] = {"deleted", "patched", "replaced", "untouched"};
    for (size_t i = 0; i < SC_COUNT_OF(names); i++)
        put(state, names[i], ONE);
    gate door = {0};
    pending *earlier =
        call(state, "Hold", "{'x': " ONE ", 'gate': %lld, 'out': 'made'}", ADDRESS(&door));
    AWAIT(door.entered > 0);

    st_scan scan = {st_state_store(state), .prefix = ""};
    st_scan_begin(&scan);
    pending *later = put_if(state, "made", ALWAYS, 0, TWO);
    assert_done(erase(state, "deleted"));
    put(state, "deleted", TWO);
    patch(state, "patched", 0, "\2", 1);
    put(state, "replaced", TWO);
    put(state, "new", TWO);
    door.open = true;

    assert_int_equal(finish_scan(&scan, 1), SC_COUNT_OF(names) + 1);
    assert_done(earlier);
    assert_done(later);
}

static void scans_at_once_each_see_their_own_moment(void **context)
{
    st_state *state = ((keeper *)*context)->state;
    st_scan first = {st_state_store(state), .prefix = ""};
    st_scan second = {st_state_store(state), .prefix = "a"};
    put(state, "a1", ONE);
    put(state, "a2", ONE);
    put(state, "b", ONE);
    st_scan_begin(&first);
    patch(state, "a1", 0, "\2", 1);
    put(state, "a2", TWO);
    put(state, "a3", TWO);
    st_scan_begin(&second);
    patch(state, "a1", 0, "\3", 1);
    patch(state, "b", 0, "\3", 1);
    assert_done(erase(state, "a2"));
    put(state, "a4", ONE);
    assert_int_equal(finish_scan(&second, 2), 3);
    assert_int_equal(finish_scan(&first, 1), 3);
}

static void a_full_disk_keeps_the_old_snapshot(void **context)
{
    keeper *k = *context;
    put(k->state, "a", ONE);
    save(k);
    put(k->state, "a", TWO);
    put(k->state, "large", "{'dtype': 'int8', 'shape': [8000000], 'fill': 1}");

    struct rlimit original;
    REQUIRE(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &original) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 * MIB, original.rlim_max}) == 0);
    save(k);
    bool saved_at_stop = stop(k);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &original) == 0);

    assert_fault(k->fault, WIRE_NO_SPACE, "tensors/large.");
    assert_false(saved_at_stop);
    assert_int_equal(find_files(k, "tensors/*", NULL) + find_files(k, "*.new", NULL), 1);
    assert_true(restart(k, 0));
    assert_values(get(k->state, "a"), "[1]");
}

static void a_failed_snapshot_is_made_up_for(void **context)
{
    keeper *k = *context;
    uint64_t nth = 0;
    do {
        put(k->state, "a", "{'dtype': 'int32', 'data': [%d]}", (int)++nth);
        put(k->state, "b", ONE);
        st_memory_fail_at(st_state_memory(k->state), nth);
        save(k);
        if (st_memory_fail_at(st_state_memory(k->state), 0) > 0)
            break;
        assert_fault(k->fault, WIRE_NO_SPACE, "memory");
        assert_true(restart(k, 0));
        assert_values(get(k->state, "a"), FORMAT("[%d]", (int)nth));
    } while (nth < 100);
    assert_in_range(nth, 4, 99);
}

static void a_full_memory_can_be_saved_and_loaded(void **context)
{
    keeper *k = *context;
    k->limits.memory = MIB;
    assert_true(restart(k, 0));
    int count = 0;
    const char *page = "{'dtype': 'int8', 'shape': [20000], 'fill': 1}";
    while (outcome(put_if(k->state, FORMAT("t%d", count), ALWAYS, 0, page)).fault.cause == WIRE_OK)
        count++;
    assert_true(restart(k, 0));
    assert_int_equal(st_state_stats(k->state).tensors, count);
    k->limits.memory = MIB / 2;
    assert_false(restart(k, 0));
    assert_fault(k->fault, WIRE_NO_SPACE, ".safetensors: out of memory");
}

static void assert_damaged(keeper *k, const char *path, const char *bytes, size_t size)
{
    if (bytes)
        write_file(path, bytes, size);
    else
        REQUIRE(unlink(path) == 0);
    assert_false(restart(k, 0));
    assert_contains(k->fault.message, path);
}

static void any_damage_is_named(void **context)
{
    keeper *k = *context;
    put(k->state, "a", "{'dtype': 'int32', 'data': [1], 'metadata': {'k': 'v'}}");
    assert_true(stop(k));
    const char *const patterns[] = {"manifest", "tensors/a.*"};
    for (size_t i = 0; i < SC_COUNT_OF(patterns); i++) {
        short_text path;
        find_files(k, patterns[i], &path);
        char bytes[1024] = {0};
        FILE *file = fopen(path.text, "rb");
        REQUIRE(file);
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);

        for (size_t position = size - 1; position < size; position -= 3) {
            bytes[position] ^= 1;
            assert_damaged(k, path.text, bytes, size);
            bytes[position] ^= 1;
            assert_damaged(k, path.text, bytes, position);
        }
        assert_damaged(k, path.text, bytes, size + 1);
        assert_damaged(k, path.text, NULL, 0);
        write_file(path.text, bytes, size);
    }
    assert_true(restart(k, 0));
    assert_values(get(k->state, "a"), "[1]");
}

static void only_its_own_leftovers_are_removed(void **context)
{
    keeper *k = *context;
    write_file(FORMAT("%s/tensors/a.00000000000000ff.safetensors", k->folder.text), "half", 4);
    write_file(FORMAT("%s/tensors/model.1.safetensors", k->folder.text), "mine", 4);
    assert_true(restart(k, 0));
    assert_int_equal(find_files(k, "tensors/a.*", NULL), 0);
    assert_int_equal(find_files(k, "tensors/model.*", NULL), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_what_changed_is_written),          TEST(a_scan_sees_one_moment),
        TEST(small_tensors_share_the_manifest),      TEST(scans_at_once_each_see_their_own_moment),
        TEST(a_full_disk_keeps_the_old_snapshot),    TEST(a_failed_snapshot_is_made_up_for),
        TEST(a_full_memory_can_be_saved_and_loaded), TEST(any_damage_is_named),
        TEST(only_its_own_leftovers_are_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
