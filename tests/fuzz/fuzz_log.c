/* The log's reader: a segment, a state file, and items past their checksum, replayed on a store. */
#include "fuzz.h"

#include "server/persist/replay.h"
#include "server/persist/state_file.h"

enum { BUDGET = 4 << 20 };

static wire_span encode(const st_item *item, char *out)
{
    st_encoder encoder = {.chunk = out};
    st_item_encode(&encoder, item);
    return (wire_span){out, encoder.size};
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

static void replay(st_redo *redo, wire_span items)
{
    wire_fault fault = {0};
    check_items(items);
    REQUIRE(st_replay(redo, items, 0, &fault) || fault.cause == WIRE_INVALID ||
            fault.cause == WIRE_NO_SPACE);
}

static void read_files(st_redo *redo, wire_span bytes)
{
    st_mark mark;
    st_state_file state;
    wire_span records, items;
    if (st_state_file_parse(bytes, 0, &state, &items))
        replay(redo, items);
    if (!st_segment_parse(bytes, 1, &mark, &records))
        return;
    for (uint64_t at = 0; st_record_take(&records, at, &items); at += items.size + ST_RECORD_FRAME)
        replay(redo, items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wire_fault fault;
    st_memory *memory = st_memory_create(BUDGET);
    REQUIRE(memory);
    st_redo redo = {.store = st_store_create(memory, 64, 1, &fault)};
    REQUIRE(redo.store);
    st_receipts_init(&redo.receipts);

    wire_span bytes = {size ? (const char *)data : "", size};
    replay(&redo, bytes);
    read_files(&redo, bytes);

    st_receipts_expire(&redo.receipts, UINT64_MAX);
    st_sweeper_stop(st_store_sweeper(redo.store));
    st_store_destroy(redo.store);
    st_memory_destroy(memory);
    return 0;
}
