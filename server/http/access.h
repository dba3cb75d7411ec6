/* Who may use the daemon: the holders of tokens or, without any, anyone but a web page. */
#ifndef SERVER_HTTP_ACCESS_H
#define SERVER_HTTP_ACCESS_H

#include "server/http/tokens.h"

#include <pthread.h>

/* Who can connect to the listening socket. */
typedef enum access_reach { REACH_UNIX, REACH_LOOPBACK, REACH_NETWORK } access_reach;

/* Any thread may use it once it is made. */
typedef struct http_access {
    bool needs_token; /* even if the access file has none */
    bool checks_host;
    const server_options *options;
    pthread_rwlock_t lock; /* guards `tokens` */
    token_set tokens;
} http_access;

/* Reads the tokens. Refuses to face the network without any, unless that was asked for. */
bool access_init(http_access *access, const server_options *options, access_reach reach,
                 wire_fault *fault);

/* Accepts one that is all zero, or that could not be made. */
void access_release(http_access *access);

/* Reads the files again, and gives the number of tokens. On failure the old ones stay. */
bool access_reload(http_access *access, size_t *count, wire_fault *fault);

/* These take the values of headers, NULL for one that is absent. */

/* Copies out what the token grants, so that a request keeps its rights through a reload. */
bool access_check_token(http_access *access, const char *authorization, st_rights *rights,
                        wire_fault *fault);

bool access_check_browser(const http_access *access, const char *host, const char *origin,
                          wire_fault *fault);

#endif
