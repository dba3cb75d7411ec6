/*
 * Every way in which server/persist changes a file system. Tests put their own in its place, to
 * record what a power cut could leave and to make each step fail. Reading needs no such seam.
 *
 * Each returns as its system call does: -1 with errno set, on failure.
 */
#ifndef SERVER_PERSIST_DISK_H
#define SERVER_PERSIST_DISK_H

#include <stddef.h>
#include <stdint.h>

enum { ST_FILE_MODE = 0600, ST_FOLDER_MODE = 0700 }; /* whatever the umask */

typedef struct st_disk {
    /* Paths are relative to the open folder `root`. */
    int (*create)(int root, const char *path); /* empty, for reading and writing */
    int (*make_folder)(int root, const char *path);
    int (*rename)(int root, const char *from, const char *to);
    int (*remove)(int root, const char *path);
    int (*flush_folder)(int root, const char *path); /* makes the changes to its names last */

    int (*write)(int file, const void *bytes, size_t size, uint64_t offset); /* all of them */
    int (*allocate)(int file, uint64_t from, uint64_t to); /* so that writing there needs no room */
    int (*truncate)(int file, uint64_t size);
    int (*write_back)(int file); /* sends it to the device in step, and promises nothing */
    int (*flush)(int file);      /* makes its bytes and its size last */
    int (*flush_all)(int root);  /* the same, for every file of the file system */
} st_disk;

extern const st_disk st_real_disk;

#endif
