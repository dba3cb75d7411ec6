#include "output.h"

#include "base/checked.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char partial[PATH_MAX + sizeof ".XXXXXX"]; /* static, for the signal handler */

static void remove_partial(int number)
{
    unlink(partial);
    signal(number, SIG_DFL);
    raise(number);
}

/* A signal that is ignored, as under nohup, stays so. */
static void remove_partial_on_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    for (size_t i = 0; i < SC_COUNT_OF(fatal); i++)
        if (signal(fatal[i], remove_partial) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
}

static FILE *open_partial(output *file)
{
    /* A long name is cut, to leave room for this suffix and for one that libzip adds. */
    const char *slash = strrchr(file->target, '/');
    int folder = slash ? (int)(slash + 1 - file->target) : 0;
    snprintf(partial, sizeof partial, "%.*s.XXXXXX", folder + NAME_MAX / 2, file->target);
    remove_partial_on_signals();
    int descriptor = mkostemp(partial, O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    file->partial = partial;
    FILE *stream = fdopen(descriptor, "wb");
    if (!stream) {
        close(descriptor);
        unlink(partial);
    }
    return stream;
}

/* Whoever gave such a path reads the file through a descriptor, and would not see a new one. */
static bool names_descriptor(const char *path)
{
    return strcmp(path, "/dev/stdout") == 0 || fnmatch("/dev/fd/*", path, FNM_PATHNAME) == 0 ||
           fnmatch("/proc/*/fd/*", path, FNM_PATHNAME) == 0;
}

static FILE *open_stream(output *file)
{
    const char *path = file->path;
    if (lstat(path, &file->like) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        file->like = (struct stat){.st_mode = 0666 & ~mask, .st_uid = -1, .st_gid = -1};
        snprintf(file->target, sizeof file->target, "%s", path);
        return errno == ENOENT ? open_partial(file) : NULL;
    }
    if (names_descriptor(path) || !realpath(path, file->target) || stat(path, &file->like) ||
        !S_ISREG(file->like.st_mode))
        return fopen(path, "wbe");
    return access(path, W_OK) == 0 ? open_partial(file) : NULL;
}

bool file_fail(const char *path, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: %s", path, strerror(errno));
}

bool output_open(output *file, const char *path, wire_fault *fault)
{
    bool is_standard = strcmp(path, "-") == 0;
    *file = (output){.path = is_standard ? "standard output" : path};
    file->stream = is_standard ? stdout : open_stream(file);
    return file->stream || file_fail(path, fault);
}

/* By its path, since libzip puts a file of its own in the place of the one that was opened. */
static bool flush_to_disk(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = descriptor >= 0 && fsync(descriptor) == 0;
    if (descriptor >= 0)
        close(descriptor);
    return ok;
}

static bool replace_target(output *file)
{
    if (!flush_to_disk(partial))
        return false;
    /* Only root may give a file away, and some file systems have neither owners nor modes. */
    if (chown(partial, file->like.st_uid, file->like.st_gid) != 0)
        (void)!chown(partial, (uid_t)-1, file->like.st_gid);
    chmod(partial, file->like.st_mode & 0777);
    return rename(partial, file->target) == 0 &&
           (flush_to_disk(dirname(file->target)) || errno == EACCES || errno == EINVAL);
}

bool output_close(output *file, bool is_whole, wire_fault *fault)
{
    bool is_written = !ferror(file->stream);
    is_written &= (file->stream == stdout ? fflush(stdout) : fclose(file->stream)) == 0;
    bool is_kept = is_whole && ((is_written && (!file->partial || replace_target(file))) ||
                                file_fail(file->path, fault));
    if (!is_kept && file->partial)
        unlink(file->partial);
    return is_kept;
}
