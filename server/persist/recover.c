#include "server/persist/recover.h"

#include "base/checked.h"
#include "server/persist/replay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* What the first pass found in one segment. */
typedef struct finding {
    uint64_t number;
    uint64_t start, end; /* of its good records */
    uint64_t flushed;    /* by its mark */
} finding;

typedef struct recovery {
    const st_folder *folder;
    st_redo *redo;
    wire_fault *fault;
    uint64_t last_segment; /* the newest one that has to be there */
    wire_text findings;    /* an array */
} recovery;

static bool fail_short(wire_fault *fault, const finding *found)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "damaged: the record at byte %" PRIu64
                     " is bad or missing, though the log had been flushed past it",
                     ST_SEGMENT_HEADER + found->end - found->start);
}

static bool replay_bytes(recovery *self, wire_span bytes, finding *found)
{
    st_mark mark;
    wire_span records, items;
    if (!st_segment_parse(bytes, found->number, &mark, &records))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "damaged: it does not start as a segment of the log does");
    if (mark.last_segment > self->last_segment)
        self->last_segment = mark.last_segment;
    found->flushed = mark.flushed;
    while (st_record_take(&records, found->end, &items)) {
        if (!st_replay(self->redo, items, found->end, self->fault))
            return false;
        found->end += items.size + ST_RECORD_FRAME;
    }
    return found->end >= mark.flushed || fail_short(self->fault, found);
}

static bool replay_segment(recovery *self, finding *found)
{
    st_file_path path = st_segment_path(found->number);
    wire_span bytes;
    if (!st_folder_map(self->folder, path.text, &bytes))
        return st_folder_fail(self->folder, path.text, "be opened", self->fault);
    bool replayed =
        replay_bytes(self, bytes, found) || st_folder_blame(self->folder, path.text, self->fault);
    st_folder_unmap(bytes);
    return replayed;
}

static bool replay_all(recovery *self, const st_checkpoint *checkpoint)
{
    finding found = {.end = checkpoint->start};
    uint64_t number = checkpoint->segment;
    do {
        found = (finding){number, found.end, found.end, 0};
        if (!replay_segment(self, &found))
            return false;
        wire_text_append(&self->findings, &found, sizeof found);
    } while (number++ < self->last_segment);

    if (self->findings.failed)
        return WIRE_FAIL_MEMORY(self->fault, "the log's segments");
    if (found.end >= checkpoint->flushed)
        return true;
    fail_short(self->fault, &found);
    return st_folder_blame(self->folder, st_segment_path(found.number).text, self->fault);
}

/* After a failed flush the page cache may show bytes that it will never write, unless told again.
 */
static bool write_again(const st_disk *disk, int file, uint64_t from, uint64_t to)
{
    char piece[64 << 10];
    while (from < to) {
        ssize_t size = pread(file, piece, sc_min(sizeof piece, (int64_t)(to - from)), (off_t)from);
        if (size <= 0 || disk->write(file, piece, (size_t)size, from) != 0)
            return false;
        from += (uint64_t)size;
    }
    return true;
}

/* Leaves the segment open, even on failure, unless its file is -1. */
static bool cut_tail(const recovery *self, const finding *found, st_segment *segment)
{
    const st_folder *folder = self->folder;
    st_file_path path = st_segment_path(found->number);
    int file = openat(folder->root, path.text, O_RDWR | O_CLOEXEC);
    *segment = (st_segment){file, found->number, found->start};
    uint64_t from = found->flushed > found->start ? found->flushed : found->start;
    uint64_t size = st_segment_offset(segment, found->end);
    return (file >= 0 && folder->disk->truncate(file, size) == 0 &&
            write_again(folder->disk, file, st_segment_offset(segment, from), size) &&
            folder->disk->flush(file) == 0 &&
            st_segment_mark(folder, segment, (st_mark){found->end, found->number}, 1)) ||
           st_folder_fail(folder, path.text, "be repaired", self->fault);
}

bool st_recover(const st_folder *folder, st_redo *redo, const st_checkpoint *checkpoint,
                st_segment *last, uint64_t *end, wire_fault *fault)
{
    recovery self = {folder, redo, fault,
                     .last_segment = st_folder_survey_log(folder).last_segment};
    bool recovered = replay_all(&self, checkpoint);
    const finding *findings = (const finding *)(const void *)self.findings.at;
    size_t count = self.findings.size / sizeof *findings;
    for (size_t i = 0; recovered && i < count; i++) {
        recovered = cut_tail(&self, &findings[i], last);
        *end = findings[i].end;
        if (last->file >= 0 && (!recovered || i + 1 < count)) {
            close(last->file);
            last->file = -1;
        }
    }
    wire_text_release(&self.findings);
    return recovered;
}
