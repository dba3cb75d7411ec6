/*
 * The items of which a record is made. The manifest and the log have the same ones.
 *
 * An item about a tensor holds a result and not the request that led to it, and knows the tensor by
 * its id. So replaying it needs no operator, no plug-in and no tensor with a ttl.
 */
#ifndef SERVER_PERSIST_ITEM_H
#define SERVER_PERSIST_ITEM_H

#include "proto/tensor/random.h"
#include "server/persist/folder.h"
#include "server/persist/record.h"
#include "server/store/keys.h"
#include "server/store/receipt.h"

/* The values are part of the format. Those below 16 were format 2's. */
typedef enum st_item_kind {
    ST_ITEM_EPOCH = 16, /* begins a transaction's record in the log */
    ST_ITEM_PUT,
    ST_ITEM_PUT_FILE, /* the tensor is in a file of its own */
    ST_ITEM_REMOVE,
    ST_ITEM_RENAME,
    ST_ITEM_RESIZE,
    ST_ITEM_WRITE,
    ST_ITEM_WRITE_FILE, /* a WRITE is in a file of its own, as one record */
    ST_ITEM_KEY,
    ST_ITEM_IDENTITY,
    ST_ITEM_CHECKPOINT, /* ends the manifest */
    ST_ITEM_BATCH_KEY,  /* a KEY with the outputs of its batch */
    ST_ITEM_ANCESTOR,
    ST_ITEM_ROLE,
} st_item_kind;

/* The bytes of a new tensor, or those that a resize adds. */
typedef struct st_content {
    wire_span data; /* all of them, or one element to repeat; empty if they are random */
    bool is_random;
    wire_random random;
    uint64_t checksum; /* of what `random` drew, so that a build that draws otherwise is caught */
} st_content;

/* lineage.h explains these three. */
typedef struct st_identity {
    uint64_t store;   /* stays the same for as long as no answered write can have been lost */
    uint64_t history; /* of the versions from here on */
    bool lossy;       /* a crash may lose answered writes, and so must change `store` */
} st_identity;

typedef struct st_ancestor {
    uint64_t history;
    uint64_t end; /* the position at which the next one forks from it */
} st_ancestor;

enum { ST_FOLLOWER_NAME_MAX = 64 };

typedef struct st_role {
    uint64_t term;
    uint64_t promoted;                      /* the follower that was promoted last, or 0 */
    char standby[ST_FOLLOWER_NAME_MAX + 1]; /* its name, or "" */
    uint64_t standby_id;                    /* 0 until a follower has taken that name */
    bool is_leaving; /* it is the standby no more, but may not know that yet */
} st_role;

/* Where the log takes over from the manifest. */
typedef struct st_checkpoint {
    uint64_t segment; /* its first record is at `start` */
    uint64_t start;
    uint64_t flushed;     /* the log reaches at least this position */
    uint64_t epoch;       /* the manifest has the transactions of all earlier ones, and no others */
    uint64_t last_number; /* of an id or a version */
} st_checkpoint;

/* It owns nothing. item.c lists the fields that each kind has; the others are zero. */
typedef struct st_item {
    st_item_kind kind;
    uint64_t id;
    st_version version;
    const char *name;     /* the table's, for a part too */
    sc_layout layout;     /* the tensor's, afterwards */
    const char *metadata; /* may be NULL */
    st_content content;
    uint64_t serial, checksum; /* of a file: see st_file */

    wire_span ranges;   /* of a WRITE: see ranges.h. Their new bytes are `content.data` */
    const char *source; /* to write a WRITE: the tensor's bytes, in place of `content.data.at` */

    uint64_t epoch;
    st_logged_key key;
    st_identity identity;
    st_checkpoint checkpoint;

    wire_part part; /* of the tensor that has the id, if the item is about one */
    st_ancestor ancestor;
    st_role role;
} st_item;

static inline st_item st_item_of_key(st_logged_key key)
{
    return (st_item){key.outputs.size > 0 ? ST_ITEM_BATCH_KEY : ST_ITEM_KEY, .key = key};
}

/* For items that are malformed, or do not fit together. Always returns false. */
bool st_fail_record(wire_fault *fault);

/* The file that an item points to. False if it has none. */
bool st_item_file(const st_item *item, st_file_path *path);

/* Takes items off the front, up to one that has a file. False if there is no such item. */
bool st_items_next_file(wire_span *items, st_file_path *path);

/* An st_items_fn for one st_item. */
void st_item_write(st_codec *codec, const void *item);

/* Takes an item off the front of `items`. False if it is malformed. */
bool st_item_take(wire_span *items, st_item *item);

/* Fields that format 2 had too. A name is valid, and metadata is NULL or a JSON object. */
void st_code_name(st_codec *codec, const char **name);
void st_code_metadata(st_codec *codec, const char **metadata);
void st_code_random(st_codec *codec, sc_dtype dtype, st_content *content);
void st_code_write(st_codec *codec, st_item *write);

/* Metadata goes into replies unchanged, so it must be the JSON text of an object. */
bool st_is_metadata(const char *text);

typedef struct st_packed_receipt {
    char bytes[ST_KEY_ROOM / 3];
} st_packed_receipt;

/* The bytes that keys.h and the log keep of a receipt, which are put in `room`. */
wire_span st_receipt_pack(const st_receipt *receipt, st_packed_receipt *room);
bool st_receipt_unpack(wire_span bytes, st_receipt *receipt);

/* Likewise for each output of a batch, one after another. A deletion has the name "". */
void st_output_pack(wire_text *outputs, const char *name, const sc_layout *layout);
bool st_output_take(wire_span *outputs, const char **name, sc_layout *layout);

#endif
