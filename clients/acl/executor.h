/* The two phases, the same for every operator. */
#ifndef ACL_EXECUTOR_H
#define ACL_EXECUTOR_H

#include "operands.h"

enum { ACL_MAX_INPUTS = 3, ACL_MAX_ATTRS = 3 };

/* The strings are static. Unused entries are zero. */
typedef struct acl_call {
    const char *op;
    acl_argument inputs[ACL_MAX_INPUTS];
    scd_attr attrs[ACL_MAX_ATTRS];
    acl_argument out;     /* zero: in place */
    int64_t basic_reduce; /* a `reduce` that may only be none, add or mul; else 0 */
} acl_call;

aclnnStatus acl_plan(const acl_call *call, uint64_t *workspace_size, aclOpExecutor **executor);

aclnnStatus acl_launch(void *workspace, uint64_t workspace_size, aclOpExecutor *executor,
                       aclrtStream stream);

#endif
