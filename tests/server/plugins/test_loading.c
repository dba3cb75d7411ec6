/* What the daemon makes of a plug-in folder. */
#include "support/daemon.h"
#include "support/raw.h"

#include <unistd.h>

#define LIBRARY "opInfo.kernelSo=libspecimens.so\n"
#define FUNCTION "opInfo.functionName=specimens_register\n"
#define INPUT "input0.name=x\ninput0.type=DT_INT8\n"
#define OUTPUT "output0.name=y\noutput0.type=DT_INT8\n"
#define KEYS LIBRARY FUNCTION INPUT OUTPUT

static int create(void **folder)
{
    *folder = strdup(scratch_create().text);
    return *folder && symlink(SPECIMENS, FORMAT("%s/libspecimens.so", (char *)*folder)) == 0 ? 0
                                                                                             : -1;
}

static int destroy(void **folder)
{
    scratch_remove(*folder);
    free(*folder);
    return 0;
}

static void write_text(const char *folder, const char *name, const char *text)
{
    write_file(FORMAT("%s/%s", folder, name), text, strlen(text));
}

static void assert_refuses_to_start(const char *folder, const char *file, const char *cause)
{
    test_daemon daemon = DAEMON_SPAWN("--plugin-dir", folder);
    bool started = daemon_ready(&daemon);
    char *log = daemon_log(&daemon);
    assert_contains(log, cause);
    assert_contains(log, file);
    free(log);
    assert_false(started);
    assert_int_equal(daemon_finish(&daemon, 0, NULL), 1);
}

