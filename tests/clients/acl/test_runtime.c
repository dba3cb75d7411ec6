/* Memory, streams and executors of the aclnn layer, used rightly and wrongly. */
#include "device.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { H2H, H2D, D2H, D2D };

static aclError copy(void *to, const void *from, size_t size, int kind)
{
    return aclrtMemcpy(to, size, from, size, (aclrtMemcpyKind)kind);
}

static void memory_is_copied_in_every_direction(void **state)
{
    (void)state;
    char *first = upload("0123456789", 10);
    char *second = upload("..........", 10);
    char *host;
    assert_acl_ok(aclrtMallocHost((void **)&host, 10));
    assert_acl_ok(copy(second + 1, first + 6, 4, D2D));
    assert_acl_ok(copy(second + 2, second + 1, 4, D2D));
    assert_acl_ok(copy(second + 9, "!", 1, H2D));
    assert_acl_ok(aclrtMemset(second + 7, 3, 'm', 1));
    assert_device(second, ".66789.m.!", 10);

    assert_acl_ok(aclrtMemset(host, 10, 0, 10));
    assert_acl_ok(aclrtMemcpyAsync(host, 10, "ab", 2, ACL_MEMCPY_HOST_TO_HOST, NULL));
    assert_acl_ok(aclrtMemcpyAsync(first, 10, host, 2, ACL_MEMCPY_HOST_TO_DEVICE, NULL));
    assert_acl_ok(aclrtMemcpyAsync(second, 10, first, 3, ACL_MEMCPY_DEVICE_TO_DEVICE, NULL));
    assert_acl_ok(aclrtMemcpyAsync(host + 2, 8, second + 1, 3, ACL_MEMCPY_DEVICE_TO_HOST, NULL));
    assert_string_equal(host, "abb27");
    assert_acl_ok(copy(first + 10, host, 0, H2D));
    assert_acl_ok(aclrtFreeHost(host));
    assert_acl(aclrtFreeHost(host), ACL_ERROR_INVALID_PARAM);
}

static void large_copies_arrive_whole(void **state)
{
    (void)state;
    enum { SIZE = (33 << 20) + 8 };
    uint32_t *host = malloc(SIZE);
    REQUIRE(host);
    for (uint32_t i = 0; i < SIZE / 4; i++)
        host[i] = i;
    char *device = upload(host, SIZE);
    free(host);
    assert_device(device + (32 << 20) - 4, VALUES(uint32_t, (8 << 20) - 1, 8 << 20));
    assert_acl_ok(aclrtMemset(device + 4, SIZE - 4, 0x1ff, SIZE - 8));
    assert_device(device, VALUES(uint32_t, 0, UINT32_MAX));
    assert_device(device + SIZE - 8, VALUES(uint32_t, UINT32_MAX, SIZE / 4 - 1));
    assert_acl_ok(aclrtFree(device));
}

static void device_memory_cannot_be_read_on_the_host(void **state)
{
    (void)state;
    char *device = upload("secret", 6);
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    assert_int_equal(syscall(SYS_write, ends[1], device + 1, 1), -1);
    assert_int_equal(errno, EFAULT);
    close(ends[0]);
    close(ends[1]);
}

