#include "server/persist/item.h"

#include "base/checked.h"
#include "server/store/ranges.h"

/* Fields */

static bool is_name(const char *text)
{
    wire_fault ignored;
    return wire_full_name_check(text, NULL, &ignored);
}

void st_code_name(st_codec *codec, const char **name)
{
    st_code_text(codec, name);
    st_codec_require(codec, !codec->reads || (is_name(*name) && !wire_part_of(*name)));
}

bool st_is_metadata(const char *text)
{
    json_t *parsed = json_loads(text, JSON_ALLOW_NUL, NULL);
    bool is_object = json_is_object(parsed);
    json_decref(parsed);
    return is_object;
}

void st_code_metadata(st_codec *codec, const char **metadata)
{
    const char *text = *metadata ? *metadata : "";
    st_code_text(codec, &text);
    *metadata = text[0] ? text : NULL;
    st_codec_require(codec, !codec->reads || !text[0] || st_is_metadata(text));
}

void st_code_random(st_codec *codec, sc_dtype dtype, st_content *content)
{
    wire_random *random = &content->random;
    wire_fault ignored;
    st_code_raw(codec, random->parameters, sizeof random->parameters);
    st_code_word(codec, &random->seed);
    st_code_word(codec, &random->first_row);
    st_code_word(codec, &random->row_step);
    st_code_word(codec, &content->checksum);
    if (codec->reads && !codec->failed)
        st_codec_require(codec, wire_random_check(random, dtype, &ignored));
}

static bool ranges_hold(wire_span ranges, uint64_t bytes)
{
    uint64_t total = 0;
    for (st_range range; st_ranges_next(&ranges, &range);)
        total = sc_saturating_add(total, range.size);
    return ranges.size == 0 && total == bytes;
}

/* A step's rows lie scattered over its table, so each group is prefetched before it is copied. */
static void put_ranges(st_codec *codec, const char *source, wire_span ranges)
{
    st_range group[32];
    for (size_t count = 1; count > 0;) {
        for (count = 0; count < SC_COUNT_OF(group) && st_ranges_next(&ranges, &group[count]);
             count++)
            __builtin_prefetch(source + group[count].offset);
        for (size_t i = 0; i < count; i++)
            st_codec_put(codec, source + group[i].offset, group[i].size);
    }
}

void st_code_write(st_codec *codec, st_item *write)
{
    wire_span *data = &write->content.data;
    st_code_bytes(codec, &write->ranges);
    if (!write->source || !codec->chunk) {
        st_code_bytes(codec, data);
        st_codec_require(codec, !codec->reads || ranges_hold(write->ranges, data->size));
        return;
    }
    st_code_number(codec, &(uint64_t){data->size});
    put_ranges(codec, write->source, write->ranges);
}

static void code_version(st_codec *codec, st_version *version)
{
    st_code_word(codec, &version->history);
    st_code_number(codec, &version->number);
}

/* Items */

typedef void field_fn(st_codec *codec, st_item *item);

static void id(st_codec *codec, st_item *item)
{
    st_code_number(codec, &item->id);
    st_codec_require(codec, item->id > 0 && item->id <= INT64_MAX);
}

static void version(st_codec *codec, st_item *item)
{
    code_version(codec, &item->version);
    st_codec_require(codec, item->version.number > 0 && item->version.number <= INT64_MAX);
}

/* A table that loses a part has changed. */
static void version_if_part(st_codec *codec, st_item *item)
{
    if (item->part)
        version(codec, item);
}

static void name(st_codec *codec, st_item *item)
{
    st_code_name(codec, &item->name);
}

static void layout(st_codec *codec, st_item *item)
{
    st_code_layout(codec, &item->layout);
}

static void metadata(st_codec *codec, st_item *item)
{
    st_code_metadata(codec, &item->metadata);
}

