#include "recorder.h"

#include "base/checked.h"
#include "support/testing.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SECTOR = 512,
    LONGEST = 32 << 10, /* beyond this a file has only spare room, which images do without */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static recording *current;
static ino_t inodes[MOST_EVENTS]; /* by CREATE event */

/* Recording */

/* Takes the lock, unless the step is to fail. */
static bool begin(int failure)
{
    pthread_mutex_lock(&lock);
    if (!current->dead && --current->countdown != 0)
        return true;
    pthread_mutex_unlock(&lock);
    errno = failure;
    return false;
}

static int end(int result)
{
    int saved = errno;
    pthread_mutex_unlock(&lock);
    errno = saved;
    return result;
}

static event *add(event_kind kind, const char *path, size_t file)
{
    REQUIRE(current->count < MOST_EVENTS && strlen(path) < sizeof current->events->path);
    event *added = &current->events[current->count];
    *added = (event){kind, .file = file};
    memcpy(added->path, path, strlen(path));
    current->count++;
    return added;
}

/* The latest event that gave this file a name. */
static const event *naming_of(int root, const char *path)
{
    struct stat status;
    REQUIRE(fstatat(root, path, &status, AT_EMPTY_PATH) == 0);
    for (size_t i = current->count; i-- > 0;) {
        const event *each = &current->events[i];
        if ((each->kind == CREATE || each->kind == RENAME) && inodes[each->file] == status.st_ino)
            return each;
    }
    unmet("the file was created through the recorder", __FILE__, __LINE__);
}

static event *add_for(event_kind kind, int file)
{
    const event *naming = naming_of(file, "");
    return add(kind, naming->path, naming->file);
}

static void add_create(int file, const char *path)
{
    struct stat status;
    REQUIRE(fstat(file, &status) == 0);
    inodes[add(CREATE, path, current->count)->file] = status.st_ino;
}

static void add_write(int file, const void *bytes, size_t size, uint64_t offset)
{
    event *added = add_for(WRITE, file);
    added->bytes = malloc(size + 1);
    REQUIRE(added->bytes && offset + size <= LONGEST);
    memcpy(added->bytes, bytes, size);
    added->size = size;
    added->offset = offset;
}

static int create(int root, const char *path)
{
    if (current->on_create)
        current->on_create(path);
    errno = ENOSPC;
    if ((current->is_full && !fnmatch("tensors/*", path, 0)) || !begin(ENOSPC))
        return -1;
    unlinkat(root, path, 0);
    int file = st_real_disk.create(root, path);
    if (file >= 0)
        add_create(file, path);
    return end(file);
}

static int make_folder(int root, const char *path)
{
    if (!begin(ENOSPC))
        return -1;
    int result = st_real_disk.make_folder(root, path);
    if (result == 0)
        add(MAKE_FOLDER, path, 0);
    return end(result);
}

static int rename_file(int root, const char *from, const char *to)
{
    if (!begin(EIO))
        return -1;
    event *added = add(RENAME, to, naming_of(root, from)->file);
    snprintf(added->from, sizeof added->from, "%s", from);
    return end(st_real_disk.rename(root, from, to));
}

static int remove_file(int root, const char *path)
{
    if (!begin(EIO))
        return -1;
    add(REMOVE, path, 0);
    return end(st_real_disk.remove(root, path));
}

static int flush_folder(int root, const char *path)
{
    (void)root;
    return begin(EIO) && add(FLUSH_FOLDER, path, 0) ? end(0) : -1;
}

static int write_file_at(int file, const void *bytes, size_t size, uint64_t offset)
{
    if (!begin(EIO))
        return -1;
    add_write(file, bytes, size, offset);
    return end(st_real_disk.write(file, bytes, size, offset));
}

static int resize(int file, uint64_t size)
{
    if (!begin(ENOSPC))
        return -1;
    add_for(RESIZE, file)->offset = size;
    return end(st_real_disk.truncate(file, size));
}

static int allocate(int file, uint64_t from, uint64_t to)
{
    (void)from;
    return resize(file, to);
}

static int truncate_file(int file, uint64_t size)
{
    if (current->on_truncate)
        current->on_truncate();
    return resize(file, size);
}

static int write_back(int file)
{
    (void)file;
    return begin(EIO) ? end(0) : -1;
}

static int flush(int file)
{
    return begin(EIO) && add_for(FLUSH, file) ? end(0) : -1;
}

/* It makes nothing last, as no workload here writes enough files to rely on it. */
static int flush_all(int root)
{
    (void)root;
    return 0;
}

const st_disk recorder = {create,       make_folder,   rename_file, remove_file,
                          flush_folder, write_file_at, allocate,    truncate_file,
                          write_back,   flush,         flush_all};

static void adopt(const char *path, const char *name)
{
    static char bytes[LONGEST];
    struct stat status;
    int file = open(path, O_RDONLY);
    REQUIRE(file >= 0 && fstat(file, &status) == 0);
    if (S_ISDIR(status.st_mode)) {
        add(MAKE_FOLDER, name, 0);
    } else {
        ssize_t size = read(file, bytes, sizeof bytes);
        REQUIRE(size >= 0);
        add_create(file, name);
        add_write(file, bytes, (size_t)size, 0);
        add_for(RESIZE, file)->offset = (uint64_t)status.st_size;
        add_for(FLUSH, file);
    }
    close(file);
}

