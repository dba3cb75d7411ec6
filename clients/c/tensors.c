/* The routes of stored tensors. */
#include "batch.h"
#include "operand.h"
#include "send.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/encoder.h"

#include <inttypes.h>
#include <string.h>

/* Metadata beside raw bytes travels in the query, where servers and proxies allow little. */
enum { LONGEST_METADATA_IN_QUERY = 4096 };

#define FOR_PUT "only scd_put takes"
#define FOR_PUT_AND_RENAME "only scd_put and scd_rename take"

static void add_name(scd_request *request, const char *name)
{
    wire_fault fault;
    if (!scd_request_require(request, name, "name"))
        return;
    if (wire_full_name_check(name, "name", &fault))
        scd_request_segment(request, name);
    else
        scd_refuse(request, fault.cause, fault.field, "%s", fault.message);
}

static scd_tensor_options add_options(scd_request *request, const scd_tensor_options *given)
{
    scd_tensor_options options = {0};
    scd_request_copy(request, &options, sizeof options, given, "scd_tensor_options");
    scd_request_forbid(request, options.batch != NULL, "batch",
                       "only scd_rename and scd_delete can join");
    scd_request_header(request, "If-Match", options.if_match);
    scd_request_header(request, "If-None-Match", options.if_absent ? "*" : NULL);
    request->key = request->mutates ? options.idempotency_key : NULL;
    return options;
}

static scd_request about(const char *method, const char *name, const scd_tensor_options *options)
{
    scd_request request = scd_request_to(method, "/v1/tensors");
    add_name(&request, name);
    scd_tensor_options known = add_options(&request, options);
    /* A ttl and metadata mean nothing to a read or a delete, which may share scd_put's options. */
    bool writes = request.mutates && strcmp(method, "DELETE") != 0;
    scd_request_forbid(&request, known.if_absent, "if_absent", FOR_PUT_AND_RENAME);
    scd_request_forbid(&request, writes && known.ttl != 0, "ttl", FOR_PUT_AND_RENAME);
    scd_request_forbid(&request, writes && known.metadata_count > 0, "metadata", FOR_PUT);
    scd_request_forbid(&request, writes && known.keyed, "keyed", FOR_PUT);
    return request;
}

static scd_status send_for_description(scd_client *client, scd_request *request)
{
    scd_status status = scd_send(client, request);
    return status == SCD_OK ? scd_answer_describe(client->answer, NULL) : status;
}

/* A raw reply does not repeat the name. */
static scd_status send_for_bytes(scd_client *client, scd_request *request, const char *name)
{
    scd_request_query(request, "format", "raw");
    scd_status status = scd_send(client, request);
    if (status == SCD_OK)
        snprintf(client->answer->name, sizeof client->answer->name, "%s", name);
    return status;
}

static void write_metadata(scd_request *request, const scd_tensor_options *options, wire_text *json)
{
    if (!scd_request_require(request, options->metadata, "metadata"))
        return;
    for (size_t i = 0; i < options->metadata_count; i++) {
        const scd_pair *pair = &options->metadata[i];
        if (!scd_request_require(request, pair->key, "a key of the metadata") ||
            !scd_request_require(request, pair->value, "a value of the metadata"))
            return;
        wire_text_add(json, i ? "," : "{");
        wire_text_quote(json, pair->key);
        wire_text_add(json, ":");
        wire_text_quote(json, pair->value);
    }
    wire_text_add(json, "}");
}

static void add_as_base64(scd_request *request, const wire_encoding *encoding)
{
    wire_fault fault;
    wire_text *json = &request->json;
    wire_encoder *encoder = wire_encoder_create(encoding, NULL, &fault);
    if (!encoder)
        scd_refuse(request, fault.cause, "tensor", "%s", fault.message);
    else if (wire_text_reserve(json, wire_encoder_size(encoder)))
        json->size = (size_t)wire_encoder_pull(encoder, json->at, wire_encoder_size(encoder));
    wire_encoder_destroy(encoder);
}

static void add_host_contents(scd_request *request, const scd_operand *host,
                              const wire_text *metadata)
{
    sc_layout layout;
    if (!scd_host_layout(request, "tensor", host, &layout))
        return;
    if (metadata->size > LONGEST_METADATA_IN_QUERY) {
        add_as_base64(request, &(wire_encoding){.format = WIRE_FORMAT_BASE64,
                                                .layout = layout,
                                                .metadata = metadata->at,
                                                .data = host->data});
        return;
    }
    scd_request_query(request, "dtype", sc_dtypes[layout.dtype].name);
    scd_request_query(request, "shape", wire_shape_param_of(&layout).text);
    scd_request_query(request, "metadata", metadata->at);
    scd_request_attach(request, host->data, (size_t)sc_layout_bytes(&layout));
}

