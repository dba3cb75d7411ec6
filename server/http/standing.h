/* Where the daemon stands among a leader and its followers, which every reply tells. */
#ifndef SERVER_HTTP_STANDING_H
#define SERVER_HTTP_STANDING_H

#include "server/http/request.h"

typedef struct standing {
    const char *role;
    uint64_t term;
    uint64_t position; /* up to which a reply may show the log */
} standing;

/* For an admitted request. */
standing standing_of(const http_service *service);

/* Right before a reply is sent, so that the position covers all that it shows. */
void standing_add_headers(http_request *request);

#endif
