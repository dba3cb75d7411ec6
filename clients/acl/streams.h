/*
 * Streams. A copy has to wait for its stream, and may learn of a failure on the way. That is kept
 * here for the program's own synchronize, and until then all else on the stream is skipped.
 */
#ifndef ACL_STREAMS_H
#define ACL_STREAMS_H

#include "registry.h"

#include <pthread.h>

typedef struct acl_stream {
    acl_object object;
    scd_stream *remote;

    pthread_mutex_t turn; /* guards the rest, and orders the stream's work among threads */
    bool busy;            /* calls were queued since it was last waited for */
    aclnnStatus failure;
    acl_message message;
} acl_stream;

/* Finds a stream, or for NULL makes the default one, and takes its turn until acl_stream_leave. */
aclnnStatus acl_stream_enter(aclrtStream handle, acl_stream **stream);
void acl_stream_leave(acl_stream *stream);

/* For a stream that was entered. Leaves the outcome in stream->failure. */
void acl_stream_drain(acl_stream *stream);

/* These too leave failures for a synchronize. */
void acl_drain_default_stream(void);
aclError acl_drain_all_streams(void);

#endif
