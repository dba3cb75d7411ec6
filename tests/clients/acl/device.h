/* What the tests of the aclnn layer share. */
#ifndef ACL_DEVICE_H
#define ACL_DEVICE_H

#include "support/daemon.h"
#include "support/raw.h"

#include "acl/acl.h"
#include "aclnnop/aclnn_scatter.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Sizes and their number, as two arguments. */
#define DIMS(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))

/* Elements and their size in bytes, as two arguments. */
#define VALUES(type, ...) (const type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})

#define assert_acl(call, code) assert_acl_at(call, code, "", __FILE__, __LINE__)
#define assert_acl_ok(call) assert_acl(call, ACL_SUCCESS)
#define assert_acl_says(call, code, part) assert_acl_at(call, code, part, __FILE__, __LINE__)
void assert_acl_at(int actual, int expected, const char *part, const char *file, int line);

/* Starts a daemon and calls aclInit; calls aclFinalize and stops it. */
test_daemon session_start(const char *const *arguments);
void session_stop(test_daemon *daemon);

/* The same for a group of tests, whose state is a raw connection to the daemon. */
int session_setup(void **state);
int session_teardown(void **state);

/* Device memory with these contents, which aclFinalize frees. For any thread. */
void *upload(const void *data, size_t size);

/* A row-major tensor. Descriptors that are not destroyed last until the program ends. */
aclTensor *tensor_at(void *data, aclDataType type, const int64_t *dims, size_t rank);

#define assert_device(pointer, ...) assert_device_at(pointer, __VA_ARGS__, __FILE__, __LINE__)
void assert_device_at(const void *pointer, const void *expected, size_t size, const char *file,
                      int line);

/* What phase one gives. */
typedef struct plan {
    uint64_t size;
    aclOpExecutor *executor;
} plan;

typedef aclnnStatus phase_two(void *workspace, uint64_t size, aclOpExecutor *executor,
                              aclrtStream stream);

/* Runs phase two with a new workspace. For any thread. */
aclnnStatus launch(phase_two *run, const plan *planned, aclrtStream stream);

/* Both phases and a synchronize, on the default stream. */
#define RUN(op, ...)                                                                               \
    do {                                                                                           \
        plan planned_;                                                                             \
        assert_acl_ok(op##GetWorkspaceSize(__VA_ARGS__, &planned_.size, &planned_.executor));      \
        assert_acl_ok(launch(op, &planned_, NULL));                                                \
        assert_acl_ok(aclrtSynchronizeStream(NULL));                                               \
    } while (0)

/* Phase one of an addition of 1 to cell `position` of a vector of `cells` int32. For any thread. */
plan plan_increment(void *vector, int64_t cells, int64_t position);

#endif
