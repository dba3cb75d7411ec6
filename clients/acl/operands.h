/* An aclTensor or aclScalar in the daemon's terms. It holds no pointers, and may outlive both. */
#ifndef ACL_OPERANDS_H
#define ACL_OPERANDS_H

#include "memory.h"

typedef struct acl_operand {
    scd_operand_kind kind; /* SCD_VIEW or SCD_SCALAR */
    sc_layout layout;
    bool strided;
    acl_place place;
    int64_t offset; /* elements from the start of the allocation */
    char element[16];
} acl_operand;

/* As an operator's function was given it. */
typedef struct acl_argument {
    const char *field; /* the daemon's name for it */
    const char *name;  /* aclnn's; NULL if the operator has no such argument */
    const void *handle;
    bool is_scalar;
} acl_argument;

aclnnStatus acl_resolve(const acl_argument *argument, acl_operand *operand);

/* The result points into `operand`. */
scd_operand acl_operand_for_client(const acl_operand *operand);

#endif
