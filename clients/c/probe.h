/* Asks a daemon for its role and term, without waiting for the answer. */
#ifndef CLIENT_PROBE_H
#define CLIENT_PROBE_H

#include "connection.h"

enum { SCD_PROBE_SECONDS = 5 };

typedef struct scd_probe {
    scd_connection connection; /* for its owner to close */
    scd_answer answer;         /* the headers; unless it is ready, a message to follow its URL */
    uint64_t term, position;
    bool is_follower;
    bool is_ready;
} scd_probe;

/* As scd_connection_open. The probe must then stay where it is. */
bool scd_probe_open(scd_probe *probe, wire_span url, const scd_client_options *options,
                    wire_fault *fault);

/* Adds its handle to `multi`, from which the caller removes it. */
void scd_probe_start(scd_probe *probe, CURLM *multi);

/* One that has got its answer, or has failed; else NULL. */
const scd_probe *scd_probe_next_ended(CURLM *multi);

#endif