static void content(st_codec *codec, st_item *item)
{
    st_code_flag(codec, &item->content.is_random);
    if (item->content.is_random) {
        st_code_flag(codec, &item->content.random.is_normal);
        st_code_random(codec, item->layout.dtype, &item->content);
    } else {
        st_code_bytes(codec, &item->content.data);
    }
}

static void serial(st_codec *codec, st_item *item)
{
    st_code_number(codec, &item->serial);
}

static void checksum(st_codec *codec, st_item *item)
{
    st_code_word(codec, &item->checksum);
}

/* Its size is fixed, so that a follower can put its own in without moving any record. */
static void epoch(st_codec *codec, st_item *item)
{
    char padded[6];
    for (size_t i = 0; i < sizeof padded; i++)
        padded[i] = (char)((item->epoch >> 7 * i & 127) | (i + 1 < sizeof padded ? 128 : 0));
    if (codec->reads)
        st_code_number(codec, &item->epoch);
    else
        st_codec_put(codec, padded, sizeof padded);
}

static void key(st_codec *codec, st_item *item)
{
    st_code_raw(codec, &item->key.id, sizeof item->key.id);
    st_code_number(codec, &item->key.expires);
    st_code_bytes(codec, &item->key.receipt);
    st_receipt receipt;
    st_codec_require(codec, !codec->reads || st_receipt_unpack(item->key.receipt, &receipt));
}

static void outputs(st_codec *codec, st_item *item)
{
    st_code_bytes(codec, &item->key.outputs);
    const char *tensor;
    for (wire_span rest = item->key.outputs; codec->reads && !codec->failed && rest.size > 0;)
        st_codec_require(codec, st_output_take(&rest, &tensor, &(sc_layout){0}));
}

static void identity(st_codec *codec, st_item *item)
{
    st_code_word(codec, &item->identity.store);
    st_code_word(codec, &item->identity.history);
    st_code_flag(codec, &item->identity.lossy);
}

static void ancestor(st_codec *codec, st_item *item)
{
    st_code_word(codec, &item->ancestor.history);
    st_code_word(codec, &item->ancestor.end);
}

static void role(st_codec *codec, st_item *item)
{
    char *room = item->role.standby;
    const char *standby = room;
    st_code_number(codec, &item->role.term);
    st_code_word(codec, &item->role.promoted);
    st_code_text(codec, &standby);
    st_code_word(codec, &item->role.standby_id);
    st_code_flag(codec, &item->role.is_leaving);
    if (codec->reads && standby[0])
        st_codec_require(codec, is_name(standby) &&
                                    memccpy(room, standby, '\0', sizeof item->role.standby));
}

static void checkpoint(st_codec *codec, st_item *item)
{
    st_code_number(codec, &item->checkpoint.segment);
    st_code_number(codec, &item->checkpoint.start);
    st_code_number(codec, &item->checkpoint.flushed);
    st_code_number(codec, &item->checkpoint.epoch);
    st_code_number(codec, &item->checkpoint.last_number);
}

static field_fn *const fields_of[][7] = {
    [ST_ITEM_EPOCH] = {epoch},
    [ST_ITEM_PUT] = {id, version, name, layout, metadata, content},
    [ST_ITEM_PUT_FILE] = {id, version, name, serial, checksum},
    [ST_ITEM_REMOVE] = {id, version_if_part},
    [ST_ITEM_RENAME] = {id, version, name},
    [ST_ITEM_RESIZE] = {id, version, layout, content},
    [ST_ITEM_WRITE] = {id, version, st_code_write},
    [ST_ITEM_WRITE_FILE] = {id, version, serial},
    [ST_ITEM_KEY] = {key},
    [ST_ITEM_IDENTITY] = {identity},
    [ST_ITEM_CHECKPOINT] = {checkpoint},
    [ST_ITEM_BATCH_KEY] = {key, outputs},
    [ST_ITEM_ANCESTOR] = {ancestor},
    [ST_ITEM_ROLE] = {role},
};

