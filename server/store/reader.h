/*
 * Readers: a tensor's bytes as they were at one moment, kept by copy-on-write.
 *
 * A reader of a small or strided view has its own copy. Any other shares the tensor's memory, and
 * holds up no writer: before a writer changes a block of 16 KiB, it gives a copy of the block to
 * each reader that still needs it.
 *
 * A copy goes to memory while there is plenty, and otherwise to the spill file (spill.h). When a
 * request needs memory that readers keep, their copies are moved to that file, and so is a tensor
 * that was deleted under them, from its end. Only if the file has no room either is a reader cut
 * off: the one that has gone longest without reading. Its next read fails. Nobody ever waits for a
 * reader to make progress, so none can cause a deadlock.
 *
 * Invariants: a reader is attached only while no write is under way. Each block that it has yet to
 * read is either unchanged in the tensor or saved in the reader's table. A set bit in the tensor's
 * `preserved` means that no attached reader needs the tensor's copy of that block, so a writer
 * that finds it set takes no lock.
 *
 * One thread at a time may use a reader.
 */
#ifndef SERVER_STORE_READER_H
#define SERVER_STORE_READER_H

#include "server/store/tensor.h"

typedef struct st_reader st_reader;

/* All the readers of a store. */
typedef struct st_readers {
    st_memory *memory;
    pthread_mutex_t lock;
    LIST_HEAD(, st_reader) sharing; /* those that share a tensor's memory */
    atomic_size_t count;            /* of those */
    st_reader *next_to_spill;       /* one of them, or NULL for the first */
    _Atomic uint64_t evicted;       /* how many were cut off */
} st_readers;

/* An st_evict_fn on st_readers. */
bool st_readers_evict(void *context, uint64_t shortfall);

/* Whether taking `size` bytes might have to wait long for the spill file. */
bool st_readers_may_delay(st_readers *readers, uint64_t size);

/* A reader of its own `size` bytes, which the caller fills at `*bytes`. NULL on failure. */
st_reader *st_reader_of_own(st_readers *readers, uint64_t size, void **bytes, wire_fault *fault);

/* The two steps to a reader of a view. The second cannot fail, and needs a claim on the tensor. */
st_reader *st_reader_reserve(st_readers *readers, const sc_layout *view, wire_fault *fault);
void st_reader_capture(st_reader *reader, st_tensor *tensor, const sc_layout *view, int64_t offset);

/* A reader of a whole tensor that shares even a small one, so that all it keeps can be spilled. */
st_reader *st_reader_share(st_readers *readers, st_tensor *tensor, wire_fault *fault);

/*
 * Copies a piece out, and gives up all that lies before its end. False if the reader was cut off,
 * or the piece is out of order or out of range. A writer may have to wait for the copy, so a piece
 * should be 1 MiB at most.
 */
bool st_reader_read(st_reader *reader, uint64_t offset, void *out, size_t size);

/* Like st_reader_read, but gives up nothing, so the piece can be read again. */
bool st_reader_peek(st_reader *reader, uint64_t offset, void *out, size_t size);

/* Gives up all but this range. Offsets keep their meaning. */
void st_reader_narrow(st_reader *reader, uint64_t offset, uint64_t size);

/* All the bytes, to use in place until the reader is closed, if it has its own copy. Else NULL. */
const void *st_reader_bytes(const st_reader *reader);

/* Accepts NULL. */
void st_reader_close(st_reader *reader);

/* The writer's side, which only transaction.c uses. */
typedef struct st_cow {
    st_tensor *tensor;
    int64_t base;
    struct st_block *preserved; /* the tensor's bitmap, or NULL if there was no room for one */
} st_cow;

/* False if there is nothing to preserve: the tensor has no readers, or they need none of it. */
bool st_cow_begin(st_cow *cow, st_tensor *tensor, int64_t base);

/* Copies what readers still need of a range, whose offset counts from `base`. */
void st_cow_preserve(st_cow *cow, uint64_t offset, uint64_t size);
void st_cow_end(st_cow *cow);

/* Sets the size of the tensor's buffer, within its capacity. Readers keep the end that it loses. */
void st_cow_resize(st_tensor *tensor, uint64_t size);

#endif
