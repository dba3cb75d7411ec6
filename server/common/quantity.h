/* Counts, sizes and durations as people write them, in flags, queries and headers. */
#ifndef SERVER_COMMON_QUANTITY_H
#define SERVER_COMMON_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* Each returns false for malformed text and for a value past 2^63 - 1. */

/* Reads the decimal digits at *cursor, of which there must be one, and steps past them. */
bool quantity_scan(const char **cursor, uint64_t *value);

/* "4096" */
bool quantity_parse_count(const char *text, uint64_t *count);

/* "4096", "512M", "1.5GiB". Every unit is a power of 1024. */
bool quantity_parse_size(const char *text, uint64_t *bytes);

/* "30", "0.5", "250ms", "5m", "1h". A plain number is seconds. Rounds up. */
bool quantity_parse_duration(const char *text, uint64_t *milliseconds);

#endif
