#include "server/persist/state_file.h"

#include <unistd.h>

typedef struct draft {
    const st_disk *disk;
    int file;
} draft;

static bool write_draft(void *context, const void *bytes, size_t size, uint64_t offset)
{
    const draft *self = context;
    return self->disk->write(self->file, bytes, size, offset) == 0;
}

static void encode_items(st_encoder *encoder, const st_state_file *state, st_receipts *receipts)
{
    st_item_encode(encoder, &(st_item){ST_ITEM_IDENTITY, .identity = state->identity});
    st_item_encode(encoder, &(st_item){ST_ITEM_CHECKPOINT, .checkpoint = state->checkpoint});
    for (const st_kept_receipt *kept = NULL; (kept = st_receipts_next(receipts, kept));)
        if (kept->position < state->checkpoint.start)
            st_encoder_add(encoder, kept->item, kept->size);
}

static bool fill(draft *self, uint64_t manifest, const st_state_file *state, st_receipts *receipts)
{
    char chunk[ST_RECORD_CHUNK + ST_RECORD_FRAME];
    st_encoder counter = {0};
    st_encoder encoder = {chunk, write_draft, self, .checksum = manifest};
    encode_items(&counter, state, receipts);
    st_record_begin(&encoder, counter.size + ST_RECORD_FRAME);
    encode_items(&encoder, state, receipts);
    return st_record_end(&encoder);
}

bool st_state_file_write(const st_folder *folder, uint64_t manifest, const st_state_file *state,
                         st_receipts *receipts, wire_fault *fault)
{
    st_file_path path = st_log_path(manifest, ST_STATE_SUFFIX);
    draft self = {folder->disk, folder->disk->create(folder->root, ST_LOG_DRAFT)};
    bool written = (self.file >= 0 && fill(&self, manifest, state, receipts) &&
                    st_folder_publish(folder, self.file, &path)) ||
                   st_folder_fail(folder, path.text, "be written", fault);
    if (self.file >= 0)
        close(self.file);
    if (!written)
        folder->disk->remove(folder->root, ST_LOG_DRAFT);
    return written;
}

bool st_state_file_parse(wire_span bytes, uint64_t manifest, st_state_file *state,
                         wire_span *receipts)
{
    st_item identity, checkpoint;
    if (!st_record_take(&bytes, manifest, receipts) || bytes.size > 0 ||
        !st_item_take(receipts, &identity) || identity.kind != ST_ITEM_IDENTITY ||
        !st_item_take(receipts, &checkpoint) || checkpoint.kind != ST_ITEM_CHECKPOINT)
        return false;
    *state = (st_state_file){identity.identity, checkpoint.checkpoint};
    return true;
}
