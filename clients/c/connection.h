/* One reusable connection through libcurl, on which a request is sent at most once. */
#ifndef CLIENT_CONNECTION_H
#define CLIENT_CONNECTION_H

#include "answer.h"
#include "request.h"

#include <signal.h>

typedef struct scd_connection {
    CURL *curl;
    wire_text url;  /* as the user knows it */
    wire_text base; /* what libcurl is given in front of a path */
    bool tls;
    bool is_unix;
    scd_progress_fn *progress;
    void *progress_context;
} scd_connection;

/* Whether it starts as a daemon's URL does. */
bool scd_has_scheme(const char *text);

/* For a zeroed connection, to be closed also on failure. `options` has its defaults filled in. */
bool scd_connection_open(scd_connection *connection, wire_span url,
                         const scd_client_options *options, wire_fault *fault);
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

/*
 * Some TLS libraries write without MSG_NOSIGNAL. The handlers are the program's own, so between
 * these two the signal is blocked for this thread, and then consumed if it was raised.
 */
sigset_t scd_hold_sigpipe(void);
void scd_release_sigpipe(const sigset_t *before);

/* On a clock that goes on while the machine sleeps. */
double scd_seconds(void);

#endif
