#include "server/memory/arena.h"

#include "base/alloc.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size)
#endif

/* Blocks are this far apart at least, so that AddressSanitizer sees an overrun. */
enum { GAP = _Alignof(max_align_t) };

static void *allocate(void *context, size_t size)
{
    st_arena *arena = context;
    if (size > arena->size || size + 2 * GAP > arena->size - arena->used)
        return sc_allocate(arena->overflow, size);
    void *memory = arena->block + arena->used;
    arena->used += (size + 2 * GAP - 1) / GAP * GAP;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

static void release(void *context, void *memory)
{
    st_arena *arena = context;
    if ((uintptr_t)memory - (uintptr_t)arena->block >= arena->size)
        sc_release(arena->overflow, memory);
}

void st_arena_init(st_arena *arena, void *block, size_t size, const sc_allocator *overflow)
{
    *arena = (st_arena){{allocate, release, arena}, overflow, block, .size = size};
    ASAN_POISON_MEMORY_REGION(block, size);
}

void st_arena_end(st_arena *arena)
{
    ASAN_UNPOISON_MEMORY_REGION(arena->block, arena->size);
    arena->size = 0;
}
