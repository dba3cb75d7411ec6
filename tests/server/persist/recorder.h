/*
 * An st_disk that records every step, and then builds the folders that a power cut could leave.
 *
 * It takes the weakest file system that POSIX allows. A write or a new size lasts only once its
 * file is flushed, and a name only once its folder is. Until then any of them may be missing,
 * whatever became of the others, and a write may have any of its 512-byte sectors.
 */
#ifndef TESTS_SERVER_PERSIST_RECORDER_H
#define TESTS_SERVER_PERSIST_RECORDER_H

#include "server/persist/disk.h"

#include <stdbool.h>

typedef enum event_kind {
    CREATE,
    MAKE_FOLDER,
    RENAME,
    REMOVE,
    WRITE,
    RESIZE,
    FLUSH,
    FLUSH_FOLDER
} event_kind;

typedef struct event {
    event_kind kind;
    char path[64];
    char from[64];
    size_t file;     /* the number of the event that created it */
    uint64_t offset; /* or the new size */
    size_t size;
    char *bytes;
} event;

enum { MOST_EVENTS = 2048 };

typedef struct recording {
    _Atomic size_t count;
    size_t adopted; /* the first events stand for what was there before */
    event events[MOST_EVENTS];

    _Atomic bool dead;      /* every step fails, as if the process had been killed */
    _Atomic long countdown; /* the step that brings it to 0 fails */
    _Atomic bool is_full;   /* there is no room for a tensor's file */
    void (*on_create)(const char *path);
    void (*on_truncate)(void);
} recording;

/* It changes the real folder, but does not really flush. */
extern const st_disk recorder;

/* Sends the recorder's events to a new tape. The files that are in `folder` count as flushed. */
recording *record(const char *folder);
void recording_release(recording *tape);

/* What the power cut does with the events before `cut` that were not yet flushed. */
typedef struct power_cut {
    size_t cut;
    uint64_t kept;         /* bit i % 64 keeps the ith of them */
    unsigned tear;         /* unless 0, seeds the choice of sectors of the writes that are kept */
    const char *unflushed; /* NULL, or flushes of paths that match this pattern do nothing */
} power_cut;

size_t count_unflushed(const recording *tape, const power_cut *how);

/* Replaces the contents of `folder` with what is left. */
void build_image(const recording *tape, const power_cut *how, const char *folder);

#endif
