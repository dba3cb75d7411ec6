/* Asks the naive reference what a case should give. */
#ifndef CLI_EXPECTED_H
#define CLI_EXPECTED_H

#include "cases.h"

bool expected_is_known(const char *op);

/* `names[i]` is the name of `inputs[i]`. Returns NULL, or a static text that says why it cannot. */
const char *expected_compute(const test_case *test, const char *const *names,
                             const host_tensor *inputs, host_tensor *out);

#endif
