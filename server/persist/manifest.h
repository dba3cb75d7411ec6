/* The list of a snapshot's files, a line for each. The faults here do not name the file. */
#ifndef SERVER_PERSIST_MANIFEST_H
#define SERVER_PERSIST_MANIFEST_H

#include "proto/tensor/params.h"
#include "proto/text/text.h"

#include <stdio.h>

#define ST_SNAPSHOT_FORMAT "1" /* of a tensor's file, and of a manifest that stands alone */
#define ST_LOGGED_FORMAT "2"   /* of a manifest that is incomplete without the log */

/* A tensor's file. */
typedef struct st_listing {
    char name[WIRE_NAME_MAX + 1];
    uint64_t serial;   /* no two files share one, so letter case does not matter to a file system */
    uint64_t checksum; /* of its header, which holds that of its data */
} st_listing;

typedef struct st_file_name {
    char text[WIRE_NAME_MAX + sizeof ".0123456789abcdef.safetensors"];
} st_file_name;

st_file_name st_file_name_of(const st_listing *listing);

/* Sets the name and the serial. False for a name that st_file_name_of cannot give. */
bool st_file_name_parse(const char *text, st_listing *listing);

/* Reads exactly 16 lower-case hexadecimal digits. */
bool st_hex_parse(const char *text, uint64_t *value);

/* Zero it first, and release its text. */
typedef struct st_manifest_writer {
    wire_text text;
    uint64_t checksum;
} st_manifest_writer;

void st_manifest_begin(st_manifest_writer *writer, bool has_log);
void st_manifest_add(st_manifest_writer *writer, const st_listing *listing);
void st_manifest_end(st_manifest_writer *writer);

typedef struct st_manifest_info {
    bool has_log;
    uint64_t checksum;
    size_t count; /* of its files */
} st_manifest_info;

typedef bool st_listing_fn(void *context, const st_listing *listing);

/* Damage may show only at the end, so read it first with no `visit`. That reports its own fault. */
bool st_manifest_read(FILE *file, st_listing_fn *visit, void *context, st_manifest_info *info,
                      wire_fault *fault);

#endif
