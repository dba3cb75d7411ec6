/* The daemon's settings: one table gives the flags, their variables, --help and the limits. */
#ifndef SERVER_COMMON_OPTIONS_H
#define SERVER_COMMON_OPTIONS_H

#include "proto/text/fault.h"

#include <stdio.h>

/* Strings are borrowed from the arguments or the environment, and NULL when not given. */
typedef struct server_options {
    const char *listen;
    uint64_t workers;
    uint64_t io_threads;
    const char *plugin_dir;
    const char *data_dir;
    const char *durability;
    uint64_t snapshot_interval_ms;
    uint64_t grace_ms;
    const char *log_level;
    const char *log_format;
    bool log_requests;

    const char *follow;
    const char *follow_as;
    const char *follow_token_file;
    const char *follow_ca_file;
    const char *standby;

    const char *token; /* from SCATTERD_TOKEN; it has no flag, since arguments are public */
    const char *token_file;
    const char *access_file;
    bool allow_anonymous;
    const char *allow_hosts;
    const char *tls_cert;
    const char *tls_key;

    uint64_t max_memory;
    uint64_t max_body;
    uint64_t max_envelope;
    uint64_t max_nesting;
    uint64_t max_tensors;
    uint64_t max_executors;
    uint64_t max_streams;
    uint64_t max_queued;
    uint64_t max_work;
    uint64_t max_connections;
    uint64_t idle_timeout_ms;
    uint64_t trickle_timeout_ms;
    uint64_t min_rate;
    uint64_t expiry_ms;
    uint64_t idempotency_ttl_ms;
    uint64_t idempotency_memory;

    bool help;
    bool version;
} server_options;

/*
 * Fills `options` from the defaults, then `environment`, then `arguments`. Both lists end with
 * NULL, and `arguments` leaves out the program's name.
 */
bool options_parse(server_options *options, const char *const *arguments,
                   const char *const *environment, wire_fault *fault);

void options_print_help(FILE *out);

typedef struct option_limit {
    char name[32];  /* the flag, with underscores */
    uint64_t value; /* bytes, a count or milliseconds */
    bool milliseconds;
} option_limit;

/* For listing: false past the last. */
bool options_limit_at(const server_options *options, size_t position, option_limit *limit);

#endif
