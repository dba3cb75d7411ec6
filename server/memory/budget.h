/* The side of the memory budget that only this folder uses: who gives way to whom. */
#ifndef STATE_BUDGET_H
#define STATE_BUDGET_H

#include "server/memory/memory.h"

#include <sys/queue.h>

/* What may be sacrificed for an allocation. Each includes the ones before it. */
typedef enum st_need {
    ST_NEED_OPTIONAL, /* warm pages */
    ST_NEED_READER,   /* spares */
    ST_NEED_REQUEST,  /* readers, through the relief function */
} st_need;

/* Fills an empty buffer. */
bool st_buffer_acquire(st_memory *memory, st_buffer *buffer, uint64_t size, st_need need,
                       bool zeroed);

/* Refuses while bookkeeping draws on the reserve. Asked before making anything that lasts. */
bool st_memory_has_room(st_memory *memory, wire_fault *fault);

/* From st_memory_allocator, with a fault on failure. */
void *st_memory_zeroed(st_memory *memory, size_t size, wire_fault *fault);
bool st_memory_copy_text(st_memory *memory, const char *text, char **copy, wire_fault *fault);
void st_memory_free(st_memory *memory, void *block);

/* Frees something towards `shortfall` bytes. False if it cannot make up that much. */
typedef bool st_relief_fn(void *context, uint64_t shortfall);

/* Before any other use of `memory`. */
void st_memory_set_relief(st_memory *memory, st_relief_fn *relieve, void *context);

/* Gives the system back what has lain unused for a while. */
void st_memory_tidy(st_memory *memory, uint64_t now);

/* A place for a buffer that is nice to have: the budget frees it when short. All zero is empty. */
typedef struct st_spare {
    TAILQ_ENTRY(st_spare) link;
    st_buffer buffer;
} st_spare;

/* Moves `buffer` into an empty spare. */
void st_spare_keep(st_memory *memory, st_spare *spare, st_buffer *buffer);

/* Moves the buffer out again. It is empty if it was sacrificed. */
st_buffer st_spare_take(st_memory *memory, st_spare *spare);

#endif
