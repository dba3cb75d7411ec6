/* Every aclnn operator: its results, and what phase one refuses. */
#include "device.h"

#include "aclnnop/aclnn_gather.h"
#include "aclnnop/aclnn_gather_nd.h"
#include "aclnnop/aclnn_scatter_add.h"
#include "aclnnop/aclnn_scatter_nd.h"
#include "aclnnop/aclnn_scatter_nd_update.h"
#include "aclnnop/aclnn_scatter_reduce.h"

#define FLOATS(...)                                                                                \
    tensor_at(upload(VALUES(float, __VA_ARGS__)), ACL_FLOAT,                                       \
              DIMS(COUNT_OF(((float[]){__VA_ARGS__}))))
#define INDICES(dims, ...) tensor_at(upload(VALUES(int64_t, __VA_ARGS__)), ACL_INT64, dims)

static void scatters_along_an_axis(void **state)
{
    (void)state;
    aclTensor *self = FLOATS(1, 2, 3);
    aclTensor *index = INDICES(DIMS(3), 2, 0, 2);
    aclTensor *src = FLOATS(4, 5, 8);
    aclScalar *value = aclCreateScalar(&(double){0.5}, ACL_DOUBLE);
    void *result = upload(VALUES(float, 0, 0, 0));
    aclTensor *out = tensor_at(result, ACL_FLOAT, DIMS(3));

    RUN(aclnnScatter, self, 0, index, src, 0, out);
    assert_device(result, VALUES(float, 5, 2, 8));
    RUN(aclnnInplaceScatter, out, -1, index, src, 2);
    assert_device(result, VALUES(float, 25, 2, 256));
    RUN(aclnnScatter, out, 0, index, src, 1, out);
    assert_device(result, VALUES(float, 30, 2, 268));
    RUN(aclnnScatterValue, self, 0, index, value, 1, out);
    assert_device(result, VALUES(float, 1.5F, 2, 4));
    RUN(aclnnInplaceScatterValue, out, 0, index, value, 2);
    assert_device(result, VALUES(float, 0.75F, 2, 1));
    RUN(aclnnScatterAdd, self, 0, index, src, out);
    assert_device(result, VALUES(float, 6, 2, 15));
    RUN(aclnnScatterReduce, self, 0, index, src, 5, true, out);
    assert_device(result, VALUES(float, 3, 2, 5));
    RUN(aclnnScatterReduce, self, 0, index, src, 4, false, out);
    assert_device(result, VALUES(float, 5, 2, 4));
}

static void slices_and_gathers(void **state)
{
    (void)state;
    aclTensor *table = tensor_at(upload(VALUES(float, 1, 2, 3, 4)), ACL_FLOAT, DIMS(2, 2));
    void *result = upload(VALUES(float, 0, 0, 0, 0));
    aclTensor *out = tensor_at(result, ACL_FLOAT, DIMS(2, 2));

    RUN(aclnnScatterNd, table, INDICES(DIMS(1), 1), FLOATS(7, 8), out);
    assert_device(result, VALUES(float, 1, 2, 7, 8));
    RUN(aclnnScatterNdUpdate, out, INDICES(DIMS(2, 2), 0, 1, 0, 1), FLOATS(5, 6));
    assert_device(result, VALUES(float, 1, 6, 7, 8));
    RUN(aclnnGather, table, 1, INDICES(DIMS(2, 2), 1, 1, 1, 0), out);
    assert_device(result, VALUES(float, 2, 2, 4, 3));

    aclTensor *from_the_end = INDICES(DIMS(2, 1), -1, 0);
    RUN(aclnnGatherNd, table, from_the_end, true, out);
    assert_device(result, VALUES(float, 3, 4, 1, 2));
    plan p;
    assert_acl_ok(
        aclnnGatherNdGetWorkspaceSize(table, from_the_end, false, out, &p.size, &p.executor));
    assert_acl_ok(launch(aclnnGatherNd, &p, NULL));
    assert_acl_says(aclrtSynchronizeStream(NULL), ACLNN_ERR_PARAM_INVALID, "-1");
}

