#include "server/persist/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { DIGITS = 16, MOST_RESIDENT = 4 << 20 };

/* Messages */

bool st_folder_blame(const st_folder *folder, const char *file, wire_fault *fault)
{
    /* A long path loses its start, so that the file and the cause are sure to fit. */
    enum { LONGEST = 140 };
    size_t length = strlen(folder->path);
    size_t cut = length > LONGEST ? length - LONGEST : 0;
    wire_fault cause = *fault;
    return WIRE_FAIL(fault, cause.cause, NULL, "%s%s/%s: %s", cut ? "..." : "", folder->path + cut,
                     file, cause.message);
}

bool st_folder_fail(const st_folder *folder, const char *file, const char *verb, wire_fault *fault)
{
    char text[128];
    wire_fault_set(fault, WIRE_NO_SPACE, NULL, "cannot %s: %s", verb,
                   strerror_r(errno, text, sizeof text));
    return st_folder_blame(folder, file, fault);
}

bool st_fail_damaged(wire_fault *fault, const char *how)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "damaged: %s", how);
}

/* Opening */

/* A new folder lasts only once its parent has reached the disk. */
static bool make_folder(const char *path)
{
    if (st_real_disk.make_folder(AT_FDCWD, path) != 0)
        return errno == EEXIST || access(path, F_OK) == 0;
    char above[PATH_MAX + sizeof "/.."];
    snprintf(above, sizeof above, "%s/..", path);
    st_real_disk.flush_folder(AT_FDCWD, above);
    return true;
}

static bool make_folders(const char *path)
{
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!make_folder(partial))
            return false;
        *slash = '/';
    }
    return true;
}

