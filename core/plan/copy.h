/* Copying a whole tensor on the call's cores. */
#ifndef PLAN_COPY_H
#define PLAN_COPY_H

#include <scatter/op.h>

/* The layouts have one shape and dtype. Where `to` is broadcast, so is `from`. */
void sc_copy(const sc_compute *compute, void *to, const sc_layout *to_layout, const void *from,
             const sc_layout *from_layout);

/* With every axis of stride 0 cut down to one element. */
sc_layout sc_without_broadcasts(const sc_layout *layout);

/* The smallest layout that holds the same elements: broadcast axes stay broadcast. */
sc_layout sc_compacted(const sc_layout *layout);

/* How many cores this many bytes of memory traffic are worth. */
unsigned sc_cores_for(const sc_signature *signature, uint64_t traffic);

/* Into how many tasks to cut this much traffic, on so many cores. */
int64_t sc_tasks_on(const sc_signature *signature, int64_t cores, uint64_t traffic);

/* The same on the call's cores, for `items` that cannot be cut. */
int64_t sc_tasks_for(const sc_compute *compute, uint64_t traffic, int64_t items);

#endif
