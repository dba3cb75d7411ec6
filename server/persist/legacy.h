/*
 * Reads the folders of formats 1 and 2, which are never written. It turns what they hold into
 * today's items, and the checkpoint that follows the load converts the folder in one rename. Their
 * tensor files and the frames of their segments are the same as today's.
 *
 * Their manifest is text, with a line for each tensor's file. A state file, which is named after
 * the manifest's checksum, has the versions, the identity and the keys. Format 2 adds a log whose
 * items know tensors by name. docs/data-folder.md gives the bytes.
 */
#ifndef SERVER_PERSIST_LEGACY_H
#define SERVER_PERSIST_LEGACY_H

#include "server/persist/replay.h"

#include <stdio.h>

/* `title` is the first line, already read. The checkpoint's segment stays 0 if there is no log. */
bool st_legacy_load(st_replay *replay, const char *title, FILE *manifest);

/* An st_record_fn for the log of format 2. */
bool st_legacy_record(st_replay *replay, wire_span items);

#endif
