#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "runtime/machine.h"
#include "runtime/pool.h"

/* An operator that was registered; the built-in ones are a constant table. */
typedef struct sc_registration {
    const sc_op *op;
    uint64_t min_workspace;
    struct sc_registration *next;
} sc_registration;

struct sc_runtime {
    const sc_allocator *allocator; /* NULL or &allocator_copy */
    sc_allocator allocator_copy;
    unsigned workers;
    sc_machine machine;
    sc_pool *pool;
    sc_registration *registered;
};

#endif