static void bad_pointers_and_sizes_are_refused(void **state)
{
    (void)state;
    enum { INVALID = ACL_ERROR_INVALID_PARAM };
    char host[16] = {0};
    char *device = upload(host, 8);
    assert_acl_says(copy(device + 1, host, 8, H2D), INVALID, "allocation has 8");
    assert_acl_says(copy(host, device, SIZE_MAX, D2H), INVALID, "allocation has 8");
    assert_acl_says(copy(host, host, 1, H2D), INVALID, "not device memory");
    assert_acl_says(copy(device, host, 1, H2H), INVALID, "kind");
    assert_acl_says(copy(device, host, 1, 7), INVALID, "kind");
    assert_acl_says(copy(device, NULL, 1, H2D), INVALID, "NULL");
    assert_acl_says(aclrtMemcpy(host, 3, device, 4, ACL_MEMCPY_DEVICE_TO_HOST), INVALID, "destMax");
    assert_acl_says(aclrtMemset(device, 3, 0, 4), INVALID, "maxCount");
    assert_acl(aclrtFree(device + 1), INVALID);
    assert_acl(aclrtFree(host), INVALID);
    assert_acl(aclrtFreeHost(device), INVALID);
    assert_acl(aclrtSetDevice(-1), INVALID);
    assert_acl(aclInit(NULL), ACL_ERROR_REPEAT_INITIALIZE);
    assert_acl_ok(aclrtCtxSetSysParamOpt(ACL_OPT_DETERMINISTIC, 1));

    void *more;
    assert_acl(aclrtMalloc(&more, 1 << 30, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_BAD_ALLOC);
    assert_acl(aclrtMalloc(&more, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_BAD_ALLOC);
    assert_null(more);
}

static void what_was_freed_is_refused(void **state)
{
    (void)state;
    void *device = upload(VALUES(int32_t, 0));
    aclTensor *tensor = tensor_at(device, ACL_INT32, DIMS(1));
    plan before = plan_increment(device, 1, 0);
    assert_acl_ok(aclrtFree(device));
    assert_true(upload(VALUES(int32_t, 0)) != device);

    plan p;
    assert_acl_says(aclrtFree(device), ACL_ERROR_INVALID_PARAM, "freed");
    assert_acl_says(copy(device, "x", 1, H2D), ACL_ERROR_INVALID_PARAM, "freed");
    assert_acl(launch(aclnnInplaceScatterValue, &before, NULL), ACLNN_ERR_PARAM_INVALID);
    assert_acl_says(
        aclnnInplaceScatterGetWorkspaceSize(tensor, 0, tensor, tensor, 0, &p.size, &p.executor),
        ACLNN_ERR_PARAM_INVALID, "freed");
    assert_acl_ok(aclDestroyTensor(tensor));
    assert_acl(aclDestroyTensor(tensor), ACLNN_ERR_PARAM_INVALID);
    assert_acl_says(
        aclnnInplaceScatterGetWorkspaceSize(tensor, 0, tensor, tensor, 0, &p.size, &p.executor),
        ACLNN_ERR_PARAM_INVALID, "destroyed");

    aclrtStream stream;
    assert_acl_ok(aclrtCreateStream(&stream));
    assert_acl_ok(aclrtDestroyStream(stream));
    assert_acl_says(aclrtSynchronizeStream(stream), ACLNN_ERR_PARAM_INVALID, "destroyed");
    assert_acl(aclrtDestroyStream(stream), ACLNN_ERR_PARAM_INVALID);
}

static void old_freed_addresses_are_given_back(void **state)
{
    (void)state;
    void *first = upload("", 0);
    assert_acl_ok(aclrtFree(first));
    for (int i = 0; i < 1024; i++)
        assert_acl_ok(aclrtFree(upload("", 0)));
    assert_acl_says(aclrtFree(first), ACL_ERROR_INVALID_PARAM, "did not give");
}

static void an_executor_runs_once_unless_repeatable(void **state)
{
    (void)state;
    void *sum = upload(VALUES(int32_t, 0));
    plan once = plan_increment(sum, 1, 0);
    assert_acl_ok(launch(aclnnInplaceScatterValue, &once, NULL));
    plan many = plan_increment(sum, 1, 0);
    assert_acl_says(launch(aclnnInplaceScatterValue, &once, NULL), ACLNN_ERR_PARAM_INVALID,
                    "spent");
    assert_acl(aclSetAclOpExecutorRepeatable(once.executor), ACLNN_ERR_PARAM_INVALID);
    assert_acl(aclnnScatter(NULL, 0, NULL, NULL), ACLNN_ERR_PARAM_NULLPTR);

    assert_acl_ok(aclSetAclOpExecutorRepeatable(many.executor));
    for (int run = 0; run < 3; run++)
        assert_acl_ok(launch(aclnnInplaceScatterValue, &many, NULL));
    assert_acl_ok(aclDestroyAclOpExecutor(many.executor));
    assert_acl(launch(aclnnInplaceScatterValue, &many, NULL), ACLNN_ERR_PARAM_INVALID);
    assert_acl_ok(aclrtSynchronizeStream(NULL));
    assert_device(sum, VALUES(int32_t, 4));
}

static void increment(void *vector, int64_t position, aclrtStream stream)
{
    plan p = plan_increment(vector, 2, position);
    assert_acl_ok(launch(aclnnInplaceScatterValue, &p, stream));
}

static void a_bad_index_surfaces_at_synchronize(void **state)
{
    (void)state;
    void *cells = upload(VALUES(int32_t, 0, 0));
    aclrtStream stream;
    int32_t seen = -1;
    assert_acl_ok(aclrtCreateStream(&stream));
    increment(cells, 0, stream);
    assert_acl_ok(aclrtMemcpyAsync(&seen, 4, cells, 4, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    assert_int_equal(seen, 1);

    /* The copy meets the failure first, and must neither swallow it nor let later work run. */
    increment(cells, 2, stream);
    increment(cells, 1, stream);
    assert_acl_ok(aclrtMemcpyAsync(cells, 4, "junk", 4, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    increment(cells, 1, stream);
    assert_acl_ok(aclrtSynchronizeStream(NULL));
    assert_acl(aclrtSetDevice(-1), ACL_ERROR_INVALID_PARAM);
    assert_acl_says(aclrtSynchronizeStream(stream), ACLNN_ERR_PARAM_INVALID, "index[0] is 2");
    assert_acl_ok(aclrtSynchronizeStream(stream));
    assert_device(cells, VALUES(int32_t, 1, 0));

    increment(cells, 1, stream);
    increment(cells, 3, stream);
    assert_acl_says(aclrtSynchronizeDevice(), ACLNN_ERR_PARAM_INVALID, "index[0] is 3");
    increment(cells, 1, stream);
    assert_acl_ok(aclrtDestroyStream(stream));
    assert_device(cells, VALUES(int32_t, 1, 2));
}

enum { THREADS = 6, ROUNDS = 20 };

typedef struct worker {
    pthread_t thread;
    void *cells;
    const plan *contested;
    bool own_stream;
    bool won;
} worker;

static void *work(void *argument)
{
    worker *w = argument;
    aclrtStream stream = NULL;
    REQUIRE(*aclGetRecentErrMsg() == '\0' && aclrtSetDevice(0) == ACL_SUCCESS);
    REQUIRE(!w->own_stream || aclrtCreateStream(&stream) == ACL_SUCCESS);
    w->won = launch(aclnnInplaceScatterValue, w->contested, stream) == ACLNN_SUCCESS;
    for (int round = 0; round < ROUNDS; round++) {
        plan p = plan_increment(w->cells, 2, 0);
        REQUIRE(launch(aclnnInplaceScatterValue, &p, stream) == ACLNN_SUCCESS);
        REQUIRE(aclrtFree(upload("x", 1)) == ACL_SUCCESS);
    }
    REQUIRE(aclrtSynchronizeStream(stream) == ACL_SUCCESS && aclrtResetDevice(0) == ACL_SUCCESS);
    return NULL;
}

static void threads_share_memory_streams_and_executors(void **state)
{
    (void)state;
    void *cells = upload(VALUES(int32_t, 0, 0));
    plan contested = plan_increment(cells, 2, 1);
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.cells = cells, .contested = &contested, .own_stream = i % 2};
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    int winners = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        winners += workers[i].won;
    }
    assert_int_equal(winners, 1);
    assert_device(cells, VALUES(int32_t, THREADS * ROUNDS, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_copied_in_every_direction),
        cmocka_unit_test(large_copies_arrive_whole),
        cmocka_unit_test(device_memory_cannot_be_read_on_the_host),
        cmocka_unit_test(bad_pointers_and_sizes_are_refused),
        cmocka_unit_test(what_was_freed_is_refused),
        cmocka_unit_test(old_freed_addresses_are_given_back),
        cmocka_unit_test(an_executor_runs_once_unless_repeatable),
        cmocka_unit_test(a_bad_index_surfaces_at_synchronize),
        cmocka_unit_test(threads_share_memory_streams_and_executors),
    };
    return cmocka_run_group_tests(tests, session_setup, session_teardown);
}
