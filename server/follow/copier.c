#include "server/follow/copier.h"

#include "server/persist/load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

typedef struct copier {
    leader_cursor cursor;
    leader *from;
    const st_folder *to;
    st_lineage lineage;
    st_checkpoint checkpoint;
    st_segment segment;
} copier;

/* A file may have gone with its tensor. Loading the copy tells whether the log excuses that. */
static bool fetch_file(const copier *self, const char *path, wire_fault *fault)
{
    return faccessat(self->to->root, path, F_OK, 0) == 0 ||
           leader_download(self->from, path, self->to, false, &(fetch_head){0}, fault) ||
           fault->cause == WIRE_NOT_FOUND;
}

static bool take_items(void *context, wire_span items, wire_fault *fault)
{
    copier *self = context;
    st_file_path path;
    for (st_item item; items.size > 0;) {
        if (!st_item_take(&items, &item))
            return st_fail_record(fault);
        if (item.kind == ST_ITEM_CHECKPOINT)
            self->checkpoint = item.checkpoint;
        if (item.kind == ST_ITEM_IDENTITY || item.kind == ST_ITEM_ANCESTOR)
            st_lineage_note(&self->lineage, &item);
        if (st_item_file(&item, &path) && !fetch_file(self, path.text, fault))
            return false;
    }
    self->cursor.history = self->lineage.identity.history;
    return true;
}

static bool take_record(leader_cursor *cursor, wire_span record, wire_span items, wire_fault *fault)
{
    copier *self = (copier *)cursor;
    const st_segment *segment = &self->segment;
    return take_items(self, items, fault) &&
           (self->to->disk->write(segment->file, record.at, record.size,
                                  st_segment_offset(segment, cursor->position)) == 0 ||
            st_folder_fail(self->to, st_segment_path(segment->number).text, "be written", fault));
}

static bool copy_log(copier *self, uint64_t end, wire_fault *fault)
{
    const st_checkpoint *checkpoint = &self->checkpoint;
    st_segment *segment = &self->segment;
    *segment = (st_segment){st_segment_create(self->to, checkpoint->segment, 0, fault),
                            checkpoint->segment, checkpoint->start};
    if (segment->file < 0)
        return false;
    self->cursor.position = checkpoint->start;
    self->cursor.take = take_record;
    bool is_copied = true;
    while (is_copied && self->cursor.position < end)
        is_copied = leader_read(self->from, &self->cursor, fault);
    is_copied =
        is_copied &&
        (st_segment_mark(self->to, segment, (st_mark){self->cursor.position, segment->number}, 1) ||
         st_folder_fail(self->to, st_segment_path(segment->number).text, "be written", fault));
    close(segment->file);
    return is_copied;
}

bool copier_run(leader *from, const st_folder *to, copier_base base, uint64_t memory,
                wire_fault *fault)
{
    copier self = {{.phase = ST_COPYING}, from, .to = to};
    st_lineage_init(&self.lineage);
    fetch_head head;
    /* From this report on the leader removes no file, so the log to its present end will do. */
    if (!leader_read(from, &self.cursor, fault) ||
        !leader_download(from, ST_MANIFEST, to, false, &head, fault))
        return false;
    if (head.data_bytes > memory)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                         "its tensors take %" PRIu64 " bytes, but --max-memory is %" PRIu64,
                         head.data_bytes, memory);
    if (!st_manifest_each(to, take_items, &self, fault) || !copy_log(&self, head.end, fault))
        return false;
    return !base.history ||
           st_lineage_includes(&self.lineage, self.cursor.position, base.history, base.position) ||
           WIRE_FAIL(fault, WIRE_CONFLICT, NULL, "it was replaced while it was being copied");
}
