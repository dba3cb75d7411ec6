/* The two phases, the same for every operator. */
#ifndef ACL_EXECUTOR_H
#define ACL_EXECUTOR_H

#include "remote.h"

enum { ACL_MAX_INPUTS = 3, ACL_MAX_ATTRS = 3 };

typedef struct acl_argument {
    const char *field; /* the daemon's name for it */
    const char *name;  /* aclnn's */
    const void *handle;
    bool is_scalar;
} acl_argument;

/* The strings are static. Unused entries are zero. */
typedef struct acl_call {
    const char *op;
    acl_argument inputs[ACL_MAX_INPUTS];
    scd_attr attrs[ACL_MAX_ATTRS];
    acl_argument out; /* zero: in place */
} acl_call;

/* The first step of acl_plan: a NULL is reported before any other fault. Clears *executor. */
aclnnStatus acl_check_pointers(const acl_call *call, const uint64_t *workspace_size,
                               aclOpExecutor **executor);

aclnnStatus acl_plan(const acl_call *call, uint64_t *workspace_size, aclOpExecutor **executor);

aclnnStatus acl_launch(void *workspace, uint64_t workspace_size, aclOpExecutor *executor,
                       aclrtStream stream);

#endif