static void add_contents(scd_request *request, const scd_operand *tensor, const wire_text *metadata,
                         const char *keyed)
{
    scd_request_forbid(request, keyed && tensor->kind != SCD_FILLED && tensor->kind != SCD_RANDOM,
                       "keyed", "goes only with scd_filled and scd_random");
    switch (tensor->kind) {
    case SCD_HOST:
        add_host_contents(request, tensor, metadata);
        return;
    case SCD_FILLED:
    case SCD_RANDOM:
        scd_add_made(request, tensor);
        if (metadata->size)
            wire_text_add(scd_member(request, "metadata"), metadata->at);
        if (keyed)
            wire_text_add(scd_member(request, "keyed"), keyed);
        scd_members_end(request);
        return;
    case SCD_JSON:
        if (scd_request_require(request, tensor->text, "tensor"))
            scd_request_attach(request, tensor->text, strlen(tensor->text));
        scd_request_query(request, "metadata", metadata->at);
        return;
    default:
        scd_refuse(request, WIRE_INVALID, "tensor",
                   "tensor must be scd_host, scd_filled, scd_random or scd_json");
    }
}

static void add_ttl(scd_request *request, double ttl)
{
    if (ttl != 0)
        scd_request_query(request, "ttl", wire_number_of(SC_FLOAT64, &ttl).text);
}

scd_status scd_put(scd_client *client, const char *name, scd_operand tensor,
                   const scd_tensor_options *options)
{
    scd_request request = scd_request_to(name ? "PUT" : "POST", "/v1/tensors");
    if (name)
        add_name(&request, name);
    scd_tensor_options known = add_options(&request, options);
    add_ttl(&request, known.ttl);

    wire_text metadata = {0};
    if (known.metadata_count > 0)
        write_metadata(&request, &known, &metadata);
    if (metadata.failed)
        scd_refuse(&request, WIRE_NO_SPACE, NULL, "out of memory");
    if (request.fault.cause == WIRE_OK)
        add_contents(&request, &tensor, &metadata, known.keyed);
    wire_text_release(&metadata);
    return send_for_description(client, &request);
}

static scd_request import_request(const char *prefix, const scd_tensor_options *options)
{
    scd_request request = scd_request_to("POST", "/v1/import");
    scd_tensor_options known = add_options(&request, options);
    scd_request_forbid(&request, known.metadata_count > 0, "metadata", FOR_PUT);
    scd_request_forbid(&request, known.keyed != NULL, "keyed", FOR_PUT);
    scd_request_query(&request, "prefix", prefix);
    add_ttl(&request, known.ttl);
    return request;
}

scd_status scd_import_from(scd_client *client, const char *prefix, scd_source file,
                           const scd_tensor_options *options)
{
    scd_request request = import_request(prefix, options);
    if (!file.read || file.size > INT64_MAX)
        scd_refuse(&request, WIRE_INVALID, "file", "the file needs a read function and a size");
    request.source = file;
    return scd_send(client, &request);
}

scd_status scd_import(scd_client *client, const char *prefix, const scd_bytes *pieces,
                      size_t piece_count, const scd_tensor_options *options)
{
    scd_request request = import_request(prefix, options);
    for (size_t i = 0; i < piece_count && scd_request_require(&request, pieces, "pieces"); i++)
        if (pieces[i].size > 0 && scd_request_require(&request, pieces[i].data, "a piece's data"))
            scd_request_attach(&request, pieces[i].data, pieces[i].size);
    return scd_send(client, &request);
}

scd_status scd_get(scd_client *client, const char *name, scd_buffer *buffer,
                   const scd_tensor_options *options)
{
    scd_request request = about("GET", name, options);
    scd_request_require(&request, buffer, "buffer");
    request.buffer = buffer;
    return send_for_bytes(client, &request, name);
}

scd_status scd_stat(scd_client *client, const char *name, const scd_tensor_options *options)
{
    scd_request request = about("GET", name, options);
    scd_request_query(&request, "format", "meta");
    return send_for_description(client, &request);
}

/* HTTP has no empty range. */
static scd_status read_nothing(scd_client *client, const char *name, uint64_t offset,
                               const scd_tensor_options *options)
{
    scd_status status = scd_stat(client, name, options);
    if (status != SCD_OK || offset <= client->answer->tensor.info.bytes)
        return status;
    return scd_answer_fail(client->answer, SCD_ERR_INVALID,
                           "offset is %" PRIu64 ", but the tensor has %" PRIu64 " bytes", offset,
                           client->answer->tensor.info.bytes);
}

