/* Status codes, element types and formats. See acl/acl.h. */
#ifndef SCATTERD_ACL_BASE_H
#define SCATTERD_ACL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ACL_API __attribute__((visibility("default")))

/* One of the following, or for a failure at the daemon one of the ACLNN_ERR_ codes. */
typedef int aclError;

#define ACL_SUCCESS 0
#define ACL_ERROR_NONE 0
#define ACL_ERROR_INVALID_PARAM 100000     /* a bad pointer, or a size past its allocation */
#define ACL_ERROR_REPEAT_INITIALIZE 100002 /* aclInit was called before */
#define ACL_ERROR_BAD_ALLOC 200000         /* no room within the daemon's --max-memory */

typedef void *aclrtStream;

typedef uint16_t aclFloat16;

typedef enum aclDataType {
    ACL_FLOAT = 0,
    ACL_FLOAT16 = 1,
    ACL_INT8 = 2,
    ACL_INT32 = 3,
    ACL_UINT8 = 4,
    ACL_INT16 = 6,
    ACL_UINT16 = 7,
    ACL_UINT32 = 8,
    ACL_INT64 = 9,
    ACL_UINT64 = 10,
    ACL_DOUBLE = 11,
    ACL_BOOL = 12,
    ACL_COMPLEX64 = 16,
    ACL_COMPLEX128 = 17,
    ACL_BF16 = 27,
    ACL_FLOAT8_E5M2 = 35,
    ACL_FLOAT8_E4M3FN = 36,

    /* No operator takes these. */
    ACL_DT_UNDEFINED = -1,
    ACL_STRING = 13
} aclDataType;

/* The first two only name the axes, and are taken as ND. */
typedef enum aclFormat {
    ACL_FORMAT_NCHW = 0,
    ACL_FORMAT_NHWC = 1,
    ACL_FORMAT_ND = 2,

    /* No operator takes these. */
    ACL_FORMAT_UNDEFINED = -1,
    ACL_FORMAT_NC1HWC0 = 3,
    ACL_FORMAT_FRACTAL_NZ = 29
} aclFormat;

#endif