static bool take_lock(st_folder *folder, wire_fault *fault)
{
    folder->lock = openat(folder->root, ST_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, ST_FILE_MODE);
    if (folder->lock >= 0 && flock(folder->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return st_folder_fail(folder, ST_LOCK, "be locked", fault);
    wire_fault_set(fault, WIRE_CONFLICT, NULL,
                   "locked: the folder is in use by another scatterd, and two cannot share one");
    return st_folder_blame(folder, ST_LOCK, fault);
}

/*
 * A folder that somebody else made may be open to all. The root of a volume may not be ours to
 * change, and one such as /tmp must not be; the subfolders and the files are private even then.
 */
static void make_private(const st_folder *folder)
{
    struct stat status;
    if (fstat(folder->root, &status) == 0 && !(status.st_mode & S_ISVTX))
        fchmod(folder->root, ST_FOLDER_MODE);
    fchmodat(folder->root, ST_TENSORS, ST_FOLDER_MODE, 0);
    fchmodat(folder->root, ST_LOG, ST_FOLDER_MODE, 0);
    fchmodat(folder->root, ST_MANIFEST, ST_FILE_MODE, 0);
    fchmod(folder->lock, ST_FILE_MODE);
}

static bool make_subfolder(const st_folder *folder, const char *name, wire_fault *fault)
{
    return faccessat(folder->root, name, F_OK, 0) == 0 ||
           folder->disk->make_folder(folder->root, name) == 0 ||
           st_folder_fail(folder, name, "be created", fault);
}

bool st_folder_open(st_folder *folder, const st_disk *disk, const char *path, wire_fault *fault)
{
    *folder = (st_folder){.disk = disk, .path = path, .root = -1, .lock = -1};
    if (make_folders(path))
        folder->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->root < 0)
        return st_folder_fail(folder, "", "be used as the data folder", fault);
    if (!take_lock(folder, fault))
        return false;
    make_private(folder);
    /* The daemon that made the folder's names may have been killed before it flushed them. */
    return make_subfolder(folder, ST_TENSORS, fault) && make_subfolder(folder, ST_LOG, fault) &&
           st_folder_flush(folder, ".", fault) && st_folder_flush(folder, ST_LOG, fault);
}

void st_folder_close(st_folder *folder)
{
    if (folder->lock >= 0)
        close(folder->lock);
    if (folder->root >= 0)
        close(folder->root);
}

bool st_folder_flush(const st_folder *folder, const char *subfolder, wire_fault *fault)
{
    return folder->disk->flush_folder(folder->root, subfolder) == 0 ||
           st_folder_fail(folder, subfolder, "be flushed", fault);
}

bool st_folder_may_fit(const st_folder *folder, uint64_t size)
{
    struct statvfs disk;
    return fstatvfs(folder->root, &disk) != 0 || disk.f_blocks == 0 ||
           size / disk.f_frsize <= disk.f_bfree;
}

bool st_folder_has(const st_folder *folder, const char *file, dev_t device, ino_t inode)
{
    char path[PATH_MAX + sizeof(st_file_path)];
    stpcpy(stpcpy(stpcpy(path, folder->path), "/"), file);
    /* Once its times have been asked for, Linux journals new ones with the file's next write. */
    struct statx status;
    return statx(AT_FDCWD, path, 0, STATX_INO, &status) == 0 && status.stx_ino == inode &&
           makedev(status.stx_dev_major, status.stx_dev_minor) == device;
}

uint64_t st_folder_stamp(const st_folder *folder)
{
    int file = openat(folder->root, ST_MANIFEST, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    uint64_t stamp;
    off_t last_word = lseek(file, 0, SEEK_END) - (off_t)sizeof stamp;
    bool is_read = pread(file, &stamp, sizeof stamp, last_word) == sizeof stamp;
    close(file);
    return is_read ? stamp : 0;
}

/* Names */

static const struct {
    const char *subfolder, *suffix;
} namings[ST_FILE_KINDS] = {
    [ST_FILE_TENSOR] = {ST_TENSORS, ".safetensors"},
    [ST_FILE_BODY] = {ST_LOG, ".body"},
    [ST_FILE_SEGMENT] = {ST_LOG, ".log"},
    [ST_FILE_STATE] = {ST_LOG, ".state"},
};

static void replace(char *text, char old, char new)
{
    char *found = strchr(text, old);
    if (found)
        *found = new;
}

st_file_path st_file_path_of(st_file_kind kind, const char *name, uint64_t number)
{
    bool is_named = kind == ST_FILE_TENSOR;
    st_file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s%016" PRIx64 "%s", namings[kind].subfolder,
             is_named ? name : "", is_named ? "." : "", number, namings[kind].suffix);
    replace(path.text, ':', '@');
    return path;
}

bool st_hex_parse(const char *text, uint64_t *value)
{
    *value = strtoull(text, NULL, 16);
    return strspn(text, "0123456789abcdef") == DIGITS;
}

/* `stem` is what comes before the number. */
static bool parse_name(wire_span stem, st_file_name *file)
{
    wire_fault ignored;
    file->name[0] = '\0';
    if (file->kind != ST_FILE_TENSOR)
        return stem.size == 0;
    if (stem.size == 0 || stem.size - 1 > WIRE_FULL_NAME_MAX || memchr(stem.at, ':', stem.size) ||
        stem.at[stem.size - 1] != '.')
        return false;
    *(char *)mempcpy(file->name, stem.at, stem.size - 1) = '\0';
    replace(file->name, '@', ':');
    return wire_full_name_check(file->name, NULL, &ignored);
}

bool st_file_name_parse(const char *subfolder, const char *text, st_file_name *file)
{
    const char *suffix = strrchr(text, '.');
    if (!suffix || suffix - text < DIGITS || !st_hex_parse(suffix - DIGITS, &file->number))
        return false;
    for (file->kind = 0; file->kind < ST_FILE_KINDS; file->kind++)
        if (strcmp(subfolder, namings[file->kind].subfolder) == 0 &&
            strcmp(suffix, namings[file->kind].suffix) == 0)
            return parse_name((wire_span){text, (size_t)(suffix - text) - DIGITS}, file);
    return false;
}

bool st_folder_list(const st_folder *folder, const char *subfolder, st_file_name_fn *visit,
                    void *context, wire_fault *fault)
{
    int descriptor = openat(folder->root, subfolder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (!listing) {
        st_folder_fail(folder, subfolder, "be listed", fault);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    st_file_name file;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (st_file_name_parse(subfolder, entry->d_name, &file))
            visit(context, &file);
    closedir(listing);
    return true;
}

/* Reading */

bool st_folder_map(const st_folder *folder, const char *file, st_mapping *mapping)
{
    *mapping = (st_mapping){.bytes = {"", 0}};
    int descriptor = openat(folder->root, file, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct stat status;
    bool mapped = fstat(descriptor, &status) == 0;
    if (mapped && status.st_size > 0) {
        size_t size = (size_t)status.st_size;
        void *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        mapped = pages != MAP_FAILED;
        if (mapped) {
            madvise(pages, size, MADV_SEQUENTIAL);
            mapping->bytes = (wire_span){pages, size};
        }
    }
    close(descriptor);
    return mapped;
}

void st_mapping_pass(st_mapping *mapping, const char *at)
{
    size_t passed = (size_t)(at - mapping->bytes.at) / MOST_RESIDENT * MOST_RESIDENT;
    if (passed > mapping->released)
        madvise((char *)mapping->bytes.at + mapping->released, passed - mapping->released,
                MADV_DONTNEED);
    mapping->released = passed;
}

void st_mapping_unmap(st_mapping *mapping)
{
    if (mapping->bytes.size > 0)
        munmap((void *)mapping->bytes.at, mapping->bytes.size);
}
