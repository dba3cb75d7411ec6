#include "server/persist/record.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/params.h"
#include "server/persist/manifest.h"
#include "server/persist/safetensors.h"
#include "server/store/varint.h"

#include <string.h>
#include <xxhash.h>

enum { WORD = sizeof(uint64_t), RECEIPT_CREATED = 1, RECEIPT_QUEUED = 2 };

/* What gives a MAKE the bytes that it does not keep. */
enum { FROM_DATA, FROM_UNIFORM, FROM_NORMAL };

/* Encoding */

static void output_chunk(st_encoder *encoder)
{
    encoder->failed =
        encoder->failed || !encoder->output(encoder->context, encoder->chunk, encoder->used,
                                            encoder->size - encoder->used);
    encoder->used = 0;
}

static void hash_chunk(st_encoder *encoder)
{
    encoder->checksum = XXH3_64bits_withSeed(encoder->chunk, encoder->used, encoder->checksum);
}

void st_encoder_add(st_encoder *encoder, const void *bytes, size_t size)
{
    if (!encoder->chunk) {
        encoder->size += size;
        return;
    }
    for (size_t done = 0; done < size;) {
        if (encoder->used == ST_RECORD_CHUNK) {
            hash_chunk(encoder);
            output_chunk(encoder);
        }
        size_t piece = sc_min((int64_t)(size - done), ST_RECORD_CHUNK - (int64_t)encoder->used);
        memcpy(encoder->chunk + encoder->used, (const char *)bytes + done, piece);
        encoder->used += piece;
        encoder->size += piece;
        done += piece;
    }
}

static void add_word(st_encoder *encoder, uint64_t value)
{
    st_encoder_add(encoder, &value, WORD);
}

static void add_number(st_encoder *encoder, uint64_t value)
{
    char bytes[ST_VARINT_MAX];
    st_encoder_add(encoder, bytes, (size_t)(st_varint_write(bytes, value) - bytes));
}

static void add_text(st_encoder *encoder, const char *text)
{
    st_encoder_add(encoder, text, strlen(text) + 1);
}

static void add_span(st_encoder *encoder, wire_span span)
{
    add_number(encoder, span.size);
    st_encoder_add(encoder, span.at, span.size);
}

static void add_layout(st_encoder *encoder, const sc_layout *layout)
{
    add_number(encoder, layout->dtype);
    add_number(encoder, (uint64_t)layout->rank);
    for (int axis = 0; axis < layout->rank; axis++)
        add_number(encoder, (uint64_t)layout->shape[axis]);
}

static void add_write(st_encoder *encoder, const st_tensor_item *write)
{
    add_span(encoder, write->table);
    if (!write->source || !encoder->chunk) {
        add_span(encoder, write->data);
        return;
    }
    add_number(encoder, write->data.size);
    st_range range;
    for (wire_span table = write->table; st_ranges_next(&table, &range);)
        st_encoder_add(encoder, write->source + range.offset, range.size);
}

static void add_origin(st_encoder *encoder, const st_origin *origin)
{
    const wire_random *random = &origin->random;
    add_text(encoder, origin->name ? origin->name : "");
    add_number(encoder, origin->kept);
    add_number(encoder, origin->is_random ? FROM_UNIFORM + random->is_normal : FROM_DATA);
    if (!origin->is_random)
        return;
    st_encoder_add(encoder, random->parameters, sizeof random->parameters);
    add_word(encoder, random->seed);
    add_word(encoder, random->first_row);
    add_word(encoder, random->row_step);
    add_word(encoder, origin->checksum);
}

static void add_tensor(st_encoder *encoder, st_item_kind kind, const st_tensor_item *tensor)
{
    add_text(encoder, tensor->name);
    add_word(encoder, tensor->version);
    if (kind == ST_ITEM_WRITE) {
        add_write(encoder, tensor);
    } else if (kind != ST_ITEM_REMOVE) {
        add_layout(encoder, &tensor->layout);
        add_text(encoder, tensor->metadata ? tensor->metadata : "");
        if (kind == ST_ITEM_MAKE)
            add_origin(encoder, &tensor->origin);
        add_span(encoder, tensor->data);
    }
}

static void add_receipt(st_encoder *encoder, const st_receipt *receipt)
{
    add_text(encoder, receipt->name);
    add_word(encoder, receipt->version);
    st_encoder_add(encoder, &receipt->key, sizeof receipt->key);
    add_word(encoder, receipt->expires);
    add_number(encoder, receipt->created * RECEIPT_CREATED | receipt->queued * RECEIPT_QUEUED);
    add_layout(encoder, &receipt->layout);
}

