/* Hands out parts of one buffer. With no buffer it only adds up, so one function sizes and carves.
 */
#ifndef PLAN_ARENA_H
#define PLAN_ARENA_H

#include "base/checked.h"
#include "runtime/cpu.h"

#include <stddef.h>

typedef struct sc_arena {
    char *memory;  /* NULL, or aligned to a cache line */
    uint64_t used; /* saturates */
} sc_arena;

/* Parts never share a cache line. */
static inline uint64_t sc_whole_lines(uint64_t size)
{
    return sc_saturating_add(size, -size % SC_CACHE_LINE);
}

static inline void *sc_arena_take(sc_arena *arena, uint64_t count, size_t size)
{
    void *part = arena->memory ? arena->memory + arena->used : NULL;
    arena->used = sc_saturating_add(arena->used, sc_whole_lines(sc_saturating_mul(count, size)));
    return part;
}

/* One part for each slot of a parallel loop. */
typedef struct sc_slots {
    char *memory;
    uint64_t size;
} sc_slots;

static inline sc_slots sc_arena_slots(sc_arena *arena, unsigned cores, uint64_t count, size_t size)
{
    uint64_t each = sc_whole_lines(sc_saturating_mul(count, size));
    return (sc_slots){sc_arena_take(arena, cores, each), each};
}

static inline void *sc_slot(sc_slots slots, unsigned slot)
{
    return slots.memory + slot * slots.size;
}

#endif
