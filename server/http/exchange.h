/*
 * The life of a request, as the transport drives it from the connection's I/O thread:
 *
 *   exchange_begin    the headers are in: the gate, then the route's `prepare`
 *   exchange_feed     each piece of the body
 *   exchange_advance  the handler's steps, until there is a reply
 *   exchange_pull     each piece of a reply that has a source
 *   exchange_finish   always, however far it came
 */
#ifndef SERVER_HTTP_EXCHANGE_H
#define SERVER_HTTP_EXCHANGE_H

#include "server/http/request.h"

/*
 * The strings are borrowed until the request is finished. False if the body has no clear end: the
 * refusal must be sent at once and the connection closed.
 */
bool exchange_begin(http_request *request, http_service *service, http_connection *connection,
                    const char *method, const char *uri);

void exchange_feed(http_request *request, const void *bytes, size_t size);

/* True if request->reply is final. Before the body's end it can only be a refusal. */
bool exchange_has_reply(const http_request *request);

/* True if there is a reply. False if the link was paused: call again once it has been resumed. */
bool exchange_advance(http_request *request);

enum { EXCHANGE_PAUSED = -2, EXCHANGE_CUT = -1 };

/* Returns how many bytes it wrote, 0 at the end, or one of the above. */
int64_t exchange_pull(http_request *request, void *out, size_t capacity);

/* `delivered`: the whole reply went out. */
void exchange_finish(http_request *request, bool delivered);

#endif