static void add_checkpoint(st_encoder *encoder, const st_checkpoint *checkpoint)
{
    add_word(encoder, checkpoint->segment);
    add_word(encoder, checkpoint->start);
    add_word(encoder, checkpoint->flushed);
    add_word(encoder, checkpoint->last_version);
    add_span(encoder, checkpoint->versions);
}

void st_item_encode(st_encoder *encoder, const st_item *item)
{
    add_number(encoder, item->kind);
    switch (item->kind) {
    case ST_ITEM_PUT:
    case ST_ITEM_MAKE:
    case ST_ITEM_REMOVE:
    case ST_ITEM_WRITE:
        add_tensor(encoder, item->kind, &item->tensor);
        break;
    case ST_ITEM_RECEIPT:
        add_receipt(encoder, &item->receipt);
        break;
    case ST_ITEM_IDENTITY:
        add_text(encoder, item->identity.id);
        add_number(encoder, item->identity.lossy);
        break;
    case ST_ITEM_CHECKPOINT:
        add_checkpoint(encoder, &item->checkpoint);
        break;
    }
}

void st_record_begin(st_encoder *encoder, uint64_t size)
{
    add_word(encoder, size);
}

bool st_record_end(st_encoder *encoder)
{
    hash_chunk(encoder);
    memcpy(encoder->chunk + encoder->used, &encoder->checksum, WORD);
    encoder->used += WORD;
    encoder->size += WORD;
    output_chunk(encoder);
    return !encoder->failed;
}

/* Decoding */

static bool take_bytes(wire_span *bytes, uint64_t size, wire_span *taken)
{
    if (size > bytes->size)
        return false;
    *taken = (wire_span){bytes->at, size};
    *bytes = (wire_span){bytes->at + size, bytes->size - size};
    return true;
}

static bool take_copy(wire_span *bytes, void *out, size_t size)
{
    wire_span taken;
    return take_bytes(bytes, size, &taken) && memcpy(out, taken.at, size);
}

static bool take_word(wire_span *bytes, uint64_t *value)
{
    return take_copy(bytes, value, WORD);
}

static bool take_span(wire_span *bytes, wire_span *span)
{
    uint64_t size;
    return st_varint_read(bytes, &size) && take_bytes(bytes, size, span);
}

static bool take_text(wire_span *bytes, const char **text)
{
    wire_span taken;
    *text = bytes->at;
    return take_bytes(bytes, strnlen(bytes->at, bytes->size) + 1, &taken);
}

static bool take_name(wire_span *bytes, const char **name)
{
    wire_fault ignored;
    return take_text(bytes, name) && wire_name_check(*name, NULL, &ignored);
}

static bool take_layout(wire_span *bytes, sc_layout *layout)
{
    uint64_t dtype, rank, size;
    int64_t shape[SC_MAX_RANK];
    if (!st_varint_read(bytes, &dtype) || dtype >= SC_DTYPE_COUNT ||
        !st_varint_read(bytes, &rank) || rank > SC_MAX_RANK)
        return false;
    for (uint64_t axis = 0; axis < rank; axis++) {
        if (!st_varint_read(bytes, &size) || size > INT64_MAX)
            return false;
        shape[axis] = (int64_t)size;
    }
    return sc_layout_init(layout, (sc_dtype)dtype, (int)rank, shape, NULL) == SC_OK;
}

static bool take_random(wire_span *bytes, sc_dtype dtype, st_origin *origin)
{
    wire_random *random = &origin->random;
    wire_fault ignored;
    return take_copy(bytes, random->parameters, sizeof random->parameters) &&
           take_word(bytes, &random->seed) && take_word(bytes, &random->first_row) &&
           take_word(bytes, &random->row_step) && take_word(bytes, &origin->checksum) &&
           wire_random_check(random, dtype, &ignored);
}

static bool take_origin(wire_span *bytes, const sc_layout *layout, st_origin *origin)
{
    uint64_t from;
    if (!take_text(bytes, &origin->name) || !st_varint_read(bytes, &origin->kept) ||
        !st_varint_read(bytes, &from) || from > FROM_NORMAL)
        return false;
    if (!origin->name[0])
        origin->name = NULL;
    origin->is_random = from != FROM_DATA;
    origin->random.is_normal = from == FROM_NORMAL;
    return origin->kept <= (origin->name ? (uint64_t)sc_layout_bytes(layout) : 0) &&
           origin->kept % sc_dtype_size(layout->dtype) == 0 &&
           (!origin->is_random || take_random(bytes, layout->dtype, origin));
}

