/*
 * Streams. A copy must synchronize its stream first, and the daemon reports a failed call only
 * once. So the failure is saved here until the program synchronizes, and later work is skipped
 * until then.
 */
#ifndef ACL_STREAMS_H
#define ACL_STREAMS_H

#include "registry.h"

#include <pthread.h>

typedef struct acl_stream {
    acl_object object;
    scd_stream *remote;

    pthread_mutex_t lock; /* guards the rest, and orders the stream's work among threads */
    bool busy;            /* calls were queued since it was last waited for */
    aclnnStatus failure;
    acl_message message;
} acl_stream;

/* Finds a stream, or for NULL makes the default one, and locks it until acl_stream_leave. */
aclnnStatus acl_stream_enter(aclrtStream handle, acl_stream **stream);
void acl_stream_leave(acl_stream *stream);

/* For a stream that was entered. Leaves the outcome in stream->failure. */
void acl_stream_drain(acl_stream *stream);

/* These also save a failure for the program's next synchronize. */
void acl_drain_default_stream(void);
aclError acl_drain_all_streams(void);

#endif
