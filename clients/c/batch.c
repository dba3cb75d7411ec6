#include "batch.h"

#include "operand.h"
#include "outputs.h"

#include <stdlib.h>

struct scd_batch {
    scd_request draft; /* its JSON is open, and it has no target and no headers */
    wire_text buffers; /* an scd_buffer * for each item, or NULL */
    size_t count;
    bool wants_bytes, wants_values;
};

scd_status scd_batch_create(scd_batch **batch)
{
    if (!batch)
        return SCD_ERR_MISSING;
    *batch = calloc(1, sizeof **batch);
    return *batch ? SCD_OK : SCD_ERR_RESOURCE;
}

void scd_batch_clear(scd_batch *batch)
{
    if (!batch)
        return;
    scd_request_release(&batch->draft);
    wire_text_release(&batch->buffers);
    *batch = (scd_batch){0};
}

void scd_batch_destroy(scd_batch *batch)
{
    scd_batch_clear(batch);
    free(batch);
}

/* Adding */

scd_request *scd_batch_begin(scd_batch *batch, const char *kind, const char *subject)
{
    wire_text *json = &batch->draft.json;
    wire_text_add(json, batch->count ? ",{" : "{");
    wire_text_quote(json, kind);
    wire_text_add(json, ":");
    if (scd_request_require(&batch->draft, subject, strcmp(kind, "op") == 0 ? "op" : "name"))
        wire_text_quote(json, subject);
    return &batch->draft;
}

static void note_out(scd_batch *batch, const scd_operand *out)
{
    scd_buffer *buffer = out && out->kind == SCD_INTO ? out->buffer : NULL;
    wire_text_append(&batch->buffers, &buffer, sizeof(scd_buffer *));
    batch->wants_bytes |= buffer != NULL;
    batch->wants_values |= out && out->kind == SCD_NONE;
    if (batch->wants_bytes && batch->wants_values)
        scd_refuse(&batch->draft, WIRE_INVALID, "out",
                   "a batch's results come either all by scd_into or all by scd_none");
}

scd_status scd_batch_end(scd_client *client, scd_batch *batch, scd_item_options options)
{
    scd_request *draft = &batch->draft;
    scd_request_forbid(draft, options.idempotency_key != NULL, "idempotency_key",
                       "for a batch is an argument of scd_batch_run");
    if (options.if_match)
        wire_text_quote(scd_member(draft, "if_match"), options.if_match);
    if (options.if_none_match)
        wire_text_quote(scd_member(draft, "if_none_match"), options.if_none_match);
    wire_text_add(&draft->json, "}");
    draft->mutates |= !options.out;
    note_out(batch, options.out);
    if (draft->json.failed || batch->buffers.failed)
        scd_refuse(draft, WIRE_NO_SPACE, NULL, "out of memory");
    scd_request_require(draft, client, "client");
    if (draft->fault.cause != WIRE_OK && !draft->fault.item)
        wire_fail_in_item(&draft->fault, batch->count);
    batch->count++;
    if (!client)
        return SCD_ERR_MISSING;
    scd_next_answer(client);
    return scd_report(client, &draft->fault);
}

/* Running */

static scd_request request_for(const scd_batch *batch, const char *idempotency_key)
{
    scd_request request = scd_request_to("POST", "/v1/batch");
    if (!scd_request_require(&request, batch, "batch"))
        return request;
    const scd_request *draft = &batch->draft;
    request.fault = draft->fault;
    request.mutates = draft->mutates;
    request.key = idempotency_key;
    wire_text_add(&request.json, "{\"calls\":[");
    wire_text_append(&request.json, draft->json.at, draft->json.size);
    wire_text_add(&request.json, "]");
    for (size_t i = 0; i < draft->part_count; i++)
        scd_request_attach(&request, scd_request_part(draft, i).at,
                           scd_request_part(draft, i).size);
    scd_members_end(&request);
    scd_request_query(&request, "format",
                      batch->wants_bytes    ? "raw"
                      : batch->wants_values ? "values"
                                            : NULL);
    return request;
}

scd_status scd_batch_run(scd_client *client, const scd_batch *batch, const char *idempotency_key)
{
    scd_request request = request_for(batch, idempotency_key);
    scd_status status = scd_send(client, &request);
    return status != SCD_OK
               ? status
               : scd_read_outputs(client->answer, batch->count,
                                  (scd_buffer *const *)(const void *)batch->buffers.at);
}