/* One plus one tells each dtype from the others of its size. */
static void every_dtype_has_its_number(void **state)
{
    (void)state;
    const struct {
        int number;
        const void *one;
        size_t size;
        const void *two;
        size_t same_size;
    } rows[] = {
        {0, VALUES(float, 1), VALUES(float, 2)},
        {1, VALUES(uint16_t, 0x3c00), VALUES(uint16_t, 0x4000)},
        {2, VALUES(int8_t, -1), VALUES(int8_t, -2)},
        {3, VALUES(int32_t, 1 << 29), VALUES(int32_t, 1 << 30)},
        {4, VALUES(uint8_t, 100), VALUES(uint8_t, 200)},
        {6, VALUES(int16_t, 10000), VALUES(int16_t, 20000)},
        {7, VALUES(uint16_t, 30000), VALUES(uint16_t, 60000)},
        {8, VALUES(uint32_t, UINT32_MAX / 2), VALUES(uint32_t, UINT32_MAX - 1)},
        {9, VALUES(int64_t, INT64_MAX / 2), VALUES(int64_t, INT64_MAX - 1)},
        {10, VALUES(uint64_t, UINT64_MAX / 2), VALUES(uint64_t, UINT64_MAX - 1)},
        {11, VALUES(double, 1), VALUES(double, 2)},
        {12, VALUES(bool, true), VALUES(bool, true)},
        {16, VALUES(float, 1, 2), VALUES(float, 2, 4)},
        {17, VALUES(double, 1, 2), VALUES(double, 2, 4)},
        {27, VALUES(uint16_t, 0x3f80), VALUES(uint16_t, 0x4000)},
    };
    aclTensor *index = tensor_at(upload(VALUES(int32_t, 0)), ACL_INT32, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        aclDataType type = (aclDataType)rows[i].number;
        void *cell = upload(rows[i].one, rows[i].size);
        RUN(aclnnInplaceScatterValue, tensor_at(cell, type, NULL, 0), 0, index,
            aclCreateScalar(rows[i].one, type), 1);
        assert_device(cell, rows[i].two, rows[i].same_size);
    }
}

static void strides_offsets_and_inner_pointers_are_honoured(void **state)
{
    (void)state;
    int32_t *arena = upload(VALUES(int32_t, 1, 0, 10, 20, 0, 0, 0, 0, 0, 0));
    aclTensor *index = tensor_at(arena, ACL_INT32, DIMS(1, 2));
    aclTensor *src =
        aclCreateTensor(DIMS(1, 2), ACL_INT32, NULL, 2, ACL_FORMAT_ND, DIMS(10), arena);
    aclTensor *transposed = aclCreateTensor(DIMS(2, 2), ACL_INT32, (int64_t[]){1, 3}, 1,
                                            ACL_FORMAT_ND, DIMS(6), arena + 4);
    RUN(aclnnInplaceScatter, transposed, 0, index, src, 1);
    assert_device(arena + 4, VALUES(int32_t, 0, 0, 10, 0, 20, 0));
}

static void empty_tensors_need_no_memory(void **state)
{
    (void)state;
    void *result = upload(VALUES(float, 0, 0));
    aclTensor *no_index = tensor_at(NULL, ACL_INT64, DIMS(0, 3, 1));
    aclTensor *nothing = tensor_at(NULL, ACL_FLOAT, DIMS(0));
    RUN(aclnnScatter, FLOATS(1, 2), 0, no_index, nothing, 1, tensor_at(result, ACL_FLOAT, DIMS(2)));
    assert_device(result, VALUES(float, 1, 2));
    RUN(aclnnInplaceScatter, nothing, 0, no_index, nothing, 0);
    RUN(aclnnScatter, nothing, 0, no_index, tensor_at(upload("", 0), ACL_FLOAT, DIMS(0)), 0,
        nothing);
}

typedef struct bad_call {
    aclnnStatus code;
    const char *part;
    aclTensor *self;
    int64_t dim;
    aclTensor *index, *src;
    int64_t reduce;
} bad_call;

static void expect_refusal(const bad_call *call, aclTensor *out)
{
    plan p;
    assert_acl_says(aclnnScatterGetWorkspaceSize(call->self, call->dim, call->index, call->src,
                                                 call->reduce, out, &p.size, &p.executor),
                    call->code, call->part);
    assert_null(p.executor);
}

