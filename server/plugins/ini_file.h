/* An .ini file as a list of entries. Lines may have any length and any indentation. */
#ifndef SERVER_PLUGINS_INI_FILE_H
#define SERVER_PLUGINS_INI_FILE_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

/* The start of a section has its name as the key, and is the only entry that is a `heading`. */
typedef struct ini_entry {
    struct ini_entry *next;
    unsigned line;
    bool heading;
    char *value; /* empty for a heading */
    char key[];
} ini_entry;

/* Release `*entries` also on failure, whose message starts with the line. */
bool ini_file_parse(wire_span text, ini_entry **entries, wire_fault *fault);
void ini_file_release(ini_entry *entries);

/* Puts "line N: " in front of a fault's message. Always returns false. */
bool ini_blame(unsigned line, wire_fault *fault);

#endif
