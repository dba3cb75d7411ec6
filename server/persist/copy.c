#include "server/persist/copy.h"

#include "server/common/draw.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define ID "follower"
#define ID_DRAFT ID ".new"
#define COPY "unfinished-copy"
#define ADOPTED ST_MANIFEST ".copied" /* the copy's, while its other files are moved */

/* The id */

bool st_follower_id_read(const st_folder *folder, uint64_t *id, wire_fault *fault)
{
    char text[32] = "";
    int file = openat(folder->root, ID, O_RDONLY | O_CLOEXEC);
    *id = 0;
    if (file < 0)
        return errno == ENOENT || st_folder_fail(folder, ID, "be opened", fault);
    bool is_read = read(file, text, sizeof text - 1) > 0 && st_hex_parse(text, id) && *id;
    close(file);
    return is_read || st_fail_damaged(fault, "it holds no id") ||
           st_folder_blame(folder, ID, fault);
}

bool st_follower_id_create(const st_folder *folder, uint64_t *id, wire_fault *fault)
{
    const st_disk *disk = folder->disk;
    char text[32];
    int size = snprintf(text, sizeof text, "%016" PRIx64 "\n", *id = st_draw());
    int file = disk->create(folder->root, ID_DRAFT);
    bool is_made = (file >= 0 && disk->write(file, text, (size_t)size, 0) == 0 &&
                    disk->flush(file) == 0 && disk->rename(folder->root, ID_DRAFT, ID) == 0) ||
                   st_folder_fail(folder, ID, "be created", fault);
    if (file >= 0)
        close(file);
    return is_made && st_folder_flush(folder, ".", fault);
}

bool st_fail_twin(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_CONFLICT, NULL,
                     "this folder and the leader's were copied from one; stop this daemon, and "
                     "remove the file \"" ID "\" from its folder");
}

/* The copy */

static bool exists(const st_folder *folder, const char *path)
{
    return faccessat(folder->root, path, F_OK, 0) == 0;
}

static bool open_copy(st_copy *copy, const st_folder *folder, wire_fault *fault)
{
    snprintf(copy->path, sizeof copy->path, "%s/" COPY, folder->path);
    return st_folder_open(&copy->folder, folder->disk, copy->path, fault);
}

static st_file_path path_of(const st_file_name *file)
{
    return st_file_path_of(file->kind, file->name, file->number);
}

static void remove_file(void *folder, const st_file_name *file)
{
    const st_folder *self = folder;
    self->disk->remove(self->root, path_of(file).text);
}

static bool clear(st_copy *copy, wire_fault *fault)
{
    st_folder *folder = &copy->folder;
    folder->disk->remove(folder->root, ST_MANIFEST);
    return st_folder_list(folder, ST_TENSORS, remove_file, folder, fault) &&
           st_folder_list(folder, ST_LOG, remove_file, folder, fault);
}

bool st_copy_begin(st_copy *copy, const st_folder *folder, wire_fault *fault)
{
    copy->folder = (st_folder){.root = -1, .lock = -1};
    return st_copy_recover(folder, fault) && open_copy(copy, folder, fault) && clear(copy, fault);
}

void st_copy_remove(st_copy *copy, const st_folder *folder)
{
    wire_fault ignored;
    if (copy->folder.lock >= 0 && !exists(folder, ADOPTED) && clear(copy, &ignored)) {
        unlinkat(copy->folder.root, ST_TENSORS, AT_REMOVEDIR);
        unlinkat(copy->folder.root, ST_LOG, AT_REMOVEDIR);
        unlinkat(copy->folder.root, ST_LOCK, 0);
        unlinkat(folder->root, COPY, AT_REMOVEDIR);
    }
    st_folder_close(&copy->folder);
}

/* Adopting */

typedef struct move {
    const st_folder *to;
    wire_fault *fault;
    bool failed;
} move;

static void remove_segment(void *context, const st_file_name *file)
{
    move *self = context;
    st_file_path path = path_of(file);
    if (file->kind == ST_FILE_SEGMENT && self->to->disk->remove(self->to->root, path.text) != 0)
        self->failed = !st_folder_fail(self->to, path.text, "be removed", self->fault);
}

/* While the copy still has its one segment, all that the folder has are old. */
static void move_file(void *context, const st_file_name *file)
{
    move *self = context;
    const st_folder *to = self->to;
    if (file->kind == ST_FILE_SEGMENT &&
        (!st_folder_list(to, ST_LOG, remove_segment, self, self->fault) ||
         !st_folder_flush(to, ST_LOG, self->fault)))
        self->failed = true;
    st_file_path path = path_of(file);
    char from[sizeof COPY "/" + sizeof path];
    stpcpy(stpcpy(from, COPY "/"), path.text);
    if (!self->failed && to->disk->rename(to->root, from, path.text) != 0)
        self->failed = !st_folder_fail(to, from, "be moved", self->fault);
}

static bool move_files(const st_copy *copy, const st_folder *folder, wire_fault *fault)
{
    static const char *const subfolders[] = {ST_TENSORS, ST_LOG, NULL};
    move self = {folder, .fault = fault};
    for (const char *const *each = subfolders; *each; each++)
        if (!st_folder_list(&copy->folder, *each, move_file, &self, fault) || self.failed ||
            !st_folder_flush(folder, *each, fault) || !st_folder_flush(&copy->folder, *each, fault))
            return false;
    return (folder->disk->rename(folder->root, ADOPTED, ST_MANIFEST) == 0 ||
            st_folder_fail(folder, ST_MANIFEST, "be replaced", fault)) &&
           st_folder_flush(folder, ".", fault);
}

bool st_copy_adopt(const st_copy *copy, const st_folder *folder, wire_fault *fault)
{
    const st_disk *disk = folder->disk;
    return ((disk->flush_all(folder->root) == 0 &&
             disk->rename(folder->root, COPY "/" ST_MANIFEST, ADOPTED) == 0) ||
            st_folder_fail(folder, COPY, "be flushed", fault)) &&
           st_folder_flush(folder, ".", fault) && move_files(copy, folder, fault);
}

bool st_copy_recover(const st_folder *folder, wire_fault *fault)
{
    st_copy copy;
    if (!exists(folder, COPY "/" ST_LOCK))
        return true;
    bool is_done = open_copy(&copy, folder, fault) &&
                   (!exists(folder, ADOPTED) || move_files(&copy, folder, fault));
    st_copy_remove(&copy, folder);
    return is_done || !exists(folder, ADOPTED);
}
