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

/* `name` is the argument's, for messages. */
aclnnStatus acl_tensor_resolve(const aclTensor *tensor, const char *name, acl_operand *operand);
aclnnStatus acl_scalar_resolve(const aclScalar *scalar, const char *name, acl_operand *operand);

/* The result points into `operand`. */
scd_operand acl_operand_for_client(const acl_operand *operand);

#endif