scd_status scd_read(scd_client *client, const char *name, uint64_t offset, void *data, size_t size,
                    const scd_tensor_options *options)
{
    if (size == 0)
        return read_nothing(client, name, offset, options);
    scd_request request = about("GET", name, options);
    scd_request_require(&request, data, "data");
    if (offset > INT64_MAX || size > INT64_MAX - offset)
        scd_refuse(&request, WIRE_INVALID, "offset",
                   "%zu bytes from offset %" PRIu64 " reach past 2^63", size, offset);
    char range[64];
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    scd_request_header(&request, "Range", range);

    scd_buffer buffer = {.data = data, .capacity = size};
    request.buffer = &buffer;
    request.ranged = true;
    request.range_start = offset;
    return send_for_bytes(client, &request, name);
}

scd_status scd_write(scd_client *client, const char *name, uint64_t offset, const void *data,
                     size_t size, const scd_tensor_options *options)
{
    scd_request request = about("PATCH", name, options);
    scd_request_query(&request, "offset", wire_number_of(SC_UINT64, &offset).text);
    if (size > 0 && scd_request_require(&request, data, "data"))
        scd_request_attach(&request, data, size);
    return send_for_description(client, &request);
}

scd_status scd_read_rows(scd_client *client, const char *name, uint64_t start, uint64_t stop,
                         scd_buffer *buffer, const scd_tensor_options *options)
{
    scd_request request = about("GET", name, options);
    wire_text_printf(&request.target, "?rows=%" PRIu64 ":%s", start,
                     stop == UINT64_MAX ? "" : wire_number_of(SC_UINT64, &stop).text);
    scd_request_require(&request, buffer, "buffer");
    request.buffer = buffer;
    return send_for_bytes(client, &request, name);
}

scd_status scd_write_rows(scd_client *client, const char *name, uint64_t start, scd_operand rows,
                          const scd_tensor_options *options)
{
    scd_request request = about("PATCH", name, options);
    scd_request_query(&request, "row", wire_number_of(SC_UINT64, &start).text);
    add_contents(&request, &rows, &(wire_text){0}, NULL);
    return send_for_description(client, &request);
}

scd_status scd_resize(scd_client *client, const char *name, uint64_t rows, scd_operand fill,
                      const char *random, const scd_tensor_options *options)
{
    scd_request request = about("POST", name, options);
    scd_request_segment(&request, "resize");
    wire_text_add(scd_member(&request, "rows"), wire_number_of(SC_UINT64, &rows).text);
    scd_add_number(&request, "fill", &fill);
    if (random)
        wire_text_add(scd_member(&request, "random"), random);
    scd_members_end(&request);
    return send_for_description(client, &request);
}

static bool has_batch(const scd_tensor_options *options)
{
    return options && options->size == sizeof *options && options->batch;
}

static scd_status end_item(scd_client *client, const scd_tensor_options *options)
{
    return scd_batch_end(client, options->batch,
                         (scd_item_options){options->if_match, options->if_absent ? "*" : NULL,
                                            options->idempotency_key, NULL});
}

static void add_destination(scd_request *request, const char *to, const scd_tensor_options *options)
{
    scd_request_forbid(request, options->metadata_count > 0, "metadata", FOR_PUT);
    scd_request_forbid(request, options->keyed != NULL, "keyed", FOR_PUT);
    if (options->ttl != 0)
        scd_add_value(request, "ttl", &(sc_value)SC_FLOAT(options->ttl));
    if (scd_request_require(request, to, "to"))
        wire_text_quote(scd_member(request, "to"), to);
}

scd_status scd_rename(scd_client *client, const char *name, const char *to,
                      const scd_tensor_options *options)
{
    if (has_batch(options)) {
        add_destination(scd_batch_begin(options->batch, "rename", name), to, options);
        return end_item(client, options);
    }
    scd_request request = scd_request_to("POST", "/v1/tensors");
    add_name(&request, name);
    scd_request_segment(&request, "rename");
    scd_tensor_options known = add_options(&request, options);
    add_destination(&request, to, &known);
    scd_members_end(&request);
    return send_for_description(client, &request);
}

scd_status scd_delete(scd_client *client, const char *name, const scd_tensor_options *options)
{
    if (has_batch(options)) {
        scd_request_forbid(scd_batch_begin(options->batch, "delete", name), options->if_absent,
                           "if_absent", FOR_PUT_AND_RENAME);
        return end_item(client, options);
    }
    scd_request request = about("DELETE", name, options);
    return scd_send(client, &request);
}