static void code_item(st_codec *codec, st_item *item)
{
    enum { KINDS = 64 };
    uint64_t number = item->kind + (uint64_t)KINDS * item->part;
    st_code_number(codec, &number);
    uint64_t kind = number % KINDS, part = number / KINDS;
    if (!st_codec_require(codec, kind >= ST_ITEM_EPOCH && kind < SC_COUNT_OF(fields_of) &&
                                     part < WIRE_PARTS))
        return;
    item->kind = (st_item_kind)kind;
    item->part = (wire_part)part;
    for (field_fn *const *field = fields_of[kind]; *field; field++)
        (*field)(codec, item);
}

void st_item_write(st_codec *codec, const void *item)
{
    st_item copy = *(const st_item *)item;
    code_item(codec, &copy);
}

bool st_item_take(wire_span *items, st_item *item)
{
    st_codec codec = {.reads = true, .input = *items};
    *item = (st_item){0};
    code_item(&codec, item);
    *items = codec.input;
    return !codec.failed;
}

bool st_fail_record(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "damaged, or from a later version: a record cannot be understood");
}

bool st_item_file(const st_item *item, st_file_path *path)
{
    if (item->kind == ST_ITEM_PUT_FILE)
        *path = st_file_path_of(ST_FILE_TENSOR, wire_full_name(item->name, item->part).text,
                                item->serial);
    if (item->kind == ST_ITEM_WRITE_FILE)
        *path = st_file_path_of(ST_FILE_BODY, NULL, item->serial);
    return item->kind == ST_ITEM_PUT_FILE || item->kind == ST_ITEM_WRITE_FILE;
}

bool st_items_next_file(wire_span *items, st_file_path *path)
{
    for (st_item item; items->size > 0 && st_item_take(items, &item);)
        if (st_item_file(&item, path))
            return true;
    return false;
}

/* Receipts */

/* Returns the scope. */
static const char *code_receipt(st_codec *codec, st_receipt *receipt)
{
    const char *scope = receipt->scope;
    st_code_text(codec, &scope);
    st_code_flag(codec, &receipt->writes);
    st_code_text(codec, &receipt->name);
    st_code_layout(codec, &receipt->layout);
    code_version(codec, &receipt->version);
    st_code_flag(codec, &receipt->created);
    st_code_flag(codec, &receipt->queued);
    return scope;
}

wire_span st_receipt_pack(const st_receipt *receipt, st_packed_receipt *room)
{
    _Static_assert(sizeof room->bytes > 2 * (WIRE_FULL_NAME_MAX + 2) + 10 * (SC_MAX_RANK + 4),
                   "two names, the layout, the version and the flags fit");
    st_codec codec = {.chunk = room->bytes};
    st_receipt copy = *receipt;
    code_receipt(&codec, &copy);
    return (wire_span){room->bytes, codec.size};
}

bool st_receipt_unpack(wire_span bytes, st_receipt *receipt)
{
    st_codec codec = {.reads = true, .input = bytes};
    *receipt = (st_receipt){0};
    const char *scope = code_receipt(&codec, receipt);
    return !codec.failed && codec.input.size == 0 &&
           (!receipt->name[0] || is_name(receipt->name)) &&
           memccpy(receipt->scope, scope, '\0', sizeof receipt->scope);
}

void st_output_pack(wire_text *outputs, const char *name, const sc_layout *layout)
{
    st_packed_receipt room;
    st_codec codec = {.chunk = room.bytes};
    sc_layout copy = *layout;
    st_code_text(&codec, &name);
    st_code_layout(&codec, &copy);
    wire_text_append(outputs, room.bytes, codec.size);
}

bool st_output_take(wire_span *outputs, const char **name, sc_layout *layout)
{
    st_codec codec = {.reads = true, .input = *outputs};
    *name = "";
    st_code_text(&codec, name);
    st_code_layout(&codec, layout);
    *outputs = codec.input;
    return !codec.failed && (!**name || is_name(*name));
}
