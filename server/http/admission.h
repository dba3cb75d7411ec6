/* The checks that every request passes before any handler sees it. */
#ifndef SERVER_HTTP_ADMISSION_H
#define SERVER_HTTP_ADMISSION_H

#include "server/http/request.h"

/*
 * Refuses a request whose body has no clear end, after which nothing more can be read from the
 * connection. Otherwise sets the body's length.
 */
bool admission_check_framing(http_request *request);

/* Finds the route, and checks access, readiness and limits. */
bool admission_check(http_request *request);

/* Refuses unless the daemon takes new work. */
bool admission_check_ready(http_request *request);

#endif
