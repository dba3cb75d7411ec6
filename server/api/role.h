/* What a daemon tells of its leader, its followers and its standby. For admitted requests. */
#ifndef SERVER_API_ROLE_H
#define SERVER_API_ROLE_H

#include "server/http/request.h"

/* Adds members to an object, with no comma before or after them. */
void role_write_members(wire_text *text, const http_service *service);

/* For a daemon with a log. */
void role_write_metrics(wire_text *text, const http_service *service);

#endif
