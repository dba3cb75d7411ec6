/* Sends the tensor that an operation left in request->result, straight from where it lies. */
#ifndef SERVER_API_DOWNLOAD_H
#define SERVER_API_DOWNLOAD_H

#include "proto/tensor/encoder.h"
#include "server/http/request.h"

/* request->result.tensor in `format`, to which the caller may add `before` and `after`. */
wire_encoding download_encoding(const http_request *request, wire_format format);

/*
 * Answers 200. The bytes of `encoding` are those of request->result.reader, whatever it says. For
 * lack of memory it falls back on request_answer_summary.
 */
bool download_answer(http_request *request, const wire_encoding *encoding);

/* Answers 304, which has no body but announces the length of the one that it stands for. */
bool download_answer_unmodified(http_request *request, const wire_encoding *encoding);

/* Answers 206 with some of the raw bytes. */
bool download_answer_part(http_request *request, uint64_t offset, uint64_t size);

/*
 * If the reply's source will give few bytes, `bound` at most, pulls them all now and closes the
 * readers. False if a writer had cut one off.
 */
bool download_buffer_if_small(http_request *request, uint64_t bound);

#endif
