#include "server/persist/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK "lock"

/* Sets of files */

bool st_serials_add(st_serials *serials, uint64_t serial)
{
    if (serials->count == serials->capacity) {
        size_t capacity = serials->capacity + serials->capacity / 2 + 64;
        uint64_t *items = reallocarray(serials->items, capacity, sizeof *items);
        if (!items)
            return false;
        serials->items = items;
        serials->capacity = capacity;
    }
    serials->items[serials->count++] = serial;
    return true;
}

static int compare_serials(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *)first;
    uint64_t b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

void st_serials_sort(st_serials *serials)
{
    if (serials->items)
        qsort(serials->items, serials->count, sizeof *serials->items, compare_serials);
}

bool st_serials_has(const st_serials *sorted, uint64_t serial)
{
    return sorted->items &&
           bsearch(&serial, sorted->items, sorted->count, sizeof serial, compare_serials);
}

void st_serials_release(st_serials *serials)
{
    free(serials->items);
    *serials = (st_serials){0};
}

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

/* Opening */

/* A new folder lasts only once its parent has reached the disk. */
static bool make_folder(const char *path)
{
    if (mkdir(path, 0777) != 0)
        return errno == EEXIST || access(path, F_OK) == 0;
    char above[PATH_MAX + sizeof "/.."];
    snprintf(above, sizeof above, "%s/..", path);
    int parent = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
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

bool st_folder_open(st_folder *folder, st_store *store, const st_disk *disk, const char *path,
                    wire_fault *fault)
{
    *folder = (st_folder){
        .store = store, .disk = disk, .path = path, .root = -1, .lock = -1, .next_serial = 1};
    if (make_folders(path))
        folder->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->root < 0)
        return st_folder_fail(folder, "", "be used as the data folder", fault);

    folder->lock = openat(folder->root, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock >= 0 && flock(folder->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return st_folder_fail(folder, LOCK, "be locked", fault);
    wire_fault_set(fault, WIRE_CONFLICT, NULL,
                   "locked: the folder is in use by another scatterd, and two cannot share one");
    return st_folder_blame(folder, LOCK, fault);
}

void st_folder_close(st_folder *folder)
{
    if (folder->lock >= 0)
        close(folder->lock);
    if (folder->root >= 0)
        close(folder->root);
    st_serials_release(&folder->current);
}

/* Tensor files */

st_file_path st_file_path_of(const st_listing *listing)
{
    st_file_path path;
    snprintf(path.text, sizeof path.text, ST_TENSORS "/%s", st_file_name_of(listing).text);
    return path;
}

static DIR *open_subfolder(const st_folder *folder, const char *name)
{
    int descriptor = openat(folder->root, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *subfolder = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (!subfolder && descriptor >= 0)
        close(descriptor);
    return subfolder;
}

/* Skips files whose names a snapshot would not have given. */
static bool next_file(DIR *tensors, st_listing *listing)
{
    const struct dirent *entry;
    do
        entry = readdir(tensors);
    while (entry && !st_file_name_parse(entry->d_name, listing));
    return entry != NULL;
}

bool st_folder_list(const st_folder *folder, st_serials *found, wire_fault *fault)
{
    if (folder->disk->make_folder(folder->root, ST_TENSORS) != 0 && errno != EEXIST)
        return st_folder_fail(folder, ST_TENSORS, "be created", fault);
    DIR *tensors = open_subfolder(folder, ST_TENSORS);
    bool listed = tensors != NULL;
    st_listing listing;
    while (listed && next_file(tensors, &listing))
        listed = st_serials_add(found, listing.serial);
    if (!listed)
        st_folder_fail(folder, ST_TENSORS, "be listed", fault);
    if (tensors)
        closedir(tensors);
    st_serials_sort(found);
    return listed;
}

void st_folder_sweep(const st_folder *folder, uint64_t first)
{
    DIR *tensors = open_subfolder(folder, ST_TENSORS);
    if (!tensors)
        return;
    st_listing listing;
    while (next_file(tensors, &listing))
        if (listing.serial >= first && !st_serials_has(&folder->current, listing.serial))
            folder->disk->remove(folder->root, st_file_path_of(&listing).text);
    closedir(tensors);
}

/* The log's files */

st_file_path st_log_path(uint64_t number, const char *suffix)
{
    st_file_path path;
    snprintf(path.text, sizeof path.text, ST_LOG "/%016" PRIx64 "%s", number, suffix);
    return path;
}

bool st_folder_publish(const st_folder *folder, int file, const st_file_path *path)
{
    const st_disk *disk = folder->disk;
    return disk->flush(file) == 0 && disk->rename(folder->root, ST_LOG_DRAFT, path->text) == 0 &&
           disk->flush_folder(folder->root, ST_LOG) == 0;
}

typedef struct log_file {
    uint64_t number;
    bool is_segment; /* or else a state file */
} log_file;

/* Skips files whose names the log would not have given. Accepts NULL. */
static bool next_log_file(DIR *log, log_file *file)
{
    for (const struct dirent *entry; log && (entry = readdir(log));) {
        if (!st_hex_parse(entry->d_name, &file->number))
            continue;
        const char *suffix = entry->d_name + strcspn(entry->d_name, ".");
        file->is_segment = strcmp(suffix, ST_SEGMENT_SUFFIX) == 0;
        if (file->is_segment || strcmp(suffix, ST_STATE_SUFFIX) == 0)
            return true;
    }
    return false;
}

st_log_survey st_folder_survey_log(const st_folder *folder)
{
    st_log_survey survey = {0};
    DIR *log = open_subfolder(folder, ST_LOG);
    for (log_file file; next_log_file(log, &file); survey.files++)
        if (file.is_segment && file.number > survey.last_segment)
            survey.last_segment = file.number;
    if (log)
        closedir(log);
    return survey;
}

bool st_folder_sweep_log(const st_folder *folder, uint64_t first, const uint64_t *manifest)
{
    DIR *log = open_subfolder(folder, ST_LOG);
    if (!log)
        return errno == ENOENT;
    bool swept = true;
    for (log_file file; swept && next_log_file(log, &file);) {
        bool stays = file.is_segment ? file.number >= first : manifest && file.number == *manifest;
        const char *suffix = file.is_segment ? ST_SEGMENT_SUFFIX : ST_STATE_SUFFIX;
        swept =
            stays || folder->disk->remove(folder->root, st_log_path(file.number, suffix).text) == 0;
    }
    closedir(log);
    return swept;
}

bool st_folder_map(const st_folder *folder, const char *file, wire_span *bytes)
{
    *bytes = (wire_span){"", 0};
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
            *bytes = (wire_span){pages, size};
        }
    }
    close(descriptor);
    return mapped;
}

void st_folder_unmap(wire_span bytes)
{
    if (bytes.size > 0)
        munmap((void *)bytes.at, bytes.size);
}
