/*
 * Messages applied in the order in which they come. Where rows are short and the target stays in
 * cache, that costs less than sorting them. Each task reads all the keys, and takes its own.
 */
#ifndef ROWS_UNSORTED_H
#define ROWS_UNSORTED_H

#include "rows/grouping.h"

bool sc_unsorted_suits(const sc_compute *compute, const sc_messages *messages);

/* Reduces into the output, which holds the target. `list` comes from sc_list_messages. */
void sc_reduce_unsorted(const sc_compute *compute, const sc_messages *messages,
                        const sc_grouping *list);

#endif
