/*
 * Records, of which the manifest and the log are made. A record is its size, some items (item.h)
 * and a checksum, and counts whole or not at all. The checksum is seeded with the record's
 * position, so a record is valid in one place only. docs/data-folder.md gives the bytes.
 *
 * A codec either writes fields or reads them, so that one function can define both directions of
 * an item. Reading takes bytes that may be anything. Once a codec has failed it does nothing more.
 */
#ifndef SERVER_PERSIST_RECORD_H
#define SERVER_PERSIST_RECORD_H

#include "proto/text/text.h"

enum {
    ST_RECORD_FRAME = 16,        /* the size and the checksum */
    ST_RECORD_CHUNK = 128 << 10, /* the checksum takes this much at a time */
};

/* `offset` counts from the start of the record. */
typedef bool st_output_fn(void *context, const void *bytes, size_t size, uint64_t offset);

/* All zero only counts the bytes that it would write. */
typedef struct st_codec {
    bool reads;
    bool failed;
    wire_span input; /* what is left to read; what has been read points into it */

    char *chunk; /* where it writes: less than ST_RECORD_CHUNK, but within st_record_write */
    uint64_t size;

    /* Private. */
    size_t used; /* of the chunk */
    uint64_t checksum;
    st_output_fn *output;
    void *context;
} st_codec;

/* Fails the codec unless what it has read is `valid`. Returns whether it is still good. */
static inline bool st_codec_require(st_codec *codec, bool valid)
{
    codec->failed |= !valid;
    return !codec->failed;
}

/* Only for writing. */
void st_codec_put(st_codec *codec, const void *bytes, size_t size);

void st_code_raw(st_codec *codec, void *value, size_t size);
void st_code_word(st_codec *codec, uint64_t *value);
void st_code_number(st_codec *codec, uint64_t *value);
void st_code_flag(st_codec *codec, bool *value);
void st_code_bytes(st_codec *codec, wire_span *bytes);
void st_code_text(st_codec *codec, const char **text);
void st_code_layout(st_codec *codec, sc_layout *layout);

/* Writes a record's items. It may be called more than once, and must write the same each time. */
typedef void st_items_fn(st_codec *codec, const void *items);

typedef struct st_record {
    st_items_fn *write_items;
    const void *items;
} st_record;

/* With its frame. */
uint64_t st_record_size(st_record record);

/* False if `output` failed. */
bool st_record_write(st_record record, uint64_t seed, st_output_fn *output, void *context);

/* Takes a record off the front of `bytes`. False, with nothing taken, if there is no valid one. */
bool st_record_take(wire_span *bytes, uint64_t seed, wire_span *items);

#endif