static glob_t contents_of(const char *folder)
{
    glob_t found = {0};
    glob(FORMAT("%s/*", folder), 0, NULL, &found);
    glob(FORMAT("%s/*/*", folder), GLOB_APPEND, NULL, &found);
    return found;
}

recording *record(const char *folder)
{
    recording *tape = current = calloc(1, sizeof *tape);
    REQUIRE(tape);
    glob_t found = contents_of(folder);
    for (size_t i = 0; i < found.gl_pathc; i++)
        adopt(found.gl_pathv[i], found.gl_pathv[i] + strlen(folder) + 1);
    globfree(&found);
    add(FLUSH_FOLDER, ".", 0);
    add(FLUSH_FOLDER, "log", 0);
    add(FLUSH_FOLDER, "tensors", 0);
    tape->adopted = tape->count;
    return tape;
}

void recording_release(recording *tape)
{
    for (size_t i = 0; i < tape->count; i++)
        free(tape->events[i].bytes);
    free(tape);
}

/* Images */

static bool flushes(const event *later, const event *change)
{
    if (change->kind == WRITE || change->kind == RESIZE)
        return later->kind == FLUSH && later->file == change->file;
    const char *slash = strchr(change->path, '/');
    return later->kind == FLUSH_FOLDER &&
           (slash ? strncmp(later->path, change->path, (size_t)(slash - change->path)) == 0
                  : strcmp(later->path, ".") == 0);
}

static bool is_unflushed(const recording *tape, const power_cut *how, size_t number)
{
    const event *change = &tape->events[number];
    for (const event *later = change + 1; later < tape->events + how->cut; later++)
        if (flushes(later, change) && !(how->unflushed && !fnmatch(how->unflushed, later->path, 0)))
            return false;
    return change->kind != FLUSH && change->kind != FLUSH_FOLDER;
}

size_t count_unflushed(const recording *tape, const power_cut *how)
{
    size_t count = 0;
    for (size_t i = 0; i < how->cut; i++)
        count += is_unflushed(tape, how, i);
    return count;
}

static void put_sectors(int file, const event *write, unsigned *tear)
{
    for (uint64_t at = write->offset, stop = at + write->size, next; at < stop; at = next) {
        next = tear ? (at / SECTOR + 1) * SECTOR : stop;
        next = next < stop ? next : stop;
        if (!tear || rand_r(tear) % 3 > 0)
            REQUIRE(pwrite(file, write->bytes + (at - write->offset), next - at, (off_t)at) >= 0);
    }
}

typedef enum fate { LOST, KEPT, TORN } fate;

static void build_file(const recording *tape, const power_cut *how, const fate *fates,
                       const event *naming, const char *folder)
{
    unsigned tear = how->tear;
    int file = open(FORMAT("%s/%s", folder, naming->path), O_WRONLY | O_CREAT, 0600);
    if (file < 0) {
        REQUIRE(errno == ENOENT); /* its folder was lost */
        return;
    }
    for (size_t i = naming->file; i < how->cut; i++) {
        const event *each = &tape->events[i];
        if (fates[i] != LOST && each->file == naming->file && each->kind == WRITE)
            put_sectors(file, each, fates[i] == TORN ? &tear : NULL);
        if (fates[i] != LOST && each->file == naming->file && each->kind == RESIZE)
            REQUIRE(ftruncate(file, sc_min((int64_t)each->offset, LONGEST)) == 0);
    }
    close(file);
}

static bool name_lasts(const recording *tape, size_t cut, const fate *fates, size_t number)
{
    const char *path = tape->events[number].path;
    for (size_t i = number + 1; i < cut; i++) {
        const event *later = &tape->events[i];
        if (fates[i] != LOST && later->kind <= REMOVE &&
            (strcmp(later->path, path) == 0 || strcmp(later->from, path) == 0))
            return false;
    }
    return true;
}

void build_image(const recording *tape, const power_cut *how, const char *folder)
{
    glob_t found = contents_of(folder);
    for (size_t i = found.gl_pathc; i-- > 0;)
        REQUIRE(remove(found.gl_pathv[i]) == 0);
    globfree(&found);

    fate fates[MOST_EVENTS];
    for (size_t i = 0, nth = 0; i < how->cut; i++) {
        fates[i] = KEPT;
        if (is_unflushed(tape, how, i))
            fates[i] = !(how->kept >> nth++ % 64 & 1) ? LOST : how->tear ? TORN : KEPT;
    }
    for (size_t i = 0; i < how->cut; i++) {
        const event *each = &tape->events[i];
        if (fates[i] != LOST && each->kind == MAKE_FOLDER)
            mkdir(FORMAT("%s/%s", folder, each->path), 0700);
        if (fates[i] != LOST && (each->kind == CREATE || each->kind == RENAME) &&
            name_lasts(tape, how->cut, fates, i))
            build_file(tape, how, fates, each, folder);
    }
}
