/* The reply to a batch, {"outputs": [...]}, from the items of request->result. */
#ifndef SERVER_API_OUTPUTS_H
#define SERVER_API_OUTPUTS_H

#include "proto/tensor/params.h"
#include "server/http/request.h"

/* Before a batch that writes: takes the memory for its summary, so that it is sure of a reply. */
bool outputs_reserve(http_request *request, size_t count);

/* Each item that has a reader comes with its bytes, unless the format is `meta`. */
bool outputs_answer(http_request *request, wire_format format);

#endif
