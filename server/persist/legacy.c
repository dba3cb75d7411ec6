#include "server/persist/legacy.h"

#include "base/layout.h"

#include <errno.h>
#include <xxhash.h>

#define END "end "

enum { PUT = 1, REMOVE, WRITE, RECEIPT, IDENTITY, CHECKPOINT, MAKE };
enum { FROM_DATA, FROM_UNIFORM, FROM_NORMAL };
enum { CREATED = 1, QUEUED = 2 };
enum { DIGITS = 16, LINE_SIZE = DIGITS + 4 + sizeof(st_file_path) };

static bool fail_record(st_replay *replay)
{
    return st_fail_damaged(replay->fault, "a record cannot be understood");
}

static const st_tensor *find(st_replay *replay, const char *name)
{
    st_store_lock(replay->redo->store);
    const st_tensor *tensor = st_store_find(replay->redo->store, name);
    st_store_unlock(replay->redo->store);
    return tensor;
}

static uint64_t new_number(st_replay *replay)
{
    return st_store_stats_of(replay->redo->store).last_number + 1;
}

/* Tensors. A checkpoint may already have an item's change, which the versions tell. */

static bool is_older(const st_tensor *tensor, const st_item *item)
{
    return tensor && tensor->version.number < item->version.number;
}

static bool remove_older(st_replay *replay, const char *name, const st_item *item)
{
    const st_tensor *tensor = find(replay, name);
    return !is_older(tensor, item) ||
           st_replay_item(replay, &(st_item){ST_ITEM_REMOVE, .id = tensor->id});
}

/* A MAKE is a PUT, unless it uses up the tensor `from`. Then it is a rename or a resize. */
static bool put(st_replay *replay, st_item *item, const char *from)
{
    const st_tensor *target = find(replay, item->name), *source = from ? find(replay, from) : NULL;
    bool is_superseded = target && !is_older(target, item);
    if (!from) {
        item->kind = ST_ITEM_PUT;
        item->id = new_number(replay);
        return is_superseded ||
               (remove_older(replay, item->name, item) && st_replay_item(replay, item));
    }
    if (is_superseded || !is_older(source, item))
        return remove_older(replay, from, item) && remove_older(replay, item->name, item);
    item->kind = source == target ? ST_ITEM_RESIZE : ST_ITEM_RENAME;
    item->id = source->id;
    return st_replay_item(replay, item);
}

/* Gives the name of the tensor that it uses up, or NULL. */
static const char *take_origin(st_codec *codec, st_item *item)
{
    const char *from = "";
    uint64_t kept = 0, rest = FROM_DATA;
    st_code_text(codec, &from);
    st_code_number(codec, &kept); /* which is always as much as both tensors have */
    st_code_number(codec, &rest);
    item->content.is_random = rest != FROM_DATA;
    item->content.random.is_normal = rest == FROM_NORMAL;
    if (item->content.is_random)
        st_code_random(codec, item->layout.dtype, &item->content);
    return from[0] ? from : NULL;
}

static bool take_tensor(st_replay *replay, st_codec *codec, uint64_t kind)
{
    st_item item = {.kind = ST_ITEM_WRITE};
    const char *from = NULL;
    st_code_name(codec, &item.name);
    st_code_word(codec, &item.version.number);
    if (kind == WRITE) {
        st_code_write(codec, &item);
    } else if (kind != REMOVE) {
        st_code_layout(codec, &item.layout);
        st_code_metadata(codec, &item.metadata);
        from = kind == MAKE ? take_origin(codec, &item) : NULL;
        st_code_bytes(codec, &item.content.data);
    }
    if (!st_codec_require(codec, item.version.number > 0 && item.version.number <= INT64_MAX))
        return fail_record(replay);
    st_store_advance(replay->redo->store, item.version.number, 0);
    if (kind != WRITE)
        return kind == REMOVE ? remove_older(replay, item.name, &item) : put(replay, &item, from);
    const st_tensor *tensor = find(replay, item.name);
    item.id = tensor ? tensor->id : 0;
    return !is_older(tensor, &item) || st_replay_item(replay, &item);
}

/* The other items */

static bool take_receipt(st_replay *replay, st_codec *codec)
{
    st_receipt receipt = {.writes = true};
    st_item item = {.kind = ST_ITEM_KEY};
    uint64_t flags = 0;
    st_code_name(codec, &receipt.name);
    st_code_word(codec, &receipt.version.number);
    st_code_raw(codec, &item.key.id, sizeof item.key.id);
    st_code_word(codec, &item.key.expires);
    st_code_number(codec, &flags);
    st_code_layout(codec, &receipt.layout);
    if (codec->failed)
        return fail_record(replay);
    memcpy(receipt.scope, receipt.name, strlen(receipt.name) + 1);
    receipt.created = flags & CREATED;
    receipt.queued = flags & QUEUED;
    st_packed_receipt packed;
    item.key.receipt = st_receipt_pack(&receipt, &packed);
    return st_replay_item(replay, &item);
}

static bool take_identity(st_replay *replay, st_codec *codec)
{
    st_identity *identity = &replay->redo->lineage.identity;
    const char *id = "";
    st_code_text(codec, &id);
    st_code_flag(codec, &identity->lossy);
    return st_codec_require(codec, st_hex_parse(id, &identity->store)) || fail_record(replay);
}

static bool take_item(st_replay *replay, st_codec *codec)
{
    uint64_t kind = 0;
    st_code_number(codec, &kind);
    if (kind == PUT || kind == MAKE || kind == REMOVE || kind == WRITE)
        return take_tensor(replay, codec, kind);
    return kind == RECEIPT    ? take_receipt(replay, codec)
           : kind == IDENTITY ? take_identity(replay, codec)
                              : fail_record(replay);
}