static void phase_one_gives_the_documented_codes(void **state)
{
    (void)state;
    enum { NULLPTR = 161001, INVALID = 161002 };
    char *room = upload((char[256]){0}, 256);
    aclTensor *f = tensor_at(room, ACL_FLOAT, DIMS(2, 2));
    aclTensor *i = tensor_at(room, ACL_INT64, DIMS(2, 2));
    aclTensor *unsupported = tensor_at(room, ACL_STRING, DIMS(2, 2));
    aclTensor *doubles = tensor_at(room, ACL_DOUBLE, DIMS(2, 2));
    aclTensor *narrow = tensor_at(room, ACL_FLOAT, DIMS(2, 1));
    aclTensor *rank_9 = tensor_at(room, ACL_FLOAT, DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1));
    const bad_call calls[] = {
        {NULLPTR, "self", NULL, 0, i, f, 0},
        {NULLPTR, "index", unsupported, 0, NULL, f, 0},
        {NULLPTR, "src", f, 0, i, NULL, 9},
        {NULLPTR, "data", f, 0, i, tensor_at(NULL, ACL_FLOAT, DIMS(2, 2)), 0},
        {INVALID, "self", unsupported, 0, i, unsupported, 0},
        {INVALID, "index", f, 0, f, f, 0},
        {INVALID, "src", f, 0, i, unsupported, 0},
        {INVALID, "float64", f, 0, i, doubles, 0},
        {INVALID, "rank", f, 0, tensor_at(room, ACL_INT64, DIMS(2)), f, 0},
        {INVALID, "rank", f, 0, i, tensor_at(room, ACL_FLOAT, DIMS(2, 2, 1)), 0},
        {INVALID, "dim", f, 2, i, f, 0},
        {INVALID, "dim", f, -3, i, f, 0},
        {INVALID, "rank 9", rank_9, 0, i, f, 0},
        {INVALID, "src", f, 1, i, narrow, 0},
        {INVALID, "self", narrow, 0, i, f, 0},
        {INVALID, "reduce", f, 0, i, f, 3},
        {INVALID, "reduce", f, 0, i, f, -1},
        {INVALID, "src", f, 0, i, tensor_at(room + 244, ACL_FLOAT, DIMS(2, 2)), 0},
        {INVALID, "multiple", f, 0, i, tensor_at(room + 1, ACL_FLOAT, DIMS(2, 2)), 0},
        {INVALID, "not device", f, 0, i, tensor_at((float[4]){0}, ACL_FLOAT, DIMS(2, 2)), 0},
        {INVALID, "ND",
         aclCreateTensor(DIMS(2, 2), ACL_FLOAT, NULL, 0, ACL_FORMAT_FRACTAL_NZ, NULL, 0, room), 0,
         i, f, 0},
    };
    plan p;
    for (const bad_call *call = calls; call < calls + COUNT_OF(calls); call++) {
        expect_refusal(call, call->self == narrow ? narrow : f);
        assert_acl_says(aclnnInplaceScatterGetWorkspaceSize(call->self, call->dim, call->index,
                                                            call->src, call->reduce, &p.size,
                                                            &p.executor),
                        call->code, call->part);
    }
    expect_refusal(&(bad_call){NULLPTR, "out", f, 0, i, f, 0}, NULL);
    aclTensor *outs[] = {unsupported, doubles, narrow};
    for (size_t k = 0; k < COUNT_OF(outs); k++)
        expect_refusal(&(bad_call){INVALID, "out", f, 0, i, f, 0}, outs[k]);
    assert_acl(aclnnScatterGetWorkspaceSize(f, 0, i, f, 0, f, NULL, &p.executor), NULLPTR);
    assert_acl(aclnnScatterGetWorkspaceSize(f, 0, i, f, 0, f, &p.size, NULL), NULLPTR);
    assert_acl(aclnnScatterValueGetWorkspaceSize(f, 0, i, NULL, 0, f, &p.size, &p.executor),
               NULLPTR);
    assert_acl(aclnnScatterReduceGetWorkspaceSize(f, 0, i, f, 6, true, f, &p.size, &p.executor),
               INVALID);
}

static void the_callers_workspace_is_the_one_used(void **state)
{
    (void)state;
    aclTensor *cycle = INDICES(DIMS(3), 1, 2, 0); /* an input that is the output needs scratch */
    plan p;
    assert_acl_ok(aclnnGatherGetWorkspaceSize(cycle, 0, cycle, cycle, &p.size, &p.executor));
    char host[4096] = {0};
    assert_in_range(p.size, 1, sizeof host - 7);
    memset(host, 'w', p.size + 6);
    char *room = upload(host, p.size + 6);

    assert_acl(aclnnGather(NULL, p.size, p.executor, NULL), ACLNN_ERR_PARAM_NULLPTR);
    assert_acl(aclnnGather(room, p.size - 1, p.executor, NULL), ACLNN_ERR_PARAM_INVALID);
    assert_acl(aclnnGather(room + 7, p.size, p.executor, NULL), ACLNN_ERR_PARAM_INVALID);
    assert_acl(aclnnGather(host, p.size, p.executor, NULL), ACLNN_ERR_PARAM_INVALID);
    assert_acl_ok(aclnnGather(room + 3, p.size, p.executor, NULL));
    assert_acl_ok(aclrtMemcpy(host, sizeof host, room, p.size + 6, ACL_MEMCPY_DEVICE_TO_HOST));
    assert_in_range(strspn(host, "w"), 3, p.size + 2);
    assert_string_equal(host + 3 + p.size, "www");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatters_along_an_axis),
        cmocka_unit_test(slices_and_gathers),
        cmocka_unit_test(every_dtype_has_its_number),
        cmocka_unit_test(strides_offsets_and_inner_pointers_are_honoured),
        cmocka_unit_test(empty_tensors_need_no_memory),
        cmocka_unit_test(phase_one_gives_the_documented_codes),
        cmocka_unit_test(the_callers_workspace_is_the_one_used),
    };
    return cmocka_run_group_tests(tests, session_setup, session_teardown);
}
