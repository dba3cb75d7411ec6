#include "server/persist/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

static int create(int root, const char *path)
{
    int file = openat(root, path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, ST_FILE_MODE);
    if (file >= 0)
        fchmod(file, ST_FILE_MODE);
    return file;
}

static int make_folder(int root, const char *path)
{
    int result = mkdirat(root, path, ST_FOLDER_MODE);
    if (result == 0)
        fchmodat(root, path, ST_FOLDER_MODE, 0);
    return result;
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

/* On btrfs even an overwrite needs room, unless the file is told otherwise while it is empty. */
static void overwrite_in_place(int file)
{
    int flags;
    if (ioctl(file, FS_IOC_GETFLAGS, &flags) == 0)
        ioctl(file, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
}

static int allocate(int file, uint64_t from, uint64_t to)
{
    if (from == 0)
        overwrite_in_place(file);
    errno = posix_fallocate(file, (off_t)from, (off_t)(to - from));
    return errno ? -1 : 0;
}

static int truncate_file(int file, uint64_t size)
{
    return ftruncate(file, (off_t)size);
}

/* It is a hint, which some kernels do not take. But an error of the device is told only once. */
static int write_back(int file)
{
    if (sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0)
        return 0;
    return errno == EIO || errno == ENOSPC || errno == EDQUOT ? -1 : 0;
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
