/* What came back from one call: the public scd_reply, and the memory that it points to. */
#ifndef CLIENT_ANSWER_H
#define CLIENT_ANSWER_H

#include "proto/json/document.h"
#include "proto/tensor/name.h"

#include <scatterd/client.h>

enum { SCD_HEADER_SIZE = 128 }; /* room for a header's value */

/* A tensor's description. Its strings belong to the document that it was read from. */
typedef struct scd_description {
    scd_tensor_info info;
    scd_pair *pairs;
} scd_description;

typedef struct scd_answer {
    scd_reply reply;
    char message[1024];
    char field[64];
    char etag[SCD_HEADER_SIZE];
    char instance[SCD_HEADER_SIZE];
    char store[SCD_HEADER_SIZE]; /* "" from a daemon that is loading */
    char role[16], term[24], position[24];
    char name[WIRE_FULL_NAME_MAX + 1];
    char json_length[24]; /* "" unless raw bytes follow the JSON */
    long retry_after;     /* seconds */
    wire_text text;
    wire_document *document; /* of `text`, once parsed */
    scd_description tensor;
    scd_tensor_info *outputs; /* of a batch, and behind them scd_reply.outputs and the strings */
} scd_answer;

/* For one that is in use or all zero. Frees what it holds, and leaves an empty success. */
void scd_answer_reset(scd_answer *answer);

__attribute__((format(printf, 3, 4))) scd_status
scd_answer_fail(scd_answer *answer, scd_status status, const char *format, ...);

/* Copies the value from a header's line, if it is that of `name`. */
void scd_keep_header(wire_span line, const char *name, char *value, size_t capacity);

/* The same, for each header that an answer has a member for. */
void scd_answer_note_header(scd_answer *answer, wire_span line);

/* These four fail with SCD_ERR_REPLY. */

scd_status scd_answer_malformed(scd_answer *answer, const char *what);

/* Allocates the buffer's memory, or checks that what it has will do. */
scd_status scd_answer_make_room(scd_answer *answer, scd_buffer *buffer, size_t bytes);

/* The root of the JSON body, or NULL. */
json_t *scd_answer_parse(scd_answer *answer, wire_document_kind kind);

/* Fills scd_reply.tensor from the body's `member`, or with NULL from the body itself. */
scd_status scd_answer_describe(scd_answer *answer, const char *member);

/* Reads {"dtype", "shape"}. */
bool scd_read_layout(const wire_document *document, const json_t *object, sc_layout *layout);

/* Also the rest of a description. The caller frees description->pairs, also on failure. */
bool scd_read_description(const wire_document *document, const json_t *object,
                          scd_description *description);

#endif
