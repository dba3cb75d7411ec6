#include "server/memory/spill.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>

static bool is_on_disk(const char *folder)
{
    struct statfs system;
    return folder && access(folder, W_OK | X_OK) == 0 && statfs(folder, &system) == 0 &&
           system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC;
}

const char *st_spill_temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return is_on_disk(chosen) ? chosen : is_on_disk("/var/tmp") ? "/var/tmp" : NULL;
}

void st_spill_configure(st_spill *spill, const char *folder, uint64_t limit)
{
    uint64_t slots = folder ? limit / ST_SPILL_SLOT : 0;
    spill->folder = folder;
    spill->most_slots = slots < UINT32_MAX ? (uint32_t)slots : UINT32_MAX;
}

/* Slots. These functions need the lock. */

/* Not O_TMPFILE, which network file systems lack. */
static int create_file(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.scatterd-spill-XXXXXX", folder);
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

static bool is_ready(st_spill *spill)
{
    if (spill->file < 0 && spill->most_slots > 0)
        spill->file = create_file(spill->folder);
    return spill->file >= 0 &&
           (spill->counts.data ||
            st_buffer_acquire(spill->memory, &spill->counts, spill->most_slots * sizeof(uint32_t),
                              ST_NEED_READER, false));
}

static uint32_t *count_of(const st_spill *spill, uint64_t slot)
{
    return (uint32_t *)spill->counts.data + slot;
}

/* Adds a slot to the file, as the only free one. */
static bool grow(st_spill *spill)
{
    struct statfs disk;
    if (spill->first_free == spill->most_slots || fstatfs(spill->file, &disk) != 0 ||
        disk.f_bavail * disk.f_bsize <= spill->bytes)
        return false;
    *count_of(spill, spill->first_free) = spill->first_free + 1;
    spill->bytes += ST_SPILL_SLOT;
    return true;
}

static bool open_next_slot(st_spill *spill)
{
    if (spill->first_free == spill->bytes / ST_SPILL_SLOT && !grow(spill))
        return false;
    spill->open_slot = spill->first_free;
    spill->open_filled = 0;
    spill->first_free = *count_of(spill, spill->open_slot);
    *count_of(spill, spill->open_slot) = 0;
    return true;
}

static bool take_room(st_spill *spill, st_spilled *piece)
{
    bool fits = spill->open_filled > 0 && spill->open_filled + piece->size <= ST_SPILL_SLOT;
    if (!fits && !(is_ready(spill) && open_next_slot(spill)))
        return false;
    piece->offset = (uint64_t)spill->open_slot * ST_SPILL_SLOT + spill->open_filled;
    spill->open_filled += piece->size;
    ++*count_of(spill, spill->open_slot);
    spill->references++;
    return true;
}

/* Pieces */

bool st_spill_write(st_spill *spill, const void *bytes, size_t size, st_spilled *piece)
{
    assert(size > 0 && size <= ST_SPILL_SLOT);
    st_spilled made = {.size = (uint32_t)size, .checksum = (uint32_t)XXH3_64bits(bytes, size)};
    pthread_mutex_lock(&spill->lock);
    bool has_room = take_room(spill, &made);
    pthread_mutex_unlock(&spill->lock);
    if (!has_room)
        return false;
    if (pwrite(spill->file, bytes, size, (off_t)made.offset) != (ssize_t)size) {
        st_spill_release(spill, made);
        return false;
    }
    *piece = made;
    return true;
}

bool st_spill_read(st_spill *spill, st_spilled piece, void *out)
{
    return pread(spill->file, out, piece.size, (off_t)piece.offset) == piece.size &&
           (uint32_t)XXH3_64bits(out, piece.size) == piece.checksum;
}

void st_spill_reference(st_spill *spill, st_spilled piece)
{
    pthread_mutex_lock(&spill->lock);
    ++*count_of(spill, piece.offset / ST_SPILL_SLOT);
    spill->references++;
    pthread_mutex_unlock(&spill->lock);
}

void st_spill_release(st_spill *spill, st_spilled piece)
{
    uint32_t slot = (uint32_t)(piece.offset / ST_SPILL_SLOT);
    pthread_mutex_lock(&spill->lock);
    spill->references--;
    if (--*count_of(spill, slot) == 0) {
        *count_of(spill, slot) = spill->first_free;
        spill->first_free = slot;
        if (slot == spill->open_slot)
            spill->open_filled = 0;
    }
    pthread_mutex_unlock(&spill->lock);
}

void st_spill_tidy(st_spill *spill)
{
    int unused = -1;
    pthread_mutex_lock(&spill->lock);
    if (spill->references == 0) {
        unused = spill->file;
        spill->file = -1;
        spill->bytes = spill->first_free = 0;
        st_buffer_release(spill->memory, &spill->counts);
    }
    pthread_mutex_unlock(&spill->lock);
    if (unused >= 0)
        close(unused);
}
