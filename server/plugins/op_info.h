/* Operator information files: an .ini section for each operator, with CANN's keys. */
#ifndef SERVER_PLUGINS_OP_INFO_H
#define SERVER_PLUGINS_OP_INFO_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

typedef struct op_info_port {
    const char *name; /* NULL if it is not given */
    uint32_t dtypes;  /* 0 if they are not given */
} op_info_port;

typedef struct op_info {
    const char *op_type;
    const char *library;
    const char *function;
    uint64_t workspace_size;
    op_info_port inputs[SC_MAX_INPUTS];
    op_info_port output;
} op_info;

/* `info` is borrowed for the call. */
typedef bool op_info_fn(void *context, const op_info *info, wire_fault *fault);

/*
 * Hands over each section in turn. `text` is UTF-8 or UTF-16, with any line ends. A failure's
 * message, also one from `visit`, starts with the line: "line 3: ...".
 */
bool op_info_parse(wire_span text, op_info_fn *visit, void *context, wire_fault *fault);

#endif
