/*
 * The path of an operator call through a handler, whatever the protocol:
 *
 *   call_attach, call_parse, fill call->fields (see fields.h), call_run, then call_answer or the
 *   protocol's own step, which starts with call_note_effect.
 */
#ifndef SERVER_API_CALL_H
#define SERVER_API_CALL_H

#include "server/api/inference_fields.h"
#include "server/http/exchange.h"

typedef struct api_call {
    call_fields fields;
    bool has_format;
    wire_format format;
    inference_options inference; /* of an Open Inference call */
    st_buffer items; /* of a batch: a call_fields for each, and then an st_batch_item for each */
    size_t item_count;

    /* Private. */
    wire_document_kind kind;
    wire_span json, binary;
    request_step *parsed;
} api_call;

/* The operator of this name, from ops.c. NULL, with the fault set, if there is none. */
const sc_op *api_find_op(http_request *request, const char *name);

/* The same from models.c, for a path of the Open Inference Protocol, which may name a version. */
const sc_op *api_find_model(http_request *request);

/* Makes request->work an api_call for `op`, NULL in phase two or a batch, and reads ?format=. Or
 * fails. */
api_call *call_attach(http_request *request, const sc_op *op);

/* Parses the collected body, in a pool if it is large, and there runs `parsed`. */
bool call_parse(http_request *request, wire_document_kind kind, request_step *parsed);

/* Runs both phases, then `answer`, which finds the outcome in request->result. */
bool call_run(http_request *request, request_step *answer);

/* The same for phase two of the executor that the path names. */
bool call_execute(http_request *request, request_step *answer);

/* Runs phase one, and answers with the executor. */
request_step call_plan;

/* Sets request->effect, by whether the finished call changed anything. */
void call_note_effect(http_request *request);

/* Answers {"output": TENSOR} in the format that was asked for. */
request_step call_answer;

#endif
