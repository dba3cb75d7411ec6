/*
 * The whole daemon, apart from the process: main() and tests both assemble it from here.
 *
 * A start makes the store, loads the plug-ins, listens, and then loads the data folder
 * (persist/snapshots.h). Until that is done, all but the health check gets 503. So it does while a
 * follower (follow/follower.h) has no copy, or loads one. A stop refuses new requests, lets the
 * accepted ones finish, and takes a last checkpoint.
 */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/commands/state.h"
#include "server/common/options.h"

typedef struct server server;

/*
 * Listens, loads, and returns once requests are served or a first copy is under way. `options` is
 * copied, and its strings are borrowed. The caller ignores SIGPIPE. NULL on failure.
 */
server *server_start(const server_options *options, wire_fault *fault);

/* "http://HOST:PORT", "https://HOST:PORT" or "unix:PATH". */
const char *server_url(const server *daemon);

/* Its budget is behind all that requests allocate, beyond a fixed amount for each connection. */
st_state *server_state(const server *daemon);

/* Reads the token files again, and logs the outcome. If they are wrong, the old tokens stay. */
void server_reload(server *daemon);

/* Drains, saves, and frees the daemon. False if accepted work was dropped or the save failed. */
bool server_stop(server *daemon);

#endif
