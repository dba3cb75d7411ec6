/*
 * A snapshot folder, used by one thread at a time. What it needs for itself comes from malloc, not
 * from the budget, so that a daemon whose memory is full can still save it.
 */
#ifndef SERVER_PERSIST_FOLDER_H
#define SERVER_PERSIST_FOLDER_H

#include "server/persist/manifest.h"
#include "server/store/store.h"

#define ST_MANIFEST "manifest"
#define ST_TENSORS "tensors"

enum { ST_PIECE = 256 << 10 }; /* small enough to be in the cache still when it is hashed */

typedef struct st_snapshot_info {
    uint64_t tensors;
    uint64_t written; /* those of them that had changed */
    uint64_t bytes_written;
    double seconds;
} st_snapshot_info;

/* A set of files, by their serial numbers. */
typedef struct st_serials {
    uint64_t *items;
    size_t count;
    size_t capacity;
} st_serials;

bool st_serials_add(st_serials *serials, uint64_t serial);
void st_serials_sort(st_serials *serials);
bool st_serials_has(const st_serials *sorted, uint64_t serial);
void st_serials_release(st_serials *serials);

typedef struct st_folder {
    st_store *store;
    const char *path;
    int root;
    int lock;
    st_serials current; /* the files that the manifest lists, sorted */
    uint64_t next_serial;
} st_folder;

/* Creates and locks it. Close it also on failure. */
bool st_folder_open(st_folder *folder, st_store *store, const char *path, wire_fault *fault);
void st_folder_close(st_folder *folder);

/* Sets `*finished_at`, in seconds of the Unix epoch, to when the snapshot was written. */
bool st_folder_load(st_folder *folder, double *finished_at, wire_fault *fault);

/* On failure the last snapshot stands. */
bool st_folder_save(st_folder *folder, st_snapshot_info *info, wire_fault *fault);

/* The rest is for load.c and save.c. */

typedef struct st_file_path {
    char text[sizeof ST_TENSORS + sizeof(st_file_name)];
} st_file_path;

/* Relative to the folder. */
st_file_path st_file_path_of(const st_listing *listing);

/* The tensor files that are there, sorted. Makes their subfolder if it is missing. */
bool st_folder_list(const st_folder *folder, st_serials *found, wire_fault *fault);

/* Removes the tensor files from serial `first` on that are not current. */
void st_folder_sweep(const st_folder *folder, uint64_t first);

/* "FOLDER/file: cannot VERB: errno's text". Always returns false, as does the next. */
bool st_folder_fail(const st_folder *folder, const char *file, const char *verb, wire_fault *fault);

/* Puts "FOLDER/file: " in front of a fault's message. */
bool st_folder_blame(const st_folder *folder, const char *file, wire_fault *fault);

#endif
