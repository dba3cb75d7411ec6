/* The text of a bearer token, whether the daemon asks for it or sends it to its leader. */
#ifndef SERVER_COMMON_SECRET_H
#define SERVER_COMMON_SECRET_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

/* Without the white space around it. */
wire_span secret_trim(const char *text);

/* Its fault does not quote the token. */
bool secret_check(wire_span secret, wire_fault *fault);

#endif
