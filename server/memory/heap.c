#include "server/memory/heap.h"

#include "base/checked.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233

/* Resident pages that no file backs, in bytes. 0 if that is not known. */
static int64_t resident_bytes(void)
{
    char text[128] = "";
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);

    enum { SIZE, RESIDENT, SHARED, FIELDS };
    int64_t pages[FIELDS] = {0};
    char *cursor = text;
    for (int field = 0; field < FIELDS && length > 0; field++)
        pages[field] = strtoll(cursor, &cursor, 10);
    return (pages[RESIDENT] - pages[SHARED]) * getpagesize();
}

/*
 * malloc_trim leaves the free end of each thread's arena alone. Only the trim threshold bounds it,
 * and left to itself glibc raises that to 64 MiB. Setting it also freezes the other threshold.
 */
void st_heap_configure(void)
{
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
}

uint64_t st_heap_trim(uint64_t counted)
{
    malloc_trim(0);
    /* Two upper bounds: this one includes stacks and connections, and fordblks trimmed pages. */
    int64_t unexplained = resident_bytes() - (int64_t)counted;
    return unexplained > 0 ? sc_min(unexplained, (int64_t)mallinfo2().fordblks) : 0;
}

#else

void st_heap_configure(void)
{
}

uint64_t st_heap_trim(uint64_t counted)
{
    (void)counted;
    return 0;
}

#endif
