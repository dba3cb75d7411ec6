/* The client itself, and the one way in which its calls reach the daemon. */
#ifndef CLIENT_SEND_H
#define CLIENT_SEND_H

#include "peers.h"

/* The furthest position in some replies. Those of different stores cannot be compared. */
typedef struct scd_mark {
    char store[SCD_HEADER_SIZE];
    uint64_t position;
} scd_mark;

struct scd_client {
    scd_peers peers;
    wire_fault defect;       /* why it could not be created */
    wire_text authorization; /* empty without a token */
    unsigned retries;
    double key_ttl; /* seconds for which the daemon remembers a key; 0 until it was asked */
    bool pinned;
    char instance[SCD_HEADER_SIZE]; /* the one pinned, or else last seen */
    scd_mark seen;
    uint64_t min_position;

    /* Used alternately, so that a call's arguments may point into the previous reply. */
    scd_answer answers[2];
    scd_answer *answer;
};

/* Sends the request, or reports its fault, and releases it. The outcome is in client->answer. */
scd_status scd_send(scd_client *client, scd_request *request);

/* Begins a call. The reply of the one before stays valid meanwhile. */
static inline void scd_next_answer(scd_client *client)
{
    client->answer = &client->answers[client->answer == client->answers];
}

/* Makes a fault, or the lack of one, the client's last reply. */
scd_status scd_report(scd_client *client, const wire_fault *fault);

#endif
