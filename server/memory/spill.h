/*
 * The spill file: a nameless file that keeps small pieces for which the budget has no room.
 *
 * The file is an array of slots, each with a count of references. Pieces are appended to the open
 * slot until one does not fit. A slot is used again once nothing refers to it, and the file exists
 * only while it is in use. It stays within its limit, and within half of the disk's free space.
 *
 * Everything may be called from any thread. No lock is held while a piece is written or read.
 */
#ifndef SERVER_MEMORY_SPILL_H
#define SERVER_MEMORY_SPILL_H

#include "server/memory/memory.h"

#include <pthread.h>

enum { ST_SPILL_SLOT = 16 << 10 };

/* A reference to a piece in the file. */
typedef struct st_spilled {
    uint64_t offset;
    uint32_t size;
    uint32_t checksum; /* the file is never flushed, so nothing else would tell of a lost write */
} st_spilled;

/* Private, but for `bytes`. Until it is given a folder, it takes nothing. */
struct st_spill {
    st_memory *memory;
    const char *folder;
    uint32_t most_slots;
    _Atomic uint64_t bytes; /* the size of the file */

    pthread_mutex_t lock;
    int file;            /* or -1 */
    st_buffer counts;    /* for each slot its references or, if it is free, the next free one */
    uint32_t first_free; /* the number of slots that the file has, if none of them is free */
    uint32_t open_slot;
    uint32_t open_filled;
    uint64_t references; /* to all pieces */
};

/* $TMPDIR or /var/tmp, if it can be written to and is not itself in memory. Else NULL. */
const char *st_spill_temporary_folder(void);

/* Before the first write. `folder` is borrowed, may be NULL, and need not exist yet. */
void st_spill_configure(st_spill *spill, const char *folder, uint64_t limit);

/* Makes the first reference to a piece of 1 to ST_SPILL_SLOT bytes. False if there is no room. */
bool st_spill_write(st_spill *spill, const void *bytes, size_t size, st_spilled *piece);

/* Reads all of it. False if the disk has failed. */
bool st_spill_read(st_spill *spill, st_spilled piece, void *out);

void st_spill_reference(st_spill *spill, st_spilled piece);
void st_spill_release(st_spill *spill, st_spilled piece);

/* Gives the disk its space back, if no piece is left. That can take seconds. */
void st_spill_tidy(st_spill *spill);

#endif
