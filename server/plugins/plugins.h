/* Operators from shared libraries, named by .ini files. They are loaded only at start-up. */
#ifndef SERVER_PLUGINS_PLUGINS_H
#define SERVER_PLUGINS_PLUGINS_H

#include "proto/text/fault.h"

#include <scatter/scatter.h>

/* The open libraries. All zero is none. */
typedef struct plugin_set {
    void **libraries;
    size_t count;
} plugin_set;

/*
 * Registers the operators of every .ini file in `folder`. A failure names the file and the cause,
 * and may leave some registered, so the runtime is then only good for destroying.
 */
bool plugins_load(plugin_set *plugins, sc_runtime *runtime, const char *folder, wire_fault *fault);

/* Also after a failure, and only once the runtime is destroyed. */
void plugins_unload(plugin_set *plugins);

#endif
