#include "server/persist/record.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/store/varint.h"

#include <xxhash.h>

enum { WORD = sizeof(uint64_t) };

/* Fields */

static void hash_chunk(st_codec *codec)
{
    codec->checksum = XXH3_64bits_withSeed(codec->chunk, codec->used, codec->checksum);
}

static void output_chunk(st_codec *codec)
{
    codec->failed = codec->failed || !codec->output(codec->context, codec->chunk, codec->used,
                                                    codec->size - codec->used);
    codec->used = 0;
}

void st_codec_put(st_codec *codec, const void *bytes, size_t size)
{
    if (!codec->chunk) {
        codec->size += size;
        return;
    }
    for (size_t done = 0; done < size;) {
        if (codec->used == ST_RECORD_CHUNK) {
            hash_chunk(codec);
            output_chunk(codec);
        }
        size_t piece = sc_min((int64_t)(size - done), ST_RECORD_CHUNK - (int64_t)codec->used);
        memcpy(codec->chunk + codec->used, (const char *)bytes + done, piece);
        codec->used += piece;
        codec->size += piece;
        done += piece;
    }
}

/* Empty on failure. */
static wire_span take(st_codec *codec, uint64_t size)
{
    if (!st_codec_require(codec, size <= codec->input.size))
        return (wire_span){"", 0};
    wire_span taken = {codec->input.at, size};
    wire_span_skip(&codec->input, size);
    return taken;
}

void st_code_raw(st_codec *codec, void *value, size_t size)
{
    if (codec->reads) {
        wire_span taken = take(codec, size);
        memcpy(value, taken.at, taken.size);
    } else {
        st_codec_put(codec, value, size);
    }
}

void st_code_word(st_codec *codec, uint64_t *value)
{
    st_code_raw(codec, value, WORD);
}

void st_code_number(st_codec *codec, uint64_t *value)
{
    char bytes[ST_VARINT_MAX];
    if (codec->reads)
        st_codec_require(codec, st_varint_read(&codec->input, value));
    else
        st_codec_put(codec, bytes, (size_t)(st_varint_write(bytes, *value) - bytes));
}

void st_code_flag(st_codec *codec, bool *value)
{
    uint64_t number = *value;
    st_code_number(codec, &number);
    *value = number != 0;
}

void st_code_bytes(st_codec *codec, wire_span *bytes)
{
    uint64_t size = bytes->size;
    st_code_number(codec, &size);
    if (codec->reads)
        *bytes = take(codec, size);
    else
        st_codec_put(codec, bytes->at, size);
}

void st_code_text(st_codec *codec, const char **text)
{
    if (codec->reads)
        *text = take(codec, strnlen(codec->input.at, codec->input.size) + 1).at;
    else
        st_codec_put(codec, *text, strlen(*text) + 1);
}

void st_code_layout(st_codec *codec, sc_layout *layout)
{
    uint64_t dtype = layout->dtype, rank = (uint64_t)layout->rank;
    int64_t shape[SC_MAX_RANK];
    st_code_number(codec, &dtype);
    st_code_number(codec, &rank);
    if (!st_codec_require(codec, dtype < SC_DTYPE_COUNT && rank <= SC_MAX_RANK))
        return;
    for (uint64_t axis = 0; axis < rank; axis++) {
        uint64_t size = (uint64_t)layout->shape[axis];
        st_code_number(codec, &size);
        shape[axis] = size <= INT64_MAX ? (int64_t)size : -1;
    }
    if (codec->reads && !codec->failed)
        st_codec_require(codec,
                         sc_layout_init(layout, (sc_dtype)dtype, (int)rank, shape, NULL) == SC_OK);
}

/* Records */

uint64_t st_record_size(st_record record)
{
    st_codec counter = {0};
    record.write_items(&counter, record.items);
    return counter.size + ST_RECORD_FRAME;
}

bool st_record_write(st_record record, uint64_t seed, st_output_fn *output, void *context)
{
    char chunk[ST_RECORD_CHUNK + WORD];
    st_codec codec = {.chunk = chunk, .checksum = seed, .output = output, .context = context};
    uint64_t size = st_record_size(record);
    st_code_word(&codec, &size);
    record.write_items(&codec, record.items);
    hash_chunk(&codec);
    memcpy(chunk + codec.used, &codec.checksum, WORD);
    codec.used += WORD;
    codec.size += WORD;
    output_chunk(&codec);
    return !codec.failed;
}

bool st_record_take(wire_span *bytes, uint64_t seed, wire_span *items)
{
    st_codec codec = {.reads = true, .input = *bytes};
    uint64_t size = 0, stated = 0;
    st_code_word(&codec, &size);
    st_codec_require(&codec, size >= ST_RECORD_FRAME);
    *items = take(&codec, size - ST_RECORD_FRAME);
    st_code_word(&codec, &stated);
    if (codec.failed)
        return false;
    uint64_t checksum = seed;
    for (int64_t done = 0, covered = (int64_t)size - WORD; done < covered; done += ST_RECORD_CHUNK)
        checksum = XXH3_64bits_withSeed(bytes->at + done, sc_min(ST_RECORD_CHUNK, covered - done),
                                        checksum);
    if (checksum == stated)
        *bytes = codec.input;
    return checksum == stated;
}
