/* What every operator's header needs. */
#ifndef SCATTERD_ACLNN_BASE_H
#define SCATTERD_ACLNN_BASE_H

#include "aclnn/acl_meta.h"

#endif
