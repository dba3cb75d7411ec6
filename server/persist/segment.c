#include "server/persist/segment.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define TITLE "scatterd-log 2\n" /* the frame is still that of format 2 */
#define DRAFT ST_LOG "/new"

enum { SECTOR = 512 };

typedef struct stored_mark {
    st_mark mark;
    uint64_t checksum;
} stored_mark;

static stored_mark seal(st_mark mark, uint64_t number)
{
    return (stored_mark){mark, XXH3_64bits_withSeed(&mark, sizeof mark, number)};
}

static size_t mark_offset(uint64_t turn)
{
    return SECTOR * (1 + turn % 2);
}

st_file_path st_segment_path(uint64_t number)
{
    return st_file_path_of(ST_FILE_SEGMENT, NULL, number);
}

void st_segment_index_add(st_segment_index *index, uint64_t number, uint64_t start)
{
    index->first =
        index->first ? index->first + (number - index->first == ST_KNOWN_SEGMENTS) : number;
    index->last = number;
    index->starts[number % ST_KNOWN_SEGMENTS] = start;
}

bool st_segment_index_find(const st_segment_index *index, uint64_t from, uint64_t to,
                           st_stretch *found)
{
    for (uint64_t number = index->last; number >= index->first && number > 0; number--) {
        uint64_t start = index->starts[number % ST_KNOWN_SEGMENTS];
        if (start <= from) {
            *found = (st_stretch){number, ST_SEGMENT_HEADER + from - start, to - from};
            return true;
        }
        to = start < to ? start : to;
    }
    return false;
}

int st_segment_create(const st_folder *folder, uint64_t number, uint64_t room, wire_fault *fault)
{
    const st_disk *disk = folder->disk;
    char header[ST_SEGMENT_HEADER] = TITLE;
    stored_mark mark = seal((st_mark){0, number}, number);
    memcpy(header + mark_offset(0), &mark, sizeof mark);

    st_file_path path = st_segment_path(number);
    int file = disk->create(folder->root, DRAFT);
    if (file >= 0 && disk->allocate(file, 0, sizeof header + room) == 0 &&
        disk->write(file, header, sizeof header, 0) == 0 && disk->flush(file) == 0 &&
        disk->rename(folder->root, DRAFT, path.text) == 0 &&
        disk->flush_folder(folder->root, ST_LOG) == 0)
        return file;
    st_folder_fail(folder, path.text, "be created", fault);
    if (file >= 0)
        close(file);
    disk->remove(folder->root, DRAFT);
    return -1;
}

bool st_segment_mark(const st_folder *folder, const st_segment *segment, st_mark mark,
                     uint64_t turn)
{
    stored_mark stored = seal(mark, segment->number);
    return folder->disk->write(segment->file, &stored, sizeof stored, mark_offset(turn)) == 0;
}

bool st_segment_has_mark(const st_segment *segment, st_mark mark, uint64_t turn)
{
    st_mark found;
    return pread(segment->file, &found, sizeof found, (off_t)mark_offset(turn)) == sizeof found &&
           found.flushed == mark.flushed;
}

bool st_segment_is_unused(const st_folder *folder, uint64_t number)
{
    st_mapping file;
    st_mark mark;
    wire_span records;
    bool is_unused = st_folder_map(folder, st_segment_path(number).text, &file) &&
                     st_segment_parse(file.bytes, number, &mark, &records) && mark.flushed == 0;
    st_mapping_unmap(&file);
    return is_unused;
}

bool st_segment_parse(wire_span bytes, uint64_t number, st_mark *mark, wire_span *records)
{
    if (bytes.size < ST_SEGMENT_HEADER || memcmp(bytes.at, TITLE, sizeof TITLE) != 0)
        return false;
    *records = (wire_span){bytes.at + ST_SEGMENT_HEADER, bytes.size - ST_SEGMENT_HEADER};
    *mark = (st_mark){0};
    for (uint64_t turn = 0; turn < 2; turn++) {
        stored_mark stored;
        memcpy(&stored, bytes.at + mark_offset(turn), sizeof stored);
        if (stored.checksum != seal(stored.mark, number).checksum)
            continue;
        if (stored.mark.flushed > mark->flushed)
            mark->flushed = stored.mark.flushed;
        if (stored.mark.last_segment > mark->last_segment)
            mark->last_segment = stored.mark.last_segment;
    }
    return mark->last_segment >= number;
}
