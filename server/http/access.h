/* Who may use the daemon: the holder of the token or, without one, anyone but a web page. */
#ifndef SERVER_HTTP_ACCESS_H
#define SERVER_HTTP_ACCESS_H

#include "server/common/options.h"

enum { ACCESS_TOKEN_MAX = 4096 };

/* Who can connect to the listening socket. */
typedef enum access_reach { REACH_UNIX, REACH_LOOPBACK, REACH_NETWORK } access_reach;

/* Immutable once made. */
typedef struct http_access {
    char token[ACCESS_TOKEN_MAX]; /* padded with zeros */
    size_t token_size;            /* 0 if there is none */
    bool checks_host;
    const server_options *options;
} http_access;

/* Reads the token. Refuses to face the network without one, unless that was asked for. */
bool access_init(http_access *access, const server_options *options, access_reach reach,
                 wire_fault *fault);

/* These take the values of headers, NULL for one that is absent. */

/* Its time depends on the length of `authorization` alone. */
bool access_check_token(const http_access *access, const char *authorization, wire_fault *fault);

bool access_check_browser(const http_access *access, const char *host, const char *origin,
                          wire_fault *fault);

#endif