bool st_legacy_record(st_replay *replay, wire_span items)
{
    for (st_codec codec = {.reads = true, .input = items}; codec.input.size > 0;)
        if (!take_item(replay, &codec))
            return false;
    return true;
}

/* The manifest and its state file */

typedef struct snapshot {
    st_replay *replay;
    FILE *manifest;
    char title[LINE_SIZE];
    bool has_log;
    uint64_t checksum;
    size_t count;       /* of the tensors */
    wire_span versions; /* a word for each of those that are still to be loaded, or nothing */
} snapshot;

/* The end may have become CRLF on the way through a backup. */
static bool cut_line_end(char *line)
{
    char *end = strchr(line, '\n');
    if (end)
        end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
    return end != NULL;
}

static bool read_title(snapshot *self, const char *title)
{
    wire_fault *fault = self->replay->fault;
    snprintf(self->title, sizeof self->title, "%s", title);
    if (!cut_line_end(self->title) ||
        strncmp(self->title, ST_MANIFEST_TITLE, strlen(ST_MANIFEST_TITLE)) != 0)
        return st_fail_damaged(fault, "it does not start as a manifest does");
    const char *format = self->title + strlen(ST_MANIFEST_TITLE);
    self->has_log = strcmp(format, "2") == 0;
    return self->has_log || strcmp(format, "1") == 0 ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "it has format %s, but this version reads only formats 1 to " ST_FORMAT,
                     wire_shown(format).text);
}

static bool load_tensor(snapshot *self, const st_file_name *file, uint64_t checksum)
{
    st_item item = {ST_ITEM_PUT_FILE, .id = new_number(self->replay), .name = file->name,
                    .serial = file->number, .checksum = checksum};
    item.version.number = item.id;
    if (self->versions.size > 0) {
        memcpy(&item.version.number, self->versions.at, sizeof(uint64_t));
        wire_span_skip(&self->versions, sizeof(uint64_t));
    }
    return st_replay_item(self->replay, &item);
}

/* Each line's hash seeds the next one's. Damage may show only at the end, so check it first. */
static bool read_lines(snapshot *self, bool loads)
{
    wire_fault *fault = self->replay->fault;
    char line[LINE_SIZE];
    uint64_t checksum = 0, stated;
    memcpy(line, self->title, sizeof line);
    for (self->count = 0;; self->count++) {
        checksum = XXH3_64bits_withSeed(line, strlen(line), checksum);
        if (!fgets(line, sizeof line, self->manifest) || !cut_line_end(line))
            return st_fail_damaged(fault, "a line is missing or cut short");
        if (strncmp(line, END, strlen(END)) == 0)
            break;
        st_file_name file;
        if (!st_hex_parse(line, &stated) || line[DIGITS] != ' ' ||
            !st_file_name_parse(ST_TENSORS, line + DIGITS + 1, &file))
            return st_fail_damaged(fault, "a line is not a checksum and a file name");
        if (loads && !load_tensor(self, &file, stated))
            return false;
    }
    return (st_hex_parse(line + strlen(END), &self->checksum) && self->checksum == checksum &&
            line[strlen(END) + DIGITS] == '\0' && fgetc(self->manifest) == EOF) ||
           st_fail_damaged(fault, "it does not match its checksum");
}

/* It is one record: the identity, the checkpoint and the receipts. */
static bool parse_state(snapshot *self, wire_span bytes)
{
    st_replay *replay = self->replay;
    st_checkpoint *checkpoint = &replay->checkpoint;
    st_codec codec = {.reads = true};
    uint64_t kind = 0;
    if (!st_record_take(&bytes, self->checksum, &codec.input) || bytes.size > 0)
        return st_fail_damaged(replay->fault, "it does not match its checksum");
    if (!take_item(replay, &codec))
        return false;
    st_code_number(&codec, &kind);
    st_code_word(&codec, &checkpoint->segment);
    st_code_word(&codec, &checkpoint->start);
    st_code_word(&codec, &checkpoint->flushed);
    st_code_word(&codec, &checkpoint->last_number);
    st_code_bytes(&codec, &self->versions);
    if (!st_codec_require(&codec, kind == CHECKPOINT && (checkpoint->segment || !self->has_log) &&
                                      self->versions.size == self->count * sizeof(uint64_t)))
        return fail_record(replay);
    checkpoint->segment = self->has_log ? checkpoint->segment : 0;
    st_store_advance(replay->redo->store, checkpoint->last_number, 0);
    return st_legacy_record(replay, codec.input);
}

/* Beside format 1 there is one only if a daemon with a log has left it. */
static bool read_state(snapshot *self, st_mapping *state)
{
    const st_folder *folder = &self->replay->redo->folder;
    st_file_path path = st_file_path_of(ST_FILE_STATE, NULL, self->checksum);
    if (st_folder_map(folder, path.text, state))
        return parse_state(self, state->bytes) || st_replay_blame(self->replay, path.text);
    if (errno == ENOENT && !self->has_log)
        return true;
    self->replay->is_blamed = true;
    return st_folder_fail(folder, path.text, "be opened", self->replay->fault);
}

bool st_legacy_load(st_replay *replay, const char *title, FILE *manifest)
{
    snapshot self = {replay, .manifest = manifest};
    st_mapping state = {0};
    bool loaded = read_title(&self, title) && read_lines(&self, false) &&
                  read_state(&self, &state) &&
                  (fseek(manifest, (long)strlen(title), SEEK_SET) == 0 ||
                   st_fail_damaged(replay->fault, "it is no regular file")) &&
                  read_lines(&self, true);
    st_mapping_unmap(&state);
    return loaded || st_replay_blame(replay, ST_MANIFEST);
}
