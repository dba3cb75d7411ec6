/* An aclnn program that counts how often each of four positions occurs. */
#include "acl/acl.h"
#include "aclnnop/aclnn_scatter.h"

#define CHECK(call)                                                                                \
    if ((call) != ACL_SUCCESS)                                                                     \
    return fprintf(stderr, "%s\n", aclGetRecentErrMsg()), 1

int main()
{
    int64_t shape[] = {4}, strides[] = {1}, positions[] = {1, 3, 1, 1};
    float counts[4], one = 1;
    void *self_memory, *index_memory, *workspace = nullptr;
    CHECK(aclInit(nullptr));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtMalloc(&self_memory, sizeof counts, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemset(self_memory, sizeof counts, 0, sizeof counts));
    CHECK(aclrtMalloc(&index_memory, sizeof positions, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(index_memory, sizeof positions, positions, sizeof positions,
                      ACL_MEMCPY_HOST_TO_DEVICE));

    aclTensor *self =
        aclCreateTensor(shape, 1, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 1, self_memory);
    aclTensor *index =
        aclCreateTensor(shape, 1, ACL_INT64, strides, 0, ACL_FORMAT_ND, shape, 1, index_memory);
    aclScalar *value = aclCreateScalar(&one, ACL_FLOAT);

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnInplaceScatterValueGetWorkspaceSize(self, 0, index, value, 1, &size, &executor));
    if (size > 0)
        CHECK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclnnInplaceScatterValue(workspace, size, executor, nullptr));
    CHECK(aclrtSynchronizeStream(nullptr));

    CHECK(
        aclrtMemcpy(counts, sizeof counts, self_memory, sizeof counts, ACL_MEMCPY_DEVICE_TO_HOST));
    printf("%g %g %g %g\n", counts[0], counts[1], counts[2], counts[3]);
    aclDestroyTensor(self);
    aclDestroyTensor(index);
    aclDestroyScalar(value);
    CHECK(aclFinalize());
}
