/*
 * Chooses which of a leader and its followers takes a request. A search asks them all at once, and
 * its choice stands until that daemon fails a request. A former leader fails no read, so a reader
 * also searches now and then. With one URL nobody is asked.
 */
#ifndef CLIENT_PEERS_H
#define CLIENT_PEERS_H

#include "probe.h"

enum { SCD_MOST_STORES = 8 };

typedef struct scd_peer {
    scd_connection connection;
    scd_probe probe; /* as the last search found it */
} scd_peer;

typedef struct scd_peers {
    wire_text urls; /* as given */
    scd_peer *all;
    size_t count;
    scd_peer *chosen; /* NULL if a search is due */
    double trusted_at;
    char store[SCD_HEADER_SIZE]; /* of the last leader */

    /* The lowest term that will do, for each of the last stores that were seen. */
    struct {
        char store[SCD_HEADER_SIZE];
        uint64_t term;
    } least[SCD_MOST_STORES];
    size_t stores_seen;
} scd_peers;

/* For zeroed peers, to be closed also on failure. `options` has its defaults filled in. */
bool scd_peers_open(scd_peers *peers, const scd_client_options *options, wire_fault *fault);
void scd_peers_close(scd_peers *peers);

/*
 * The leader, or a follower if none was ever found, unless the request `writes`. Otherwise NULL,
 * and `answer` is reset and says why.
 */
scd_peer *scd_peers_choose(scd_peers *peers, bool writes, scd_answer *answer);

#endif
