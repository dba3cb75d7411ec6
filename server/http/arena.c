#include "server/http/arena.h"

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
    http_arena *arena = context;
    if (size > ARENA_SIZE || size + 2 * GAP > ARENA_SIZE - arena->used)
        return sc_allocate(arena->overflow, size);
    void *memory = arena->block + arena->used;
    arena->used += (size + 2 * GAP - 1) / GAP * GAP;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

static void release(void *context, void *memory)
{
    http_arena *arena = context;
    if ((uintptr_t)memory - (uintptr_t)arena->block >= ARENA_SIZE)
        sc_release(arena->overflow, memory);
}

void arena_init(http_arena *arena, const sc_allocator *overflow)
{
    arena->allocator = (sc_allocator){allocate, release, arena};
    arena->overflow = overflow;
    arena->used = 0;
    ASAN_POISON_MEMORY_REGION(arena->block, ARENA_SIZE);
}
