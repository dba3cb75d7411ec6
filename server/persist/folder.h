/*
 * The data folder's files and their names. One thread at a time may change the struct. What
 * server/persist needs for itself comes from malloc, not from the budget, so that a daemon whose
 * memory is full can still save it.
 */
#ifndef SERVER_PERSIST_FOLDER_H
#define SERVER_PERSIST_FOLDER_H

#include "server/persist/disk.h"
#include "server/persist/manifest.h"
#include "server/store/store.h"

#define ST_MANIFEST "manifest"
#define ST_TENSORS "tensors"
#define ST_LOG "log"
#define ST_LOG_DRAFT ST_LOG "/new"
#define ST_SEGMENT_SUFFIX ".log"
#define ST_STATE_SUFFIX ".state"

enum { ST_PIECE = 256 << 10 }; /* small enough to be in the cache still when it is hashed */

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
    const st_disk *disk;
    const char *path;
    int root;
    int lock;
    st_serials current; /* the files that the manifest lists, sorted */
    uint64_t next_serial;
    _Atomic uint64_t log_start; /* the position of the first record that the snapshot may lack */
} st_folder;

/* Creates and locks it. Close it also on failure. */
bool st_folder_open(st_folder *folder, st_store *store, const st_disk *disk, const char *path,
                    wire_fault *fault);
void st_folder_close(st_folder *folder);

typedef struct st_file_path {
    char text[sizeof ST_TENSORS + sizeof(st_file_name)];
} st_file_path;

/* Relative to the folder. */
st_file_path st_file_path_of(const st_listing *listing);

/* The tensor files that are there, sorted. Makes their subfolder if it is missing. */
bool st_folder_list(const st_folder *folder, st_serials *found, wire_fault *fault);

/* Removes the tensor files from serial `first` on that are not current. */
void st_folder_sweep(const st_folder *folder, uint64_t first);

/* "log/", the number in 16 hexadecimal digits, and one of the two suffixes. */
st_file_path st_log_path(uint64_t number, const char *suffix);

/* Flushes ST_LOG_DRAFT, which is open as `file`, and gives it its name for good. Sets errno. */
bool st_folder_publish(const st_folder *folder, int file, const st_file_path *path);

typedef struct st_log_survey {
    size_t files;          /* segments and state files */
    uint64_t last_segment; /* 0 if there is none */
} st_log_survey;

st_log_survey st_folder_survey_log(const st_folder *folder);

/* Removes the segments before `first`, and the state files but that of `manifest`, unless NULL. */
bool st_folder_sweep_log(const st_folder *folder, uint64_t first, const uint64_t *manifest);

/* Maps a whole file for reading. Sets errno. */
bool st_folder_map(const st_folder *folder, const char *file, wire_span *bytes);
void st_folder_unmap(wire_span bytes);

/* "FOLDER/file: cannot VERB: errno's text". Always returns false, as does the next. */
bool st_folder_fail(const st_folder *folder, const char *file, const char *verb, wire_fault *fault);

/* Puts "FOLDER/file: " in front of a fault's message. */
bool st_folder_blame(const st_folder *folder, const char *file, wire_fault *fault);

#endif
