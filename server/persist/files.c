#include "server/persist/files.h"

#include "server/common/draw.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_files(const void *first, const void *second)
{
    const st_file *a = first, *b = second;
    return a->id != b->id ? compare_numbers(a->id, b->id) : compare_numbers(a->serial, b->serial);
}

void st_files_init(st_files *files, const st_folder *folder, st_followers *followers)
{
    *files = (st_files){folder,
                        followers,
                        UINT64_MAX,
                        .last_serial = st_draw() >> 2,
                        .removing = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .needed.compare = compare_files};
}

/* One file */

st_file *st_file_create(st_files *files, st_file_kind kind, const char *name, uint64_t serial,
                        wire_fault *fault)
{
    size_t size = strlen(name) + 1;
    st_file *file = malloc(sizeof *file + size);
    if (!file) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
        return NULL;
    }
    *file = (st_file){kind, .serial = serial ? serial : ++files->last_serial, .descriptor = -1};
    memcpy(file->name, name, size);
    return file;
}

st_file_path st_file_path_in(const st_file *file)
{
    return st_file_path_of(file->kind, file->name, file->serial);
}

void st_file_discard(st_files *files, st_file *file)
{
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    files->folder->disk->remove(files->folder->root, st_file_path_in(file).text);
    free(file);
}

/* The table, with the lock */

static st_file *file_of(st_node *node)
{
    return node ? ST_OWNER(node, st_file, node) : NULL;
}

static st_file *first_from(const st_files *files, uint64_t id)
{
    return file_of(st_tree_next(&files->needed, &(st_file){.id = id}, true));
}

static st_file *after(const st_files *files, const st_file *file)
{
    return file_of(st_tree_next(&files->needed, file, false));
}

static void drop(st_files *files, st_file *file)
{
    st_tree_remove(&files->needed, &file->node);
    file->next = files->dropped;
    files->dropped = file;
}

void st_files_add(st_files *files, st_file *file)
{
    pthread_mutex_lock(&files->lock);
    st_tree_insert(&files->needed, &file->node, file);
    pthread_mutex_unlock(&files->lock);
}

void st_files_drop(st_files *files, uint64_t id, wire_part part)
{
    pthread_mutex_lock(&files->lock);
    for (st_file *next, *file = first_from(files, id); file && file->id == id; file = next) {
        next = after(files, file);
        if (!part || file->part == part)
            drop(files, file);
    }
    pthread_mutex_unlock(&files->lock);
}

void st_files_commit(st_files *files, st_change *change)
{
    if (change->displaced_id)
        st_files_drop(files, change->displaced_id, change->part);
    if (change->old_id && change->old_id != change->id)
        st_files_drop(files, change->old_id, WIRE_WHOLE);
    if (change->file)
        st_files_add(files, change->file);
    change->file = NULL;
}

bool st_files_reuse(st_files *files, st_file *wanted)
{
    st_file_path path = {""};
    pthread_mutex_lock(&files->lock);
    for (st_file *file = first_from(files, wanted->id); file && file->id == wanted->id;
         file = after(files, file)) {
        if (file->kind != ST_FILE_TENSOR || file->part != wanted->part ||
            file->version != wanted->version)
            continue;
        path = st_file_path_in(file);
        file->epoch = wanted->epoch;
        *wanted = *file;
    }
    pthread_mutex_unlock(&files->lock);
    return path.text[0] && faccessat(files->folder->root, path.text, F_OK, 0) == 0;
}

void st_files_drop_before(st_files *files, uint64_t epoch)
{
    /* The lock is taken for one file at a time, so that a long table holds up no commit. */
    st_file cursor = {0};
    for (bool goes_on = true; goes_on;) {
        pthread_mutex_lock(&files->lock);
        st_file *file = after(files, &cursor);
        goes_on = file != NULL;
        if (file)
            cursor = *file;
        if (file && file->epoch < epoch)
            drop(files, file);
        pthread_mutex_unlock(&files->lock);
    }
}

