/* One run of a command: its options, its connection, and how it reports. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/tensors/formats.h"
#include "options.h"

#include <scatterd/client.h>

typedef struct progress_bar {
    uint64_t moved;
    double started;
    double drawn; /* when it was last drawn; 0 if it is not on the screen */
} progress_bar;

typedef struct session {
    command_line line;
    char **arguments; /* the words after the command */
    size_t argument_count;
    scd_client *client;
    progress_bar bar;
    char etags[2][160]; /* those of the conditions, where quotes had to be added */
} session;

static inline const char *session_option(const session *s, option_id id)
{
    return s->line.values[id];
}

/* Makes the client, which does not connect until it is used. */
void session_open(session *s);

/* Follows every call of the client, if need be inside the next three: it takes the bar down. */
const scd_reply *session_reply(session *s);

/* Says on standard error why the last call failed, with a hint where there is one to give. */
exit_status session_explain(session *s);

/* If `status` is a failure, explains it, and for --json prints it too. */
exit_status session_check(session *s, scd_status status);

/* The same, but a failure quits. */
const scd_reply *session_require(session *s, scd_status status);

/* Explains a local fault. */
exit_status session_fail(const session *s, const wire_fault *fault);

/* The rest quit if they fail. */

/* The last reply's JSON object, with its ETag added. The caller owns it. */
json_t *session_reply_json(session *s);

/* --dtype and --shape. */
file_hints session_hints(const session *s);

host_tensor session_load(const session *s, const char *path, file_kind kind, file_hints hints);

/* Prints or saves a tensor, as the options say. `key` is NULL, or what --json wraps it under. */
void session_deliver(const session *s, const char *path, const char *key,
                     const host_tensor *tensor);

/* Checks what session_deliver will need, before any work is done. */
void session_check_delivery(const session *s, const char *path);

/* Prints the last reply: as it came for --json, and otherwise as "stored x: float32 [2, 3]". */
void session_confirm(session *s, const char *verb);

/* --ttl and the conditions. */
scd_tensor_options session_tensor_options(const session *s);

/* scd_put with those. `metadata` is NULL, or an object of strings. */
scd_status session_put(session *s, const char *name, scd_operand tensor, json_t *metadata);

/* On one line. */
void print_json(const json_t *value);

/* Whether the operator that `prototype` describes updates the input `name`, or with NULL any. */
bool prototype_writes(const json_t *prototype, const char *name);

/* An object that describes a stored tensor, for --json. */
json_t *json_of(const scd_tensor_info *tensor);

scd_operand operand_of(const host_tensor *tensor);

/* On a clock that only goes forward. */
double seconds_now(void);

typedef struct phrase {
    char text[200];
} phrase;

/* "float32 [2, 3]" and "1.5 MiB". */
phrase layout_phrase(const sc_layout *layout);
phrase size_phrase(uint64_t bytes);

#endif
