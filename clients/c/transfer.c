/* One request and its reply, moved between the socket and the caller's memory. */
#include "connection.h"

#include "base/layout.h"
#include "proto/tensor/params.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct transfer {
    scd_connection *connection;
    const scd_request *request;
    scd_answer *answer;
    bool started; /* some of the request may have left */

    wire_span sending;
    size_t next_part;
    uint64_t source_offset;

    char length[2], transfer_coding[2]; /* only whether these headers came */
    char dtype[32];
    char shape[sizeof(wire_shape_param) + 16];
    bool into_buffer;
    size_t received;

    char error[CURL_ERROR_SIZE];
} transfer;

/*
 * libcurl starts over by itself when a reused connection closes before the reply, although the
 * daemon may have acted. It asks here before each start, and only the first is allowed.
 */
static int start_once(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    transfer *t = context;
    if (t->started)
        return CURL_PREREQFUNC_ABORT;
    t->started = true;
    return CURL_PREREQFUNC_OK;
}

static size_t read_source(transfer *t, char *out, size_t capacity)
{
    const scd_source *source = &t->request->source;
    uint64_t left = source->size - t->source_offset;
    size_t size = left < capacity ? left : capacity;
    if (size > 0 && !source->read(source->context, t->source_offset, out, size)) {
        scd_answer_fail(t->answer, SCD_ERR_CANCELLED,
                        "cancelled, since the file could not be read");
        return CURL_READFUNC_ABORT;
    }
    t->source_offset += size;
    return size;
}

static size_t give_body(char *out, size_t one, size_t capacity, void *context)
{
    (void)one;
    transfer *t = context;
    if (t->request->source.read)
        return read_source(t, out, capacity);
    size_t filled = 0;
    while (filled < capacity && (t->sending.size || t->next_part < t->request->part_count)) {
        if (t->sending.size == 0)
            t->sending = scd_request_part(t->request, t->next_part++);
        size_t size = t->sending.size < capacity - filled ? t->sending.size : capacity - filled;
        memcpy(out + filled, t->sending.at, size);
        t->sending = (wire_span){t->sending.at + size, t->sending.size - size};
        filled += size;
    }
    return filled;
}

static scd_status check_range(const transfer *t, uint64_t bytes)
{
    uint64_t start = t->request->range_start;
    size_t size = t->request->buffer->capacity;
    if (start > bytes || size > bytes - start)
        return scd_answer_fail(t->answer, SCD_ERR_INVALID,
                               "%zu bytes from offset %" PRIu64
                               " were asked for, but the tensor has %" PRIu64,
                               size, start, bytes);
    return SCD_OK;
}

/* Decides, once the headers are in, where the body goes. */
static scd_status begin_body(transfer *t)
{
    long http = 0;
    curl_easy_getinfo(t->connection->curl, CURLINFO_RESPONSE_CODE, &http);
    t->answer->reply.http = http >= 200 ? (int)http : 0;
    if (t->request->file && http == 200 && !*t->length && !*t->transfer_coding)
        return scd_answer_fail(t->answer, SCD_ERR_REPLY,
                               "the reply has no length, so a cut could not be told from its end");
    scd_buffer *buffer = t->request->buffer;
    if (!buffer || http / 100 != 2 || !*t->dtype)
        return SCD_OK;

    wire_fault fault;
    if (!wire_layout_parse(t->dtype, t->shape, &buffer->layout, &fault))
        return scd_answer_fail(t->answer, SCD_ERR_REPLY, "cannot read the reply: %s",
                               fault.message);
    size_t bytes = (size_t)sc_layout_bytes(&buffer->layout);
    t->answer->tensor.info =
        (scd_tensor_info){t->answer->name, buffer->layout, bytes, .etag = t->answer->etag};
    t->into_buffer = true;
    buffer->bytes = t->request->ranged ? buffer->capacity : bytes;
    return t->request->ranged ? check_range(t, bytes)
                              : scd_answer_make_room(t->answer, buffer, bytes);
}

static size_t take_header(char *text, size_t one, size_t size, void *context)
{
    (void)one;
    transfer *t = context;
    wire_span line = {text, size};
    scd_answer_note_header(t->answer, line);
    scd_keep_header(line, "Content-Length", t->length, sizeof t->length);
    scd_keep_header(line, "Transfer-Encoding", t->transfer_coding, sizeof t->transfer_coding);
    scd_keep_header(line, WIRE_HEADER_DTYPE, t->dtype, sizeof t->dtype);
    scd_keep_header(line, WIRE_HEADER_SHAPE, t->shape, sizeof t->shape);
    bool is_blank = size > 0 && (text[0] == '\r' || text[0] == '\n');
    return is_blank && begin_body(t) != SCD_OK ? 0 : size;
}

static bool write_body(const transfer *t, wire_span bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(*t->request->file, bytes.at, bytes.size);
        if (written < 0 && errno != EINTR) {
            scd_answer_fail(t->answer, SCD_ERR_RESOURCE, "cannot write the file: %s",
                            strerror(errno));
            return false;
        }
        wire_span_skip(&bytes, written < 0 ? 0 : (size_t)written);
    }
    return true;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    transfer *t = context;
    if (t->request->file && t->answer->reply.http == 200 && *t->answer->instance)
        return write_body(t, (wire_span){bytes, size}) ? size : 0;
    if (!t->into_buffer) {
        wire_text_append(&t->answer->text, bytes, size);
        if (!t->answer->text.failed)
            return size;
        scd_answer_fail(t->answer, SCD_ERR_REPLY, "no memory for the reply");
        return 0;
    }
    scd_buffer *buffer = t->request->buffer;
    if (size > buffer->bytes - t->received) {
        scd_answer_fail(t->answer, SCD_ERR_REPLY, "the reply has more than the %zu bytes expected",
                        buffer->bytes);
        return 0;
    }
    memcpy((char *)buffer->data + t->received, bytes, size);
    t->received += size;
    return size;
}

