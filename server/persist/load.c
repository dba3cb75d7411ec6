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
    return file >= 0;
}

/* A new folder gets an empty log and then a manifest, so anything more without one is damage. */
static bool start_afresh(const loading *self)
{
    bool has_log = self->files[ST_FILE_STATE] > 0 || self->newest_segment > 1 ||
                   (self->files[ST_FILE_SEGMENT] > 0 && !st_segment_is_unused(self->folder, 1));
    if (self->files[ST_FILE_TENSOR] == 0 && !has_log)
        return create_log(self, 1);
    wire_fault_set(self->replay.fault, WIRE_INVALID, NULL, "missing, though %s",
                   has_log ? ST_LOG "/ holds a log" : ST_TENSORS "/ holds tensor files");
    return st_folder_blame(self->folder, ST_MANIFEST, self->replay.fault);
}

static bool replay_records(st_replay *replay, st_mapping *manifest)
{
    wire_span rest = manifest->bytes, items;
    if (!wire_starts_with(rest, TITLE))
        return st_fail_damaged(replay->fault, "it does not start as a manifest does");
    wire_span_skip(&rest, strlen(TITLE));
    while (!replay->checkpoint.segment &&
           st_record_take(&rest, (uint64_t)(rest.at - manifest->bytes.at), &items)) {
        if (!st_replay_record(replay, items))
            return false;
        st_mapping_pass(manifest, rest.at);
    }
    return (replay->checkpoint.segment && rest.size == 0) ||
           st_fail_damaged(replay->fault, "it is cut short, or does not match its checksums");
}

static bool replay_manifest(loading *self)
{
    st_mapping manifest;
    if (!st_folder_map(self->folder, ST_MANIFEST, &manifest))
        return st_folder_fail(self->folder, ST_MANIFEST, "be read", self->replay.fault);
    bool replayed = replay_records(&self->replay, &manifest);
    st_mapping_unmap(&manifest);
    return replayed || st_replay_blame(&self->replay, ST_MANIFEST);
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
    loaded->first_segment = replay->checkpoint.segment;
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

bool st_load(st_redo *redo, bool keeps_keys, st_loaded *loaded, wire_fault *fault)
{
    *loaded = (st_loaded){.saved_at = (double)time(NULL), .end.segment.file = -1};
    loading self = {{redo, keeps_keys, .fault = fault}, &redo->folder, .loaded = loaded};
    bool done = st_folder_list(self.folder, ST_TENSORS, survey, &self, fault) &&
                st_folder_list(self.folder, ST_LOG, survey, &self, fault) && open_and_load(&self);
    redo->log_start = self.replay.checkpoint.start;
    uint64_t logged = loaded->end.position - redo->log_start + self.replay.logged;
    st_throttle_settle(&redo->throttle, 0, logged);
    st_replay_release(&self.replay);
    return done;
}
