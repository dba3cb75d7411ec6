/* What the handlers of several resources share: reading parameters and describing things. */
#ifndef SERVER_API_COMMON_H
#define SERVER_API_COMMON_H

#include "proto/json/document.h"
#include "server/commands/tensors.h"
#include "server/http/exchange.h"

st_condition api_condition(const http_request *request);
wire_limits api_json_limits(const http_request *request);

/* These leave the value as it is if the query parameter is absent. */
bool api_read_format(http_request *request, wire_format *format);
bool api_read_count(http_request *request, const char *name, uint64_t *count);
bool api_read_query_ttl(http_request *request, double *ttl);

bool api_check_ttl(double seconds, wire_fault *fault);

/* The member "ttl" of `object`, if it has one. */
bool api_read_ttl(const wire_document *document, const json_t *object, double *ttl,
                  wire_fault *fault);

/* Refuses a body other than none, or an object whose members are among `names`. */
bool api_check_ignored_fields(http_request *request, const char *const *names, size_t count);

static inline bool api_check_no_fields(http_request *request)
{
    return api_check_ignored_fields(request, NULL, 0);
}

/* Refuses on a follower, and on a daemon without a log, which cannot `verb`. */
bool api_check_leads(http_request *request, const char *verb);

/* Adds an object as ?format=meta has it, but for the closing brace. */
void api_write_members(wire_text *text, const st_tensor_info *tensor);

/* Answers with what phase one found. */
bool api_answer_executor(http_request *request, unsigned status, const st_executor_info *executor);

/* Answers with the description of request->result.tensor. */
bool api_answer_tensor_with(http_request *request, unsigned status);

/* Steps that answer so with 200, and with an empty 204. */
request_step api_answer_tensor, api_answer_nothing;

#endif
