/* How a request is reported: its id, Server-Timing, its line in the log and its metrics. */
#ifndef SERVER_HTTP_TRACE_H
#define SERVER_HTTP_TRACE_H

#include "server/http/request.h"

/* Takes the client's X-Request-Id if that is a plain word, and otherwise makes one. */
void trace_begin(http_request *request);

/* Adds X-Request-Id to the reply, and for a call Server-Timing. */
void trace_add_headers(http_request *request);

/* At the very end. The reply's status is 0 if there was none. */
void trace_end(const http_request *request, bool delivered);

#endif
