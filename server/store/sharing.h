/* The side of readers that only this folder uses: making them, and writing behind their backs. */
#ifndef STATE_SHARING_H
#define STATE_SHARING_H

#include "server/store/tensor.h"

/* A reader of its own `size` bytes, which the caller fills at `*bytes`. NULL on failure. */
st_reader *st_reader_of_own(st_state *state, uint64_t size, void **bytes, wire_fault *fault);

/* The two steps to a reader of a view. The second cannot fail, and needs a claim on the tensor. */
st_reader *st_reader_reserve(st_state *state, const sc_layout *view, wire_fault *fault);
void st_reader_capture(st_reader *reader, st_tensor *tensor, const sc_layout *view, int64_t offset);

/* Both steps, for a whole tensor. */
st_reader *st_reader_open(st_tensor *tensor, wire_fault *fault);

/* The same, but even a small tensor is not copied, so that all it keeps can be taken back. */
st_reader *st_reader_share(st_tensor *tensor, wire_fault *fault);

/* An st_relief_fn on the state: cuts the reader that keeps the most memory from being freed. */
bool st_readers_relieve(void *context, uint64_t shortfall);

/* A write to a tensor, under a write claim. */
typedef struct st_write {
    st_tensor *tensor;
    int64_t base;
    st_buffer announced; /* a bit for each block, if there was room */
} st_write;

/* False if the tensor has no readers, and so announcements may be left out. */
bool st_write_begin(st_write *write, st_tensor *tensor, int64_t base);

/* An sc_write_fn: sets aside what readers still need of a range, counted from `base`. */
void st_write_announce(void *context, uint64_t offset, uint64_t size);

void st_write_end(st_write *write, bool changed);

#endif