void st_files_drop_segments(st_files *files, uint64_t first, uint64_t end)
{
    wire_fault ignored; /* the next start sweeps what is left */
    for (st_file *file;
         first < end && (file = st_file_create(files, ST_FILE_SEGMENT, "", first, &ignored));
         first++) {
        pthread_mutex_lock(&files->lock);
        file->next = files->dropped;
        files->dropped = file;
        pthread_mutex_unlock(&files->lock);
    }
}

/* Removing */

static st_file *take_dropped(st_files *files)
{
    pthread_mutex_lock(&files->lock);
    st_file *dropped = files->dropped;
    files->dropped = NULL;
    pthread_mutex_unlock(&files->lock);
    return dropped;
}

static void forget(st_file *list)
{
    for (st_file *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

/* With `removing`. */
static void hold(st_files *files, st_file *dropped, uint64_t position)
{
    st_file **link = &dropped;
    for (st_file *file; (file = *link); link = &file->next) {
        struct stat status = {0};
        fstatat(files->folder->root, st_file_path_in(file).text, &status, 0);
        file->size = (uint64_t)status.st_size;
        file->wanted_below = file->is_unlogged ? 1 : position;
    }
    *link = files->held;
    files->held = dropped;
}

/* With `removing`. Keeps the newest of those that a follower at `position` wants. */
static void remove_held(st_files *files, uint64_t position)
{
    uint64_t bytes = 0;
    for (st_file *file, **link = &files->held; (file = *link);) {
        if (position < file->wanted_below && (bytes += file->size) <= files->most_held) {
            link = &file->next;
            continue;
        }
        *link = file->next;
        st_file_discard(files, file);
        files->has_removed = true;
    }
}

void st_files_reclaim(st_files *files, st_wal *wal)
{
    pthread_mutex_lock(&files->removing);
    st_file *dropped = take_dropped(files);
    uint64_t end = st_wal_end(wal), standby = files->standby_position;
    wire_fault ignored;
    if (dropped && st_wal_flush(wal, &ignored))
        hold(files, dropped, end);
    else
        forget(dropped);
    uint64_t oldest = st_followers_oldest(files->followers);
    remove_held(files, oldest < standby ? oldest : standby);
    pthread_mutex_unlock(&files->removing);
}

uint64_t st_files_settle(st_files *files)
{
    pthread_mutex_lock(&files->removing);
    remove_held(files, UINT64_MAX);
    if (files->has_removed) {
        files->folder->disk->flush_all(files->folder->root);
        files->settled++;
    }
    files->has_removed = false;
    pthread_mutex_unlock(&files->removing);
    return files->settled;
}

void st_files_forget_dropped(st_files *files)
{
    forget(take_dropped(files));
}

void st_files_release(st_files *files)
{
    st_files_drop_before(files, UINT64_MAX);
    st_files_forget_dropped(files);
    forget(files->held);
}

typedef struct sweep {
    const st_folder *folder;
    uint64_t *needed; /* serials, sorted */
    size_t count;
} sweep;

static int compare_serials(const void *first, const void *second)
{
    return compare_numbers(*(const uint64_t *)first, *(const uint64_t *)second);
}

static void sweep_file(void *context, const st_file_name *file)
{
    const sweep *self = context;
    st_file_path path = st_file_path_of(file->kind, file->name, file->number);
    if (file->kind > ST_FILE_BODY ||
        bsearch(&file->number, self->needed, self->count, sizeof(uint64_t), compare_serials))
        fchmodat(self->folder->root, path.text, ST_FILE_MODE, 0);
    else
        self->folder->disk->remove(self->folder->root, path.text);
}

bool st_files_sweep(st_files *files, wire_fault *fault)
{
    sweep self = {files->folder, .needed = calloc(files->needed.count + 1, sizeof(uint64_t))};
    if (!self.needed)
        return WIRE_FAIL_MEMORY(fault, "the list of files");
    for (const st_file *file = first_from(files, 0); file; file = after(files, file))
        self.needed[self.count++] = file->serial;
    qsort(self.needed, self.count, sizeof(uint64_t), compare_serials);
    bool swept = st_folder_list(files->folder, ST_TENSORS, sweep_file, &self, fault) &&
                 st_folder_list(files->folder, ST_LOG, sweep_file, &self, fault);
    free(self.needed);
    return swept;
}
