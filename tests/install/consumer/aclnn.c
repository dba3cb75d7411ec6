/* An outside program on the aclnn layer. */
#include <acl/acl.h>
#include <aclnnop/aclnn_scatter.h>

#include <stdio.h>
#include <stdlib.h>

static void check(int status)
{
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "error %d: %s\n", status, aclGetRecentErrMsg());
        exit(EXIT_FAILURE);
    }
}

static aclTensor *matrix(int64_t rows, int64_t columns, aclDataType dtype, const void *host,
                         size_t bytes, void **device)
{
    const int64_t shape[] = {rows, columns}, strides[] = {columns, 1};
    check(aclrtMalloc(device, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclrtMemcpy(*device, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    return aclCreateTensor(shape, 2, dtype, strides, 0, ACL_FORMAT_ND, shape, 2, *device);
}

int main(void)
{
    float table[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    const int64_t index[] = {0, 0, 2, 1, 0, 2};
    const float src[] = {-1, -2, -3, -4, -5, -6};

    check(aclInit(NULL));
    check(aclrtSetDevice(0));
    void *memory[3], *workspace = NULL;
    aclTensor *self = matrix(3, 4, ACL_FLOAT, table, sizeof table, &memory[0]);
    aclTensor *places = matrix(2, 3, ACL_INT64, index, sizeof index, &memory[1]);
    aclTensor *updates = matrix(2, 3, ACL_FLOAT, src, sizeof src, &memory[2]);

    uint64_t size;
    aclOpExecutor *executor;
    check(aclnnInplaceScatterGetWorkspaceSize(self, 1, places, updates, 1, &size, &executor));
    if (size > 0)
        check(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclnnInplaceScatter(workspace, size, executor, NULL));
    check(aclrtSynchronizeStream(NULL));
    check(aclrtMemcpy(table, sizeof table, memory[0], sizeof table, ACL_MEMCPY_DEVICE_TO_HOST));

    for (size_t i = 0; i < 12; i++)
        printf("%c%g", i ? ',' : '[', table[i]);
    puts("]");
    check(aclrtResetDevice(0));
    check(aclFinalize());
    return EXIT_SUCCESS;
}
