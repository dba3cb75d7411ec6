// A program in the manner of Ascend code: it overwrites rows of a table, and looks some up. Its
// device memory is freed by destructors, which run after aclFinalize.
#include "acl/acl.h"
#include "aclnnop/aclnn_gather_nd.h"
#include "aclnnop/aclnn_scatter_nd_update.h"

#include <cstdlib>
#include <type_traits>
#include <vector>

static_assert(std::is_enum<aclDataType>::value, "a real enum");
static_assert(aclDataType::ACL_BF16 == 27 && aclFormat::ACL_FORMAT_ND == 2, "aclnn's numbers");
static_assert(aclrtMemcpyKind::ACL_MEMCPY_DEVICE_TO_HOST == 2, "aclnn's numbers");
static_assert(std::is_same<aclError, aclnnStatus>::value, "one variable can take both");

namespace
{

void check(aclError code)
{
    if (code == ACL_SUCCESS)
        return;
    fprintf(stderr, "error %d: %s\n", code, aclGetRecentErrMsg());
    std::exit(EXIT_FAILURE);
}

class Memory
{
  public:
    Memory(size_t size)
    {
        check(aclrtMalloc(&pointer_, size, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    Memory(const Memory &) = delete;
    Memory &operator=(const Memory &) = delete;
    ~Memory()
    {
        aclrtFree(pointer_);
    }
    void *get() const
    {
        return pointer_;
    }

  private:
    void *pointer_ = nullptr;
};

template <typename T>
aclTensor *fill(const Memory &memory, aclDataType type, const std::vector<int64_t> &shape,
                const std::vector<T> &values)
{
    const size_t size = values.size() * sizeof(T);
    check(aclrtMemcpy(memory.get(), size, values.data(), size, ACL_MEMCPY_HOST_TO_DEVICE));
    const int64_t strides[] = {shape[1], 1};
    return aclCreateTensor(shape.data(), shape.size(), type, strides, 0, ACL_FORMAT_ND,
                           shape.data(), shape.size(), memory.get());
}

} // namespace

int main()
{
    aclrtStream stream = nullptr;
    check(aclInit(nullptr));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream));

    const Memory memory[] = {{24}, {8}, {8}, {8}, {16}};
    aclTensor *table = fill<float>(memory[0], ACL_FLOAT, {3, 2}, {0, 1, 10, 11, 20, 21});
    aclTensor *row = fill<int64_t>(memory[1], ACL_INT64, {1, 1}, {2});
    aclTensor *update = fill<float>(memory[2], ACL_FLOAT, {1, 2}, {-1, -2});
    aclTensor *wanted = fill<int32_t>(memory[3], ACL_INT32, {2, 1}, {-1, 1});
    aclTensor *found = fill<float>(memory[4], ACL_FLOAT, {2, 2}, {0, 0, 0, 0});

    uint64_t sizes[2];
    aclOpExecutor *executors[2];
    check(aclnnScatterNdUpdateGetWorkspaceSize(table, row, update, &sizes[0], &executors[0]));
    check(aclnnGatherNdGetWorkspaceSize(table, wanted, true, found, &sizes[1], &executors[1]));
    const Memory workspace(sizes[0] + sizes[1]);
    check(aclnnScatterNdUpdate(workspace.get(), sizes[0], executors[0], stream));
    check(aclnnGatherNd(workspace.get(), sizes[1], executors[1], stream));

    std::vector<float> rows(4);
    check(
        aclrtMemcpyAsync(rows.data(), 16, memory[4].get(), 16, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    check(aclrtSynchronizeStream(stream));

    for (const aclTensor *tensor : {table, row, update, wanted, found})
        check(aclDestroyTensor(tensor));
    check(aclrtDestroyStream(stream));
    check(aclrtResetDevice(0));
    check(aclFinalize());
    return rows == std::vector<float>{-1, -2, 10, 11} ? EXIT_SUCCESS : EXIT_FAILURE;
}
