/* What malloc keeps resident after it is freed, which the budget would otherwise lend out twice. */
#ifndef SERVER_MEMORY_HEAP_H
#define SERVER_MEMORY_HEAP_H

#include <stdint.h>

/* Sets malloc's thresholds for the whole process, so that st_heap_trim can do its work. */
void st_heap_configure(void);

/*
 * Has malloc give back all it can. Returns an estimate of the freed bytes that stay, because they
 * share pages with live ones. `counted` is all the memory that the caller knows to be in use.
 */
uint64_t st_heap_trim(uint64_t counted);

#endif
