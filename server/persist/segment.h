/*
 * One file of the log: a header, and then records from ST_SEGMENT_HEADER on.
 *
 * The header holds a mark, which is rewritten after each flush and says how far the log is known
 * to have been flushed. That is how recovery tells damage from a tail that a crash has torn. There
 * are two copies, in different sectors and written in turn, so that one of them is always whole.
 */
#ifndef SERVER_PERSIST_SEGMENT_H
#define SERVER_PERSIST_SEGMENT_H

#include "server/persist/folder.h"

enum {
    ST_SEGMENT_HEADER = 4096,
    ST_SPARE =
        512 << 10, /* room that is kept back for deletes, and for the checkpoint after them */
};

typedef struct st_segment {
    int file;
    uint64_t number;
    uint64_t start; /* the position of its first record */
} st_segment;

enum { ST_KNOWN_SEGMENTS = 1024 };

/* Where the latest segments start, so that followers can be given any position in them. */
typedef struct st_segment_index {
    uint64_t first, last;               /* their numbers; 0 if there are none */
    uint64_t starts[ST_KNOWN_SEGMENTS]; /* by number, modulo the count */
} st_segment_index;

/* For the one after the last. */
void st_segment_index_add(st_segment_index *index, uint64_t number, uint64_t start);

/* A stretch of one segment. */
typedef struct st_stretch {
    uint64_t number;
    uint64_t offset, size; /* in its file */
} st_stretch;

/* From one position to another, or to the end of its segment. False if `from` is not known. */
bool st_segment_index_find(const st_segment_index *index, uint64_t from, uint64_t to,
                           st_stretch *found);

/* Where the log goes on. */
typedef struct st_log_end {
    st_segment segment;
    uint64_t position;
    uint64_t room; /* zeros that the file has beyond it */
    st_segment_index index;
} st_log_end;

typedef struct st_mark {
    uint64_t flushed;      /* a position */
    uint64_t last_segment; /* the newest one that is known to exist */
} st_mark;

static inline uint64_t st_segment_offset(const st_segment *segment, uint64_t position)
{
    return ST_SEGMENT_HEADER + position - segment->start;
}

st_file_path st_segment_path(uint64_t number);

/* Makes an empty one with `room` bytes for records, and flushes it. Returns its file, or -1. */
int st_segment_create(const st_folder *folder, uint64_t number, uint64_t room, wire_fault *fault);

/* Writes copy `turn` % 2 of the mark. */
bool st_segment_mark(const st_folder *folder, const st_segment *segment, st_mark mark,
                     uint64_t turn);

/* Whether that copy is still `mark`, which it is not if another file was copied over this one. */
bool st_segment_has_mark(const st_segment *segment, st_mark mark, uint64_t turn);

/* Whether it is whole, and nothing was ever flushed to it. */
bool st_segment_is_unused(const st_folder *folder, uint64_t number);

/* Splits a file's bytes into the later of its marks and its records. False if it is damaged. */
bool st_segment_parse(wire_span bytes, uint64_t number, st_mark *mark, wire_span *records);

#endif