static bool take_put(wire_span *bytes, uint64_t kind, st_tensor_item *put)
{
    if (!take_layout(bytes, &put->layout) || !take_text(bytes, &put->metadata) ||
        (kind == ST_ITEM_MAKE && !take_origin(bytes, &put->layout, &put->origin)) ||
        !take_span(bytes, &put->data))
        return false;
    if (!put->metadata[0])
        put->metadata = NULL;
    uint64_t size = (uint64_t)sc_layout_bytes(&put->layout);
    size = put->origin.is_random ? 0 : size - put->origin.kept;
    return (put->data.size == size ||
            (size > 0 && put->data.size == sc_dtype_size(put->layout.dtype))) &&
           (!put->metadata || st_is_metadata(put->metadata));
}

static bool take_write(wire_span *bytes, st_tensor_item *write)
{
    if (!take_span(bytes, &write->table) || !take_span(bytes, &write->data))
        return false;
    wire_span table = write->table;
    uint64_t total = 0;
    for (st_range range; st_ranges_next(&table, &range);)
        total = sc_saturating_add(total, range.size);
    return table.size == 0 && total == write->data.size;
}

static bool take_tensor(wire_span *bytes, uint64_t kind, st_tensor_item *tensor)
{
    *tensor = (st_tensor_item){0};
    return take_name(bytes, &tensor->name) && take_word(bytes, &tensor->version) &&
           tensor->version > 0 &&
           (kind == ST_ITEM_REMOVE ||
            (kind == ST_ITEM_WRITE ? take_write(bytes, tensor) : take_put(bytes, kind, tensor)));
}

static bool take_receipt(wire_span *bytes, st_receipt *receipt)
{
    uint64_t flags;
    if (!take_name(bytes, &receipt->name) || !take_word(bytes, &receipt->version) ||
        !take_copy(bytes, &receipt->key, sizeof receipt->key) ||
        !take_word(bytes, &receipt->expires) || !st_varint_read(bytes, &flags))
        return false;
    receipt->created = flags & RECEIPT_CREATED;
    receipt->queued = flags & RECEIPT_QUEUED;
    return take_layout(bytes, &receipt->layout);
}

static bool take_identity(wire_span *bytes, st_identity *identity)
{
    uint64_t number, lossy;
    if (!take_copy(bytes, identity->id, sizeof identity->id) || identity->id[ST_STORE_ID_DIGITS] ||
        !st_hex_parse(identity->id, &number) || !st_varint_read(bytes, &lossy))
        return false;
    identity->lossy = lossy != 0;
    return true;
}

static bool take_checkpoint(wire_span *bytes, st_checkpoint *checkpoint)
{
    return take_word(bytes, &checkpoint->segment) && take_word(bytes, &checkpoint->start) &&
           take_word(bytes, &checkpoint->flushed) && take_word(bytes, &checkpoint->last_version) &&
           take_span(bytes, &checkpoint->versions);
}

static bool take_fields(wire_span *bytes, st_item *item)
{
    switch (item->kind) {
    case ST_ITEM_PUT:
    case ST_ITEM_MAKE:
    case ST_ITEM_REMOVE:
    case ST_ITEM_WRITE:
        return take_tensor(bytes, item->kind, &item->tensor);
    case ST_ITEM_RECEIPT:
        return take_receipt(bytes, &item->receipt);
    case ST_ITEM_IDENTITY:
        return take_identity(bytes, &item->identity);
    case ST_ITEM_CHECKPOINT:
        return take_checkpoint(bytes, &item->checkpoint);
    }
    return false;
}

bool st_item_take(wire_span *items, st_item *item)
{
    wire_span rest = *items;
    uint64_t kind;
    if (!st_varint_read(&rest, &kind) || kind > UINT8_MAX)
        return false;
    item->kind = (st_item_kind)kind;
    if (!take_fields(&rest, item))
        return false;
    *items = rest;
    return true;
}

bool st_record_take(wire_span *bytes, uint64_t seed, wire_span *items)
{
    wire_span rest = *bytes;
    uint64_t size, stated;
    if (!take_word(&rest, &size) || size < ST_RECORD_FRAME ||
        !take_bytes(&rest, size - ST_RECORD_FRAME, items) || !take_word(&rest, &stated))
        return false;
    uint64_t checksum = seed;
    for (int64_t done = 0, covered = (int64_t)size - WORD; done < covered; done += ST_RECORD_CHUNK)
        checksum = XXH3_64bits_withSeed(bytes->at + done, sc_min(ST_RECORD_CHUNK, covered - done),
                                        checksum);
    if (checksum == stated)
        *bytes = rest;
    return checksum == stated;
}
