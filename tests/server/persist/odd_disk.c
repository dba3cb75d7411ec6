/*
 * Preloaded into a daemon, and steered by the files in the folder $ODD_DISK:
 *
 *   no-write-back   sync_file_range gives ENOSYS, as under gVisor.
 *   hold-large      The flush of a file of 8 MiB or more hangs,
 *   hold-manifest   or that of a checkpoint's manifest. Either then creates the file `held`.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { LARGE = 8 << 20 };

static int open_switch(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", secure_getenv("ODD_DISK"), name);
    return open(path, flags | O_CLOEXEC, 0600);
}

static bool is_on(const char *name)
{
    int file = open_switch(name, O_RDONLY);
    return file >= 0 && close(file) == 0;
}

static void hold_while(const char *name)
{
    for (; is_on(name); usleep(1000))
        close(open_switch("held", O_WRONLY | O_CREAT));
}

static bool is_manifest(int file)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/manifest.new");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORTED int fdatasync(int file)
{
    struct stat status;
    if (fstat(file, &status) == 0 && status.st_size >= LARGE)
        hold_while("hold-large");
    if (is_manifest(file))
        hold_while("hold-manifest");
    return (int)syscall(SYS_fdatasync, file);
}

EXPORTED int sync_file_range(int file, off64_t offset, off64_t size, unsigned flags)
{
    (void)file, (void)offset, (void)size, (void)flags;
    if (!is_on("no-write-back"))
        return 0; /* it is only a hint */
    errno = ENOSYS;
    return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
