#include "device.h"

void assert_acl_at(int actual, int expected, const char *part, const char *file, int line)
{
    const char *message = aclGetRecentErrMsg();
    if (actual == expected && (actual == ACL_SUCCESS || (*message && strstr(message, part))))
        return;
    print_error("expected %d \"%s\"\ngot %d \"%s\"\n", expected, part, actual, message);
    _fail(file, line);
}

test_daemon session_start(const char *const *arguments)
{
    test_daemon daemon = daemon_start(arguments);
    setenv("SCATTERD_URL", daemon.url, 1);
    REQUIRE(aclInit(NULL) == ACL_SUCCESS && aclrtSetDevice(0) == ACL_SUCCESS);
    return daemon;
}

void session_stop(test_daemon *daemon)
{
    REQUIRE(aclrtResetDevice(0) == ACL_SUCCESS && aclFinalize() == ACL_SUCCESS);
    daemon_stop(daemon);
}

static test_daemon group_daemon;

int session_setup(void **state)
{
    group_daemon = session_start((const char *[]){"--workers", "2", "--max-memory", "512M", NULL});
    *state = raw_open(group_daemon.url);
    return 0;
}

int session_teardown(void **state)
{
    raw_close(*state);
    session_stop(&group_daemon);
    return 0;
}

void *upload(const void *data, size_t size)
{
    void *device;
    REQUIRE(aclrtMalloc(&device, size, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS);
    REQUIRE(aclrtMemcpy(device, size, data, size, ACL_MEMCPY_HOST_TO_DEVICE) == ACL_SUCCESS);
    return device;
}

aclTensor *tensor_at(void *data, aclDataType type, const int64_t *dims, size_t rank)
{
    aclTensor *tensor = aclCreateTensor(dims, rank, type, NULL, 0, ACL_FORMAT_ND, dims, rank, data);
    REQUIRE(tensor);
    return tensor;
}

void assert_device_at(const void *pointer, const void *expected, size_t size, const char *file,
                      int line)
{
    char actual[256];
    assert_acl_at(aclrtMemcpy(actual, sizeof actual, pointer, size, ACL_MEMCPY_DEVICE_TO_HOST),
                  ACL_SUCCESS, "", file, line);
    _assert_memory_equal(actual, expected, size, file, line);
}

aclnnStatus launch(phase_two *run, const plan *planned, aclrtStream stream)
{
    void *workspace = NULL;
    if (planned->size > 0)
        REQUIRE(aclrtMalloc(&workspace, planned->size, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS);
    return run(workspace, planned->size, planned->executor, stream);
}

plan plan_increment(void *vector, int64_t cells, int64_t position)
{
    aclTensor *self = tensor_at(vector, ACL_INT32, &cells, 1);
    aclTensor *index = tensor_at(upload(&position, sizeof position), ACL_INT64, DIMS(1));
    aclScalar *one = aclCreateScalar(&(int32_t){1}, ACL_INT32);
    plan planned;
    REQUIRE(aclnnInplaceScatterValueGetWorkspaceSize(self, 0, index, one, 1, &planned.size,
                                                     &planned.executor) == ACLNN_SUCCESS);
    REQUIRE(aclDestroyTensor(self) == 0 && aclDestroyTensor(index) == 0 &&
            aclDestroyScalar(one) == 0);
    return planned;
}
