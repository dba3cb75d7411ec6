#include "operands.h"

#include "registry.h"

#include <inttypes.h>
#include <stdlib.h>

/* An aclTensor or aclScalar. As on an NPU, it is checked only when an operator uses it. */
typedef struct descriptor {
    acl_object object;
    aclDataType type;
    aclFormat format;
    uint64_t rank;
    int64_t offset;
    void *data;
    acl_operand operand; /* as far as it is known */
} descriptor;

static const acl_kind tensors = {NULL, NULL};
static const acl_kind scalars = {NULL, NULL};

static bool find_dtype(aclDataType type, sc_dtype *dtype)
{
    static const aclDataType types[] = {
        [SC_BOOL] = ACL_BOOL,
        [SC_UINT8] = ACL_UINT8,
        [SC_INT8] = ACL_INT8,
        [SC_INT16] = ACL_INT16,
        [SC_INT32] = ACL_INT32,
        [SC_INT64] = ACL_INT64,
        [SC_FLOAT16] = ACL_FLOAT16,
        [SC_BFLOAT16] = ACL_BF16,
        [SC_FLOAT32] = ACL_FLOAT,
        [SC_FLOAT64] = ACL_DOUBLE,
        [SC_COMPLEX64] = ACL_COMPLEX64,
        [SC_COMPLEX128] = ACL_COMPLEX128,
        [SC_UINT16] = ACL_UINT16,
        [SC_UINT32] = ACL_UINT32,
        [SC_UINT64] = ACL_UINT64,
        [SC_FLOAT8_E4M3FN] = ACL_FLOAT8_E4M3FN,
        [SC_FLOAT8_E5M2] = ACL_FLOAT8_E5M2,
    };
    _Static_assert(sizeof types / sizeof *types == SC_DTYPE_COUNT, "each dtype has a row");
    for (*dtype = 0; *dtype < SC_DTYPE_COUNT; ++*dtype)
        if (types[*dtype] == type)
            return true;
    return false;
}

static void *publish(const descriptor *description)
{
    descriptor *copy = malloc(sizeof *copy);
    if (!copy)
        return ACL_FAIL(NULL, "out of host memory");
    *copy = *description;
    return acl_register(&copy->object);
}

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t *stride, int64_t offset, aclFormat format,
                           const int64_t *storageDims, uint64_t storageDimsNum, void *tensorData)
{
    (void)storageDims, (void)storageDimsNum;
    if (viewDimsNum > 0 && !viewDims)
        return ACL_FAIL(NULL, "viewDims is NULL, but viewDimsNum is %" PRIu64, viewDimsNum);
    descriptor tensor = {
        .object.kind = &tensors,
        .type = dataType,
        .format = format,
        .rank = viewDimsNum,
        .offset = offset,
        .data = tensorData,
        .operand = {.kind = SCD_VIEW, .strided = stride != NULL},
    };
    sc_layout *layout = &tensor.operand.layout;
    layout->rank = viewDimsNum < SC_MAX_RANK ? (int)viewDimsNum : SC_MAX_RANK;
    for (int d = 0; d < layout->rank; d++) {
        layout->shape[d] = viewDims[d];
        layout->strides[d] = stride ? stride[d] : 0;
    }
    return publish(&tensor);
}

aclScalar *aclCreateScalar(const void *value, aclDataType dataType)
{
    if (!value || acl_is_device_pointer(value))
        return ACL_FAIL(NULL, "value is %p, but must point to host memory", value);
    descriptor scalar = {.object.kind = &scalars,
                         .type = dataType,
                         .format = ACL_FORMAT_ND,
                         .operand.kind = SCD_SCALAR};
    sc_dtype dtype;
    if (find_dtype(dataType, &dtype))
        memcpy(scalar.operand.element, value, scd_dtype_size(dtype));
    return publish(&scalar);
}

static aclnnStatus unknown(const char *name, const void *handle)
{
    return ACL_FAIL(ACLNN_ERR_PARAM_INVALID, "%s is %p, which was destroyed or never created", name,
                    handle);
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor)
{
    return !tensor || acl_discard(&tensors, tensor) ? ACLNN_SUCCESS : unknown("tensor", tensor);
}

aclnnStatus aclDestroyScalar(const aclScalar *scalar)
{
    return !scalar || acl_discard(&scalars, scalar) ? ACLNN_SUCCESS : unknown("scalar", scalar);
}

static bool is_empty(const sc_layout *layout)
{
    bool empty = false;
    for (int d = 0; d < layout->rank; d++)
        empty |= layout->shape[d] == 0;
    return empty;
}

/* The daemon checks that the view stays inside its allocation. */
static aclnnStatus place_tensor(const descriptor *tensor, const char *name, acl_operand *operand)
{
    if (is_empty(&operand->layout)) {
        operand->strided = false;
        return acl_locate_nothing(&operand->place);
    }
    if (!tensor->data)
        return ACL_FAIL(ACLNN_ERR_PARAM_NULLPTR, "%s has elements, but its data is NULL", name);
    if (!acl_locate(tensor->data, 0, name, &operand->place))
        return ACLNN_ERR_PARAM_INVALID;
    size_t size = scd_dtype_size(operand->layout.dtype);
    if (operand->place.offset % size != 0)
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID,
                        "%s starts %zu bytes into its allocation, but must start at a multiple of "
                        "its element size, %zu",
                        name, operand->place.offset, size);
    if (__builtin_add_overflow(operand->place.offset / size, tensor->offset, &operand->offset))
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID, "%s has offset %" PRId64 ", past its allocation",
                        name, tensor->offset);
    return ACLNN_SUCCESS;
}

static aclnnStatus resolve(const descriptor *given, const char *name, acl_operand *operand)
{
    if (given->rank > SC_MAX_RANK)
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID,
                        "%s has rank %" PRIu64 ", but at most %d is allowed", name, given->rank,
                        SC_MAX_RANK);
    if (given->format < ACL_FORMAT_NCHW || given->format > ACL_FORMAT_ND)
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID, "%s has aclFormat %d, but must be ND", name,
                        (int)given->format);
    *operand = given->operand;
    if (!find_dtype(given->type, &operand->layout.dtype))
        return ACL_FAIL(ACLNN_ERR_PARAM_INVALID, "%s has aclDataType %d, which no operator takes",
                        name, (int)given->type);
    return operand->kind == SCD_SCALAR ? ACLNN_SUCCESS : place_tensor(given, name, operand);
}

aclnnStatus acl_resolve(const acl_argument *argument, acl_operand *operand)
{
    acl_object *found = acl_find(argument->is_scalar ? &scalars : &tensors, argument->handle);
    aclnnStatus code = found ? resolve((descriptor *)found, argument->name, operand)
                             : unknown(argument->name, argument->handle);
    acl_release(found);
    return code;
}

scd_operand acl_operand_for_client(const acl_operand *operand)
{
    const sc_layout *layout = &operand->layout;
    if (operand->kind == SCD_SCALAR)
        return scd_scalar(layout->dtype, operand->element);
    return scd_view(operand->place.tensor, layout->dtype, layout->rank, layout->shape,
                    operand->strided ? layout->strides : NULL, operand->offset);
}
