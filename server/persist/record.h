/*
 * Records, of which the log's segments and a checkpoint's state file are made. docs/data-folder.md
 * gives the bytes. A record is its size, some items and a checksum, and counts whole or not at all.
 *
 * The checksum is seeded with the record's position, so a record is valid in one place only.
 */
#ifndef SERVER_PERSIST_RECORD_H
#define SERVER_PERSIST_RECORD_H

#include "proto/tensor/random.h"
#include "server/store/ranges.h"
#include "server/store/receipt.h"

enum {
    ST_RECORD_FRAME = 16,        /* the size and the checksum */
    ST_RECORD_CHUNK = 128 << 10, /* the checksum takes this much at a time */
    ST_STORE_ID_DIGITS = 16,
};

/* Which history of answered writes the tensors belong to. */
typedef struct st_identity {
    char id[ST_STORE_ID_DIGITS + 1];
    bool lossy; /* a crash may lose answered writes, and so must change the id */
} st_identity;

/* Where the log takes over from a snapshot. */
typedef struct st_checkpoint {
    uint64_t segment; /* its first record is at `start` */
    uint64_t start;
    uint64_t flushed; /* the log reaches at least this position */
    uint64_t last_version;
    wire_span versions; /* eight bytes for each tensor, in the manifest's order */
} st_checkpoint;

/* The values are part of the format. */
typedef enum st_item_kind {
    ST_ITEM_PUT = 1,
    ST_ITEM_REMOVE = 2,
    ST_ITEM_WRITE = 3,
    ST_ITEM_RECEIPT = 4,
    ST_ITEM_IDENTITY = 5,
    ST_ITEM_CHECKPOINT = 6,
    ST_ITEM_MAKE = 7, /* a PUT that holds fewer of its bytes: see st_origin */
} st_item_kind;

/* Where a MAKE gets its bytes: the first ones from another tensor, then `random` or its data. */
typedef struct st_origin {
    const char *name; /* NULL, or the tensor that it uses up */
    uint64_t kept;    /* of that one's bytes */
    bool is_random;
    wire_random random;
    uint64_t checksum; /* of what `random` drew, so that a build that draws otherwise is caught */
} st_origin;

/* A PUT, a MAKE, a REMOVE or a WRITE. What is said of a PUT goes for a MAKE too. */
typedef struct st_tensor_item {
    const char *name;
    uint64_t version;
    sc_layout layout;     /* of a PUT */
    const char *metadata; /* of a PUT; may be NULL */
    st_origin origin;     /* all zero but in a MAKE */
    wire_span table;      /* of a WRITE: see ranges.h */
    wire_span data;       /* a PUT's bytes or its one repeated element; a WRITE's new bytes */
    const char *source;   /* to encode a WRITE: the tensor's bytes, in place of `data.at` */
} st_tensor_item;

/* It owns nothing. A decoded one points into its record. */
typedef struct st_item {
    st_item_kind kind;
    union {
        st_tensor_item tensor;
        st_receipt receipt;
        st_identity identity;
        st_checkpoint checkpoint;
    };
} st_item;

/* Encoding */

typedef bool st_output_fn(void *context, const void *bytes, size_t size, uint64_t offset);

/* With a `chunk` but no `output` it encodes into memory. With neither, it only counts. */
typedef struct st_encoder {
    char *chunk; /* with `output`, ST_RECORD_CHUNK + ST_RECORD_FRAME bytes */
    st_output_fn *output;
    void *context;
    uint64_t checksum; /* set it to the seed */

    uint64_t size; /* so far */
    size_t used;   /* of the chunk */
    bool failed;
} st_encoder;

/* `size` is that of the whole record: its items and ST_RECORD_FRAME. */
void st_record_begin(st_encoder *encoder, uint64_t size);
void st_item_encode(st_encoder *encoder, const st_item *item);

/* Adds items that are already encoded. */
void st_encoder_add(st_encoder *encoder, const void *bytes, size_t size);

/* False if `output` failed at any point. */
bool st_record_end(st_encoder *encoder);

/* Decoding, of bytes that may be anything. */

/* Takes a record off the front of `bytes`. False, with nothing taken, if there is no valid one. */
bool st_record_take(wire_span *bytes, uint64_t seed, wire_span *items);

/* Likewise for an item. A PUT's data fits its layout, and a WRITE's data fits its table. */
bool st_item_take(wire_span *items, st_item *item);

#endif
