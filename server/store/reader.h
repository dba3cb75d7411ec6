/*
 * A tensor's bytes as they were at one moment. A reader holds up no writer: the writer sets aside
 * the blocks that it changes, and cuts the reader if they do not fit the budget. One thread at a
 * time may use a reader.
 */
#ifndef STATE_READER_H
#define STATE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct st_reader st_reader;

/*
 * Copies a piece out, and gives up all that lies before its end. False if the reader was cut, or
 * the piece is out of order or out of range. A writer may wait for the copy, so keep it to 1 MiB.
 */
bool st_reader_read(st_reader *reader, uint64_t offset, void *out, size_t size);

/* Gives up all but this range. Offsets keep their meaning. */
void st_reader_narrow(st_reader *reader, uint64_t offset, uint64_t size);

/* All the bytes, to use in place until the reader is closed, if it has its own copy. Else NULL. */
const void *st_reader_bytes(const st_reader *reader);

/* Accepts NULL. */
void st_reader_close(st_reader *reader);

#endif
