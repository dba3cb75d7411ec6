/* The description of the HTTP API: openapi.json, which the build embeds. */
#ifndef PROTO_OPENAPI_H
#define PROTO_OPENAPI_H

#include "proto/text/text.h"

extern const wire_span wire_openapi;

#endif
