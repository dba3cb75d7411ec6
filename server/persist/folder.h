/*
 * The data folder, and the names of its files. What server/persist needs for itself comes from
 * malloc or the budget's reserve, so that a daemon whose memory is full can still save it.
 */
#ifndef SERVER_PERSIST_FOLDER_H
#define SERVER_PERSIST_FOLDER_H

#include "proto/tensor/params.h"
#include "proto/text/text.h"
#include "server/persist/disk.h"

#include <sys/types.h>

#define ST_MANIFEST "manifest"
#define ST_MANIFEST_TITLE "scatterd-snapshot " /* then the format, and the end of the line */
#define ST_FORMAT "3"
#define ST_TENSORS "tensors"
#define ST_LOG "log"
#define ST_LOCK "lock"

/* Constant once it is open. */
typedef struct st_folder {
    const st_disk *disk;
    const char *path;
    int root;
    int lock;
} st_folder;

/* Creates and locks it, and closes it to other users. Close it also on failure. */
bool st_folder_open(st_folder *folder, const st_disk *disk, const char *path, wire_fault *fault);
void st_folder_close(st_folder *folder);

typedef enum st_file_kind {
    ST_FILE_TENSOR,  /* tensors/NAME.NUMBER.safetensors */
    ST_FILE_BODY,    /* log/NUMBER.body */
    ST_FILE_SEGMENT, /* log/NUMBER.log */
    ST_FILE_STATE,   /* log/NUMBER.state, of format 2 */
    ST_FILE_KINDS,
} st_file_kind;

/* Relative to the folder. */
typedef struct st_file_path {
    char text[sizeof ST_TENSORS "/.0123456789abcdef.safetensors" + WIRE_FULL_NAME_MAX];
} st_file_path;

/* Only a tensor's file has a `name`. A part's has '@' for the colon, which some disks refuse. */
st_file_path st_file_path_of(st_file_kind kind, const char *name, uint64_t number);

typedef struct st_file_name {
    st_file_kind kind;
    uint64_t number;
    char name[WIRE_FULL_NAME_MAX + 1];
} st_file_name;

/* False for a file of `subfolder` whose name st_file_path_of cannot give. */
bool st_file_name_parse(const char *subfolder, const char *text, st_file_name *file);

/* Reads exactly 16 lower-case hexadecimal digits. */
bool st_hex_parse(const char *text, uint64_t *value);

typedef void st_file_name_fn(void *context, const st_file_name *file);

/* Visits the files of ST_TENSORS or ST_LOG that have such names. `visit` may remove them. */
bool st_folder_list(const st_folder *folder, const char *subfolder, st_file_name_fn *visit,
                    void *context, wire_fault *fault);

/* Makes the changes to the names in a subfolder, or in ".", last. */
bool st_folder_flush(const st_folder *folder, const char *subfolder, wire_fault *fault);

/* False if the file system says that it has fewer bytes free. */
bool st_folder_may_fit(const st_folder *folder, uint64_t size);

/* Whether the folder's path still leads to this open file of it. */
bool st_folder_has(const st_folder *folder, const char *file, dev_t device, ino_t inode);

/* The manifest's last word, a checksum that tells it from any other. 0 if it cannot be read. */
uint64_t st_folder_stamp(const st_folder *folder);

/* A whole file, mapped for reading. */
typedef struct st_mapping {
    wire_span bytes;
    size_t released; /* private */
} st_mapping;

/* Sets errno. Unmap it also on failure. */
bool st_folder_map(const st_folder *folder, const char *file, st_mapping *mapping);
void st_mapping_unmap(st_mapping *mapping);

/* Says that all before `at` has been read, so that it does not stay resident. */
void st_mapping_pass(st_mapping *mapping, const char *at);

/* "FOLDER/file: cannot VERB: errno's text". Always returns false, as do the next two. */
bool st_folder_fail(const st_folder *folder, const char *file, const char *verb, wire_fault *fault);

/* Puts "FOLDER/file: " in front of a fault's message. */
bool st_folder_blame(const st_folder *folder, const char *file, wire_fault *fault);

bool st_fail_damaged(wire_fault *fault, const char *how);

#endif
