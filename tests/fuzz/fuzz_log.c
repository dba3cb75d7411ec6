/*
 * The readers of the manifest and the log: a segment, and items of every format past their
 * checksum, replayed on a store. Parts of the input that 0xff 0xff divides are records of their
 * own. They are applied as at start-up, and then as on a follower.
 */
#include "fuzz.h"

#include "server/persist/legacy.h"

enum { BUDGET = 4 << 20 };

static wire_span encode(const st_item *item, char *out)
{
    st_codec codec = {.chunk = out};
    st_item_write(&codec, item);
    return (wire_span){out, codec.size};
}

/* What is accepted must be written back to the same effect. */
static void check_items(wire_span items)
{
    static char first[ST_RECORD_CHUNK], second[ST_RECORD_CHUNK];
    for (st_item item; items.size < sizeof first && st_item_take(&items, &item);) {
        wire_span written = encode(&item, first), rest = written;
        REQUIRE(st_item_take(&rest, &item) && rest.size == 0);
        REQUIRE(encode(&item, second).size == written.size &&
                memcmp(first, second, written.size) == 0);
    }
}

static bool replay_record(st_replay *replay, wire_span items)
{
    check_items(items);
    bool is_legacy = items.size > 0 && items.at[0] < ST_ITEM_EPOCH;
    bool replayed = (is_legacy ? st_legacy_record : st_replay_record)(replay, items);
    wire_cause cause = replayed ? WIRE_INVALID : replay->fault->cause;
    REQUIRE(cause == WIRE_INVALID || cause == WIRE_NO_SPACE || cause == WIRE_CONFLICT);
    return replayed;
}

static void replay_parts(st_replay *replay, wire_span bytes)
{
    for (const char *end; (end = memmem(bytes.at, bytes.size, "\xff\xff", 2));) {
        size_t size = (size_t)(end - bytes.at);
        if (!replay_record(replay, (wire_span){bytes.at, size}))
            return;
        wire_span_skip(&bytes, size + 2);
    }
    replay_record(replay, bytes);
}

static void replay_segment(st_replay *replay, wire_span records)
{
    wire_span items;
    for (uint64_t at = 0; st_record_take(&records, at, &items) && replay_record(replay, items);)
        at += items.size + ST_RECORD_FRAME;
}

static bool accept(st_journal *journal, st_transaction *transaction, st_change *change,
                   uint64_t bytes, wire_fault *fault)
{
    (void)journal, (void)transaction, (void)change, (void)bytes, (void)fault;
    return true;
}

static void commit(st_journal *journal, st_transaction *transaction)
{
    (void)journal;
    st_transaction_apply(transaction, NULL, NULL);
}

static void replay_all(wire_span bytes, st_journal *journal)
{
    wire_fault fault;
    st_memory *memory = st_memory_create(BUDGET);
    REQUIRE(memory);
    st_store *store = st_store_create(memory, &(st_store_options){64, .key_ttl_ms = 1}, &fault);
    REQUIRE(store);
    st_store_set_journal(store, journal, 0);
    st_redo redo;
    st_redo_init(&redo, store);
    redo.follower_id = UINT32_MAX;
    redo.folder.path = "nowhere";
    st_replay replay = {&redo, .keeps_keys = true, .fault = &fault};

    wire_span records;
    st_mark mark;
    if (st_segment_parse(bytes, 1, &mark, &records))
        replay_segment(&replay, records);
    else
        replay_parts(&replay, bytes);

    st_replay_release(&replay);
    st_files_release(&redo.files);
    st_sweeper_stop(st_store_sweeper(store));
    st_store_destroy(store);
    st_memory_destroy(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wire_span bytes = {size ? (const char *)data : "", size};
    replay_all(bytes, NULL);
    replay_all(bytes, &(st_journal){accept, .commit = commit});
    return 0;
}
