#include "handles.h"

#include <stdlib.h>

scd_status scd_stream_create(scd_client *client, scd_stream **stream)
{
    scd_request request = scd_request_to("POST", "/v1/streams");
    if (scd_request_require(&request, stream, "stream"))
        *stream = NULL;
    scd_status status = scd_send(client, &request);
    if (status != SCD_OK || !stream)
        return status;

    const json_t *root = scd_answer_parse(client->answer, WIRE_DOCUMENT_PLAIN);
    scd_stream *made = malloc(sizeof *made);
    if (!made || !scd_copy_member(root, "stream", made->id, sizeof made->id)) {
        free(made);
        return scd_answer_malformed(client->answer, "a stream");
    }
    *stream = made;
    return SCD_OK;
}

static scd_status send_about(scd_client *client, const char *method, const scd_stream *stream,
                             const char *action)
{
    scd_request request = scd_request_to(method, "/v1/streams");
    if (scd_request_require(&request, stream, "stream"))
        scd_request_segment(&request, stream->id);
    wire_text_add(&request.target, action);
    return scd_send(client, &request);
}

scd_status scd_stream_synchronize(scd_client *client, const scd_stream *stream)
{
    return send_about(client, "POST", stream, "/synchronize");
}

scd_status scd_stream_stat(scd_client *client, const scd_stream *stream)
{
    return send_about(client, "GET", stream, "");
}

scd_status scd_stream_destroy(scd_client *client, scd_stream *stream)
{
    scd_status status = client && stream ? send_about(client, "DELETE", stream, "") : SCD_OK;
    free(stream);
    return status;
}
