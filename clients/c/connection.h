/* One reusable connection through libcurl, on which a request is sent at most once. */
#ifndef CLIENT_CONNECTION_H
#define CLIENT_CONNECTION_H

#include "answer.h"
#include "request.h"

typedef struct scd_connection {
    CURL *curl;
    wire_text url;  /* as the user knows it */
    wire_text base; /* what libcurl is given in front of a path */
    bool tls;
    bool is_unix;
    scd_progress_fn *progress;
    void *progress_context;
} scd_connection;

/* For a zeroed connection, to be closed also on failure. `options` has its defaults filled in. */
bool scd_connection_open(scd_connection *connection, const scd_client_options *options,
                         wire_fault *fault);
void scd_connection_close(scd_connection *connection);

/*
 * One attempt, into an answer that has been reset. SCD_OK means that a whole reply came, whatever
 * its HTTP status.
 */
scd_status scd_transfer(scd_connection *connection, const scd_request *request, scd_answer *answer);

/* To be called before a transfer is set up: it may replace connection->curl. */
void scd_connection_drop_if_closed(scd_connection *connection);

/* curl_easy_perform, without SIGPIPE. */
CURLcode scd_connection_perform(scd_connection *connection);

#endif
