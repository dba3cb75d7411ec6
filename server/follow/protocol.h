/*
 * What a follower and its leader say to each other. It is no part of the API that programs use.
 *
 * A follower posts its state to FOLLOW_LOG. If it asks for `records`, the reply has those from its
 * position on, as the log has them, and waits a moment for some if there are none. If it does not,
 * a follower with a name confirms that it has flushed that far. The files that records point to,
 * and the manifest, are under FOLLOW_FILES. All of these have checksums, so there is no framing.
 */
#ifndef SERVER_FOLLOW_PROTOCOL_H
#define SERVER_FOLLOW_PROTOCOL_H

#define FOLLOW_LOG "/v1/log"
#define FOLLOW_FILES "/v1/log/files/"

/* The leader's headers. */
#define FOLLOW_FORMAT "Scatterd-Format"    /* of its data folder */
#define FOLLOW_END "Scatterd-Log-End"      /* of what it may give this follower, or of a copy */
#define FOLLOW_BYTES "Scatterd-Data-Bytes" /* of its tensors */

#endif
