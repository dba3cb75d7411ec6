/*
 * Every number that steers the engine for speed. None of them changes a result. Those that depend
 * on the processor, such as the sizes of its caches, are in runtime/machine.h.
 */
#ifndef ENGINE_TUNING_H
#define ENGINE_TUNING_H

/* Buffers on the stack, which stay in cache */
enum {
    SC_BLOCK = 512,           /* positions whose index is checked at a time */
    SC_KEY_BLOCK = 2048,      /* keys that are applied at a time */
    SC_BUFFER = 16 << 10,     /* bytes of values or rows */
    SC_SEGMENTS_AT_ONCE = 64, /* so few that their rows stay in cache from piece to piece */
    SC_RECENT_KEYS = 4096,    /* that a watcher is not told of again */
    SC_MAP_BITS = 15,         /* of the map by which a watcher is told of dense updates */
};

/* Sizes of a row, in bytes */
enum {
    SC_KEPT_GATHER_ROW = 16, /* up to this, a gather keeps its keys and does not read them again */
    SC_MOVED_ROW = 24,       /* up to this, binning a row costs less than fetching it later */
    SC_UNBINNED_ROW = 64,    /* up to this, one core applies rows as fast as a few could bin them */
    SC_SHORT_ROW = 64,       /* up to this, a row is cheap to copy, next to finding it */
    SC_UNSORTED_ROW = 128,   /* up to this, sorting costs more than it saves */
    SC_SORTED_ROW = 256,     /* from this, sorting pays if the order is kept for later runs */
    SC_FOLDED_ROW = 256,   /* past this, a gradient that is read once is best used where it lies */
    SC_STREAMED_ROW = 256, /* from this, a row is mostly whole lines, which can be streamed */
    SC_ASCENDING_ROW = 1024, /* up to this, a sorted index is best taken as segments */
    SC_LONG_PIECE = 2048,    /* cutting a row into less wastes what the hardware prefetches */
};

/* What things cost, for the choice of a mode and for sharing work */
enum {
    SC_SORT_TRAFFIC = 96,             /* bytes moved in the time that sorting a message takes */
    SC_STAGED_BYTES_PER_UPDATE = 192, /* bytes staged in the time that sorting an update takes */
    SC_CORES_TO_BIN = 4,              /* cores that apply updates as fast as one can hash them */
    SC_MISS_WEIGHT = 3,               /* updates in cache that take as long as one that misses */
    SC_MESSAGES_PER_ROW = 2,          /* messages that take as long as starting and storing a row */
    SC_UPDATES_PER_COPIED_ROW = 4,    /* the fewest for which copies of the target pay */
    SC_MOST_GROUPS = 256,             /* of segments, for each core */
    SC_UNIFORM_CELLS = 4, /* the fewest for which an index is tried as constant along rows */
};

/* Positions in order */
enum {
    SC_SHORTEST_WALKED_LANE = 3, /* positions that make up for starting a lane */
    SC_WALK = 16 << 10,          /* positions that are walked between two looks for a run */
    SC_LONG_RUN = 32,            /* equal indices, which are better not walked */
    SC_SWEPT_LANES = 8,        /* the fewest that must fit a core's cache, for a scatter to sweep */
    SC_STREAMED_PERCENT = 125, /* of the shared cache: a gather that touches more streams */
};

/* The ascending mode: the bytes that a segment must have, since starting it takes time */
enum {
    SC_SEGMENT_BYTES = 384,
    SC_STAGED_SEGMENT_BYTES = 192,  /* if the target would otherwise be staged */
    SC_PASSED_SEGMENT_BYTES = 3072, /* if a walk would otherwise pass over most updates */
};

/* The binned mode */
enum {
    SC_MOST_RANGES = 4,           /* cores that get a range of keys each; more get hashed bins */
    SC_RANGE_CHUNK = 4096,        /* the most positions in a chunk, where the bins are ranges */
    SC_MOST_BINS_FOR_CACHE = 256, /* that are made only to keep rows in cache */
    SC_UPDATES_PER_BIN = 1024,    /* the fewest that such a bin should have */
    SC_UPDATES_PER_GRANULE = 128, /* that make up for staging it on its own */
    SC_SAMPLES = 128,             /* keys from which the bins' bounds are chosen */
};

/* The tiles mode */
enum {
    SC_FEWEST_TILED_COLUMNS = 96, /* with fewer, a few cores do better with a range of keys each */
    SC_WIDEST_TILE = 64,          /* columns */
    SC_TILE_CELLS_AT_ONCE = 512,
};

/* The sort */
enum {
    SC_FEW_MOVES = 48,    /* are sorted by insertion */
    SC_WIDEST_DIGIT = 10, /* bits */
};

/* How far ahead to prefetch */
enum {
    SC_ROWS_AHEAD = 16,
    SC_RUNS_AHEAD = 2,    /* of a bin, where they are short */
    SC_STEP_AHEAD = 4096, /* bytes of a table and its states */
};

#endif
