#include "server/persist/load.h"

#include "server/persist/legacy.h"
#include "server/persist/recover.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define TITLE ST_MANIFEST_TITLE ST_FORMAT "\n"

typedef struct loading {
    st_replay replay;
    const st_folder *folder;
    st_loaded *loaded;
    bool may_create;
    size_t files[ST_FILE_KINDS]; /* how many are there */
    uint64_t newest_segment;
} loading;

static void survey(void *context, const st_file_name *file)
{
    loading *self = context;
    self->files[file->kind]++;
    if (file->kind == ST_FILE_SEGMENT && file->number > self->newest_segment)
        self->newest_segment = file->number;
}

static bool create_log(const loading *self, uint64_t number)
{
    uint64_t start = self->replay.checkpoint.start;
    int file = st_segment_create(self->folder, number, 0, self->replay.fault);
    self->loaded->end = (st_log_end){{file, number, start}, .position = start};
    st_segment_index_add(&self->loaded->end.index, number, start);
    return file >= 0;
}

/* A new folder gets an empty log and then a manifest, so anything more without one is damage. */
static bool start_afresh(const loading *self)
{
    bool has_log = self->files[ST_FILE_STATE] > 0 || self->newest_segment > 1 ||
                   (self->files[ST_FILE_SEGMENT] > 0 && !st_segment_is_unused(self->folder, 1));
    self->loaded->is_new = self->files[ST_FILE_TENSOR] == 0 && !has_log;
    if (self->loaded->is_new)
        return self->may_create ? create_log(self, 1)
                                : WIRE_FAIL(self->replay.fault, WIRE_MISSING, NULL,
                                            "%s is a follower's folder whose first copy is "
                                            "unfinished; start it with --follow, or empty it",
                                            self->folder->path);
    wire_fault_set(self->replay.fault, WIRE_INVALID, NULL, "missing, though %s",
                   has_log ? ST_LOG "/ holds a log" : ST_TENSORS "/ holds tensor files");
    return st_folder_blame(self->folder, ST_MANIFEST, self->replay.fault);
}

static bool is_checkpoint(wire_span items)
{
    return items.size > 0 && items.at[0] == ST_ITEM_CHECKPOINT;
}

static bool visit_records(st_mapping *manifest, st_listed_fn *visit, void *context,
                          wire_fault *fault)
{
    wire_span rest = manifest->bytes, items = {0};
    if (!wire_starts_with(rest, TITLE))
        return st_fail_damaged(fault, "it does not start as a manifest does");
    wire_span_skip(&rest, strlen(TITLE));
    bool has_ended = false;
    while (!has_ended && st_record_take(&rest, (uint64_t)(rest.at - manifest->bytes.at), &items)) {
        if (!visit(context, items, fault))
            return false;
        has_ended = is_checkpoint(items);
        st_mapping_pass(manifest, rest.at);
    }
    return (has_ended && rest.size == 0) ||
           st_fail_damaged(fault, "it is cut short, or does not match its checksums");
}

bool st_manifest_each(const st_folder *folder, st_listed_fn *visit, void *context,
                      wire_fault *fault)
{
    st_mapping manifest;
    char text[128];
    bool visited = st_folder_map(folder, ST_MANIFEST, &manifest)
                       ? visit_records(&manifest, visit, context, fault)
                       : WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot be read: %s",
                                   strerror_r(errno, text, sizeof text));
    st_mapping_unmap(&manifest);
    return visited;
}

static bool replay_listed(void *replay, wire_span items, wire_fault *fault)
{
    (void)fault;
    return st_replay_record(replay, items);
}

static bool replay_manifest(loading *self)
{
    return st_manifest_each(self->folder, replay_listed, &self->replay, self->replay.fault) ||
           st_replay_blame(&self->replay, ST_MANIFEST);
}

static bool load_folder(loading *self, FILE *manifest)
{
    st_replay *replay = &self->replay;
    st_loaded *loaded = self->loaded;
    char title[64] = "";
    loaded->is_current = fgets(title, sizeof title, manifest) && strcmp(title, TITLE) == 0;
    if (!(loaded->is_current ? replay_manifest(self) : st_legacy_load(replay, title, manifest)))
        return false;
    loaded->saved_changes = st_store_stats_of(replay->redo->store).durable_changes;
    uint64_t newest = self->newest_segment;
    if (!replay->checkpoint.segment)
        return st_replay_finish(replay) && create_log(self, newest + 1);
    return st_recover(replay, loaded->is_current ? st_replay_record : st_legacy_record, newest,
                      &loaded->end);
}

static bool open_and_load(loading *self)
{
    int descriptor = openat(self->folder->root, ST_MANIFEST, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT)
        return start_afresh(self);
    FILE *manifest = descriptor >= 0 ? fdopen(descriptor, "r") : NULL;
    if (!manifest) {
        st_folder_fail(self->folder, ST_MANIFEST, "be opened", self->replay.fault);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    struct stat status;
    if (fstat(descriptor, &status) == 0)
        self->loaded->saved_at = (double)status.st_mtime;
    bool done = load_folder(self, manifest);
    fclose(manifest);
    return done;
}

bool st_load(st_redo *redo, bool keeps_keys, bool may_create, st_loaded *loaded, wire_fault *fault)
{
    *loaded = (st_loaded){.saved_at = (double)time(NULL), .end.segment.file = -1};
    loading self = {
        {redo, keeps_keys, .fault = fault}, &redo->folder, loaded, .may_create = may_create};
    bool done = st_folder_list(self.folder, ST_TENSORS, survey, &self, fault) &&
                st_folder_list(self.folder, ST_LOG, survey, &self, fault) && open_and_load(&self);
    redo->first_segment = loaded->end.index.first;
    if (self.replay.checkpoint.segment)
        redo->first_segment = self.replay.checkpoint.segment;
    redo->log_start = self.replay.checkpoint.start;
    uint64_t logged = loaded->end.position - redo->log_start + self.replay.logged;
    st_throttle_settle(&redo->throttle, 0, logged);
    st_replay_release(&self.replay);
    return done;
}
