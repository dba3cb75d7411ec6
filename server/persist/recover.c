#include "server/persist/recover.h"

#include "base/checked.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* What the first pass found in one segment. */
typedef struct finding {
    uint64_t number;
    uint64_t start, end; /* of its good records */
    uint64_t flushed;    /* by its mark */
    uint64_t room;       /* the zeros that follow them, if they are worth keeping */
} finding;

typedef struct recovery {
    const st_folder *folder;
    st_replay *replay;
    st_record_fn *apply;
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

/* Keeping the spare room lets a daemon start and delete on a full disk. */
static uint64_t room_in(wire_span tail)
{
    size_t size = sc_min((int64_t)tail.size, ST_SPARE);
    return size > 0 && !tail.at[0] && memcmp(tail.at, tail.at + 1, size - 1) == 0 ? size : 0;
}

static bool replay_bytes(recovery *self, st_mapping *file, finding *found)
{
    st_mark mark;
    wire_span records, items;
    if (!st_segment_parse(file->bytes, found->number, &mark, &records))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "damaged: it does not start as a segment of the log does");
    if (mark.last_segment > self->last_segment)
        self->last_segment = mark.last_segment;
    found->flushed = mark.flushed;
    while (st_record_take(&records, found->end, &items)) {
        if (!self->apply(self->replay, items))
            return false;
        found->end += items.size + ST_RECORD_FRAME;
        st_mapping_pass(file, records.at);
    }
    found->room = room_in(records);
    return found->end >= mark.flushed || fail_short(self->fault, found);
}

static bool replay_segment(recovery *self, finding *found)
{
    st_file_path path = st_segment_path(found->number);
    st_mapping file;
    if (!st_folder_map(self->folder, path.text, &file))
        return st_folder_fail(self->folder, path.text, "be opened", self->fault);
    bool replayed = replay_bytes(self, &file, found) || st_replay_blame(self->replay, path.text);
    st_mapping_unmap(&file);
    return replayed;
}

static bool replay_all(recovery *self, const st_checkpoint *checkpoint)
{
    finding found = {.end = checkpoint->start};
    uint64_t number = checkpoint->segment;
    do {
        found = (finding){number, .start = found.end, .end = found.end};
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

/* After a failed flush the page cache may show bytes that it will not write unless told again. */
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
static bool cut_tail(const recovery *self, const finding *found, uint64_t room, st_log_end *end)
{
    const st_folder *folder = self->folder;
    st_file_path path = st_segment_path(found->number);
    int file = openat(folder->root, path.text, O_RDWR | O_CLOEXEC);
    end->segment = (st_segment){file, found->number, found->start};
    end->position = found->end;
    end->room = room;
    st_segment_index_add(&end->index, found->number, found->start);
    const st_segment *segment = &end->segment;
    uint64_t from = found->flushed > found->start ? found->flushed : found->start;
    uint64_t size = st_segment_offset(segment, found->end);
    return (file >= 0 && folder->disk->truncate(file, size + room) == 0 &&
            write_again(folder->disk, file, st_segment_offset(segment, from), size) &&
            folder->disk->flush(file) == 0 &&
            st_segment_mark(folder, segment, (st_mark){found->end, found->number}, 1)) ||
           st_folder_fail(folder, path.text, "be repaired", self->fault);
}

bool st_recover(st_replay *replay, st_record_fn *apply, uint64_t newest, st_log_end *end)
{
    recovery self = {&replay->redo->folder, replay, apply, replay->fault, .last_segment = newest};
    bool recovered = replay_all(&self, &replay->checkpoint) && st_replay_finish(replay);
    const finding *findings = (const finding *)(const void *)self.findings.at;
    size_t count = self.findings.size / sizeof *findings;
    for (size_t i = 0; recovered && i < count; i++) {
        if (i > 0)
            close(end->segment.file);
        recovered = cut_tail(&self, &findings[i], i + 1 == count ? findings[i].room : 0, end);
    }
    wire_text_release(&self.findings);
    return recovered;
}