static int report_progress(void *context, curl_off_t receive_total, curl_off_t received,
                           curl_off_t send_total, curl_off_t sent)
{
    transfer *t = context;
    scd_progress progress = {(uint64_t)sent, (uint64_t)send_total, (uint64_t)received,
                             (uint64_t)receive_total};
    if (t->answer->reply.status == SCD_OK &&
        !t->connection->progress(t->connection->progress_context, &progress))
        scd_answer_fail(t->answer, SCD_ERR_CANCELLED, "cancelled by the progress callback");
    return t->answer->reply.status != SCD_OK;
}

static void set_body(CURL *curl, transfer *t)
{
    const scd_request *request = t->request;
    if (strcmp(request->method, "GET") == 0 || strcmp(request->method, "DELETE") == 0) {
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
        return;
    }
    /* A body in one piece is given as such, which lets a small one share the headers' packet. */
    t->sending = (wire_span){request->json.size ? request->json.at : "", request->json.size};
    if (t->sending.size == 0 && request->part_count > 0)
        t->sending = scd_request_part(request, t->next_part++);
    bool one_piece = t->next_part == request->part_count && !request->source.read;
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, one_piece ? t->sending.at : NULL);
    curl_easy_setopt(curl, CURLOPT_POST, 1L);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     (curl_off_t)(request->json.size + request->part_bytes + request->source.size));
}

static CURLcode prepare(CURL *curl, transfer *t)
{
    set_body(curl, t);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, t->request->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, t->error);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, t);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, report_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, t);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!t->connection->progress);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, t);

    wire_text url = {0};
    wire_text_add(&url, t->connection->base.at);
    wire_text_add(&url, t->request->target.at);
    CURLcode code = url.failed ? CURLE_OUT_OF_MEMORY : curl_easy_setopt(curl, CURLOPT_URL, url.at);
    wire_text_release(&url);
    if (code == CURLE_OK)
        code = curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, t->request->method);
    if (code == CURLE_OK)
        code = curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, start_once);
    return code;
}

/* The handle outlives the transfer, and may call back while it closes its connection. */
static void detach(CURL *curl)
{
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
}

static scd_status explain(const transfer *t, CURLcode code)
{
    const char *url = t->connection->url.at;
    const char *cause = *t->error ? t->error : curl_easy_strerror(code);
    /* libcurl's own text names the made-up host and port that a Unix socket's requests carry. */
    long number = 0;
    curl_easy_getinfo(t->connection->curl, CURLINFO_OS_ERRNO, &number);
    if (t->connection->is_unix && code == CURLE_COULDNT_CONNECT)
        cause = number ? strerror((int)number) : curl_easy_strerror(code);
    if (!t->started && code == CURLE_OUT_OF_MEMORY)
        return scd_answer_fail(t->answer, SCD_ERR_RESOURCE, "out of memory");
    if (!t->started && code == CURLE_URL_MALFORMAT)
        return scd_answer_fail(t->answer, SCD_ERR_INVALID, "the path is not valid in a URL");
    if (!t->started)
        return scd_answer_fail(t->answer, SCD_ERR_UNREACHABLE, "cannot reach %s: %s", url, cause);

    const char *doubt = t->request->mutates ? "; the call may have taken effect" : "";
    if (code == CURLE_OPERATION_TIMEDOUT)
        return scd_answer_fail(t->answer, SCD_ERR_TIMEOUT, "%s did not answer in time%s", url,
                               doubt);
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
        return scd_answer_fail(t->answer, SCD_ERR_REPLY, "%s does not speak HTTP", url);
    if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_SEND_FAIL_REWIND)
        cause = "closed before the reply";
    return scd_answer_fail(t->answer, SCD_ERR_INTERRUPTED, "the connection to %s broke (%s)%s", url,
                           cause, doubt);
}

scd_status scd_transfer(scd_connection *connection, const scd_request *request, scd_answer *answer)
{
    transfer t = {.connection = connection, .request = request, .answer = answer};
    scd_connection_drop_if_closed(connection);
    CURLcode code = prepare(connection->curl, &t);
    if (code == CURLE_OK)
        code = scd_connection_perform(connection);
    detach(connection->curl);

    if (answer->reply.status != SCD_OK)
        return answer->reply.status;
    if (code != CURLE_OK)
        return explain(&t, code);
    if (t.into_buffer && t.received != request->buffer->bytes)
        return scd_answer_fail(answer, SCD_ERR_REPLY, "the reply has %zu bytes, but %zu were due",
                               t.received, request->buffer->bytes);

    curl_off_t retry_after = 0;
    curl_easy_getinfo(connection->curl, CURLINFO_RETRY_AFTER, &retry_after);
    answer->retry_after = (long)retry_after;
    answer->reply.text = answer->text.size ? answer->text.at : "";
    answer->reply.text_size = answer->text.size;
    answer->reply.tensor = t.into_buffer ? &answer->tensor.info : NULL;
    return SCD_OK;
}
