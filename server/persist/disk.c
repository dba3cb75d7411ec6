#include "server/persist/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int create(int root, const char *path)
{
    return openat(root, path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static int make_folder(int root, const char *path)
{
    return mkdirat(root, path, 0777);
}

static int rename_file(int root, const char *from, const char *to)
{
    return renameat(root, from, root, to);
}

static int remove_file(int root, const char *path)
{
    return unlinkat(root, path, 0);
}

static int flush_folder(int root, const char *path)
{
    int folder = openat(root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    int result = fsync(folder);
    close(folder);
    return result;
}

static int write_all(int file, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

static int allocate(int file, uint64_t from, uint64_t to)
{
    errno = posix_fallocate(file, (off_t)from, (off_t)(to - from));
    return errno ? -1 : 0;
}

static int truncate_file(int file, uint64_t size)
{
    return ftruncate(file, (off_t)size);
}

static int write_back(int file)
{
    return sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

const st_disk st_real_disk = {
    .create = create,
    .make_folder = make_folder,
    .rename = rename_file,
    .remove = remove_file,
    .flush_folder = flush_folder,
    .write = write_all,
    .allocate = allocate,
    .truncate = truncate_file,
    .write_back = write_back,
    .flush = fdatasync,
    .flush_all = syncfs,
};
