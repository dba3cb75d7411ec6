/* What becomes of a program's memory when it, or the daemon, idles, ends or dies. */
#include "device.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t count_tensors(raw_conn *c)
{
    EXPECT(c, 200, "GET /v1/tensors");
    return json_array_size(raw_member(c, "tensors"));
}

static void allocate_and_die(void)
{
    upload("doomed", 6);
    raise(SIGKILL);
}

static void run_doomed_program(void)
{
    char *arguments[] = {"doomed", "--die", NULL};
    pid_t program;
    int status;
    REQUIRE(posix_spawn(&program, "/proc/self/exe", NULL, NULL, arguments, environ) == 0);
    REQUIRE(waitpid(program, &status, 0) == program);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* The dead program's memory is the younger, so once it is gone the idle one's would be too. */
static void only_a_dead_programs_memory_is_reclaimed(void **state)
{
    (void)state;
    setenv("SCATTERD_ACL_TTL", "3", 1);
    test_daemon daemon = session_start((const char *[]){"--expiry", "2", NULL});
    raw_conn *c = raw_open(daemon.url);
    aclrtStream stream;
    assert_acl_ok(aclrtCreateStream(&stream));
    void *sum = upload(VALUES(int32_t, 41));
    plan idle = plan_increment(sum, 1, 0);
    size_t own = count_tensors(c);

    run_doomed_program();
    AWAIT(count_tensors(c) <= own);
    assert_acl_ok(launch(aclnnInplaceScatterValue, &idle, stream));
    assert_acl_ok(aclrtSynchronizeStream(stream));
    assert_device(sum, VALUES(int32_t, 42));

    raw_close(c);
    session_stop(&daemon);
    unsetenv("SCATTERD_ACL_TTL");
}

static void a_short_expiry_on_the_daemon_is_kept_up_with(void **state)
{
    (void)state;
    test_daemon daemon = session_start((const char *[]){"--expiry", "2", NULL});
    raw_conn *c = raw_open(daemon.url);
    aclrtStream stream;
    assert_acl_ok(aclrtCreateStream(&stream));
    plan idle = plan_increment(upload(VALUES(int32_t, 0)), 1, 0);
    size_t own = count_tensors(c);
    EXPECT(c, 201, "PUT /v1/tensors/witness?ttl=3&dtype=int8&shape=0");
    AWAIT(count_tensors(c) <= own);
    assert_acl_ok(launch(aclnnInplaceScatterValue, &idle, stream));
    raw_close(c);
    session_stop(&daemon);
}

static void finalize_releases_everything(void **state)
{
    (void)state;
    test_daemon daemon =
        session_start((const char *[]){"--max-streams", "1", "--max-executors", "2", NULL});
    raw_conn *c = raw_open(daemon.url);
    for (int round = 0; round < 3; round++) {
        void *sum = upload(VALUES(int32_t, 0));
        plan_increment(sum, 1, 0);
        plan p = plan_increment(sum, 1, 0);
        assert_acl_ok(launch(aclnnInplaceScatterValue, &p, NULL));
        assert_acl_ok(aclFinalize());
        assert_int_equal(count_tensors(c), 0);
        assert_acl(aclrtFree(sum), ACL_ERROR_INVALID_PARAM);
        assert_acl_ok(aclInit(NULL));
    }
    raw_close(c);
    session_stop(&daemon);
}

static void a_launch_waits_while_the_queue_is_full(void **state)
{
    (void)state;
    enum { UPDATES = 2000000, RUNS = 12 };
    test_daemon daemon = session_start((const char *[]){"--max-queued", "2", NULL});
    void *sum = upload(VALUES(int32_t, 0));
    aclTensor *index = aclCreateTensor(DIMS(UPDATES), ACL_INT32, (int64_t[]){0}, 0, ACL_FORMAT_ND,
                                       DIMS(1), upload(VALUES(int32_t, 0)));
    plan p;
    void *workspace;
    assert_acl_ok(aclnnInplaceScatterValueGetWorkspaceSize(
        tensor_at(sum, ACL_INT32, DIMS(1)), 0, index, aclCreateScalar(&(int32_t){1}, ACL_INT32), 1,
        &p.size, &p.executor));
    assert_acl_ok(aclSetAclOpExecutorRepeatable(p.executor));
    assert_acl_ok(aclrtMalloc(&workspace, p.size, ACL_MEM_MALLOC_HUGE_FIRST));
    for (int run = 0; run < RUNS; run++)
        assert_acl_ok(aclnnInplaceScatterValue(workspace, p.size, p.executor, NULL));
    assert_acl_ok(aclrtSynchronizeStream(NULL));
    assert_device(sum, VALUES(int32_t, UPDATES * RUNS));
    session_stop(&daemon);
}

static void a_daemon_that_is_gone_gives_errors(void **state)
{
    (void)state;
    enum { GONE = ACLNN_ERR_RUNTIME_ERROR };
    short_text folder = scratch_create();
    test_daemon daemon =
        session_start((const char *[]){"--listen", FORMAT("unix:%s/socket", folder.text), NULL});
    void *sum = upload(VALUES(int32_t, 0));
    aclTensor *tensor = tensor_at(sum, ACL_INT32, DIMS(1));
    plan p = plan_increment(sum, 1, 0);
    void *workspace;
    assert_acl_ok(aclrtMalloc(&workspace, p.size, ACL_MEM_MALLOC_HUGE_FIRST));
    assert_acl_ok(aclSetAclOpExecutorRepeatable(p.executor));
    assert_acl_ok(aclnnInplaceScatterValue(workspace, p.size, p.executor, NULL));
    daemon_stop(&daemon);

    void *pointer;
    assert_acl_says(aclrtSynchronizeStream(NULL), GONE, daemon.url);
    assert_acl(aclnnInplaceScatterValue(workspace, p.size, p.executor, NULL), GONE);
    assert_acl(
        aclnnInplaceScatterGetWorkspaceSize(tensor, 0, tensor, tensor, 0, &p.size, &p.executor),
        GONE);
    assert_acl(aclrtMemcpy(sum, 4, "abcd", 4, ACL_MEMCPY_HOST_TO_DEVICE), GONE);
    assert_acl(aclrtMalloc(&pointer, 4, ACL_MEM_MALLOC_HUGE_FIRST), GONE);
    assert_acl(aclrtCreateStream(&pointer), GONE);
    assert_acl(aclrtFree(sum), GONE);
    assert_acl_ok(aclFinalize());
    assert_acl_says(aclInit(NULL), GONE, daemon.url);

    setenv("SCATTERD_URL", "nowhere", 1);
    assert_acl_says(aclInit(NULL), ACLNN_ERR_PARAM_INVALID, "nowhere");
    scratch_remove(folder.text);
}

int main(int count, char **words)
{
    if (count == 2 && strcmp(words[1], "--die") == 0)
        allocate_and_die();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_dead_programs_memory_is_reclaimed),
        cmocka_unit_test(a_short_expiry_on_the_daemon_is_kept_up_with),
        cmocka_unit_test(finalize_releases_everything),
        cmocka_unit_test(a_launch_waits_while_the_queue_is_full),
        cmocka_unit_test(a_daemon_that_is_gone_gives_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