static void each_flaw_stops_the_start(void **folder)
{
    const char *const cases[][2] = {
        {"[Fussy]\nopInfo.kernelSo=libm.so.6\n" FUNCTION, "cannot load the library libm.so.6"},
        {"[Fussy]\nopInfo.kernelSo=ops.ini\n" FUNCTION, "cannot load the library ops.ini"},
        {"[Fussy]\n" LIBRARY "opInfo.functionName=RunCpuKernel", "no symbol RunCpuKernel"},
        {"[Fussy]\n" LIBRARY "opInfo.functionName=abort", "no symbol abort"},
        {"[Other]\n" KEYS, "defines no operator"},
        {"[Future]\n" KEYS, "ABI version 3"},
        {"[Past]\n" KEYS, "ABI version 1, but this release takes version 2: compile it again"},
        {"[index_select]\n" KEYS, "duplicate: operator IndexSelect"},
        {"[Hollow]\n" KEYS, "needs infer_shape and compute"},
        {"[Alias]\n" KEYS, "the prototype is that of operator Fussy"},
        {"[scatter_nd]\n" KEYS, "duplicate: operator ScatterNd"},
        {"[Fussy]\n" KEYS "[Fussy]\n" KEYS, "line 8: [Fussy]: the name is a duplicate"},
        {"[Fussy]\n" LIBRARY FUNCTION OUTPUT "input0.name=z",
         "input0.name is z, but the prototype has x"},
        {"[Fussy]\n" LIBRARY FUNCTION OUTPUT "input0.name=x", "input0.type is missing"},
        {"[Fussy]\n" LIBRARY FUNCTION INPUT "output0.name=y\noutput0.type=int8,half",
         "float16, but"},
        {"[Fussy]\n" LIBRARY FUNCTION INPUT, "output0.name is missing"},
        {"[Fussy]\n" KEYS "input1.name=w", "input1 is described"},
        {"[Fussy]\n" KEYS "output1.name=w", "line 8: unknown key \"output1.name\""},
        {"[Fussy]\nopInfo.kernalSo=x", "did you mean \"opInfo.kernelSo\""},
        {"[Fussy]\n" KEYS LIBRARY, "line 8: opInfo.kernelSo is a duplicate"},
        {"[Fussy]\ninput0.type=DT_STRING", "DT_STRING"},
        {"[Fussy]\n" KEYS "opInfo.workspaceSize=-1", "must be a number of bytes"},
        {"[Fussy]\n" KEYS "opInfo.workspaceSize=1,024", "must be a number of bytes"},
        {"; nothing\n", "no [OpType] section"},
        {"[Fussy]\n", "opInfo.kernelSo is missing"},
        {"[Fussy]\n" LIBRARY, "opInfo.functionName is missing"},
        {"\n" KEYS, "line 2: opInfo.kernelSo comes before any"},
        {"[Fussy\n" KEYS, "line 1: a section's name"},
        {"[Fussy]\r\n\r\nwhat now\r\n" KEYS, "line 3: it is neither"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        write_text(*folder, "ops.ini", cases[i][0]);
        assert_refuses_to_start(*folder, "ops.ini", cases[i][1]);
    }

    write_text(*folder, "ops.ini", "[Fussy]\n" KEYS);
    write_text(*folder, "twin.ini", "[Fussy]\n" KEYS);
    assert_refuses_to_start(*folder, "twin.ini", "duplicate");
    assert_refuses_to_start(FORMAT("%s/absent", (char *)*folder), "absent", "cannot read");
}

static int64_t workspace_for(raw_conn *c, int scratch)
{
    EXPECT(c, 201,
           "POST /v1/ops/fussy/workspace-size {'x':{'dtype':'int8','data':[1]},'scratch':%d}",
           scratch);
    return raw_integer(c, "workspace_size");
}

static void assert_loads_with_a_workspace_of_5000(const char *folder)
{
    test_daemon daemon = DAEMON_START("--plugin-dir", folder);
    raw_conn *c = raw_open(daemon.url);
    assert_in_range(workspace_for(c, 0), 5000, 5500);
    assert_in_range(workspace_for(c, 9000), 9000, 9500);
    raw_close(c);
    daemon_stop(&daemon);
}

static void files_may_be_written_as_people_do(void **folder)
{
    char text[2000];
    char *end = stpcpy(text, "; r\xe9sum\xe9\r\n[ Fussy ]  # the name\r\n"
                             "  opinfo.kernelso = \"libspecimens.so\" ; quoted\r\n"
                             "\topInfo.functionName : specimens_register\r\n"
                             "opInfo.workspaceSize=5000\r" OUTPUT "input0.name=x\ninput0.type=");
    for (int i = 0; i < 100; i++)
        end = stpcpy(end, i % 3 ? "DT_INT8, " : "int8,");
    write_text(*folder, "._ops.ini", "litter");
    write_text(*folder, "notes.txt", "litter");

    char saved[2 * sizeof text + 3] = "\xef\xbb\xbf";
    stpcpy(saved + 3, text);
    write_text(*folder, "OPS.INI", saved);
    assert_loads_with_a_workspace_of_5000(*folder);

    for (int big_endian = 0; big_endian < 2; big_endian++) {
        memset(saved, 0, sizeof saved);
        saved[big_endian] = '\xff';
        saved[!big_endian] = '\xfe';
        for (size_t i = 0; text[i]; i++)
            saved[2 + 2 * i + big_endian] = text[i];
        write_file(FORMAT("%s/OPS.INI", (char *)*folder), saved, 2 + 2 * strlen(text));
        assert_loads_with_a_workspace_of_5000(*folder);
    }
}

static void a_plug_in_that_fails_changes_nothing(void **folder)
{
    write_text(*folder, "ops.ini", "[Fussy]\n" KEYS);
    test_daemon daemon = DAEMON_START("--plugin-dir", *folder);
    raw_conn *c = raw_open(daemon.url);
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int8','data':[1,2]}");
    EXPECT_ERROR(c, 400, 161002, "Fussy: x is not to my taste",
                 "POST /v1/ops/Fussy {'x':'x','out':'x'}");
    EXPECT(c, 400, "POST /v1/ops/Fussy {'x':'x','out':'new'}");
    EXPECT(c, 404, "GET /v1/tensors/new");
    EXPECT(c, 200, "GET /v1/tensors/x?format=values");
    EXPECT_JSON(c, "{'data':[1,2]}");
    raw_close(c);
    daemon_stop(&daemon);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_flaw_stops_the_start),
        TEST(files_may_be_written_as_people_do),
        TEST(a_plug_in_that_fails_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
