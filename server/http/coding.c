#include "server/http/coding.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "proto/number/number.h"

#include <inttypes.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    PIECE = 32 << 10,
    LONGEST_RUN = 1 << 30, /* zlib counts in 32 bits */
    GZIP_WBITS = MAX_WBITS + 16,
    RAW_WBITS = -MAX_WBITS,
    MEMORY_LEVEL = 8, /* zlib's default */
};

/* Names */

static const char *const names[] = {
    [CODING_IDENTITY] = "identity", [CODING_GZIP] = "gzip", [CODING_DEFLATE] = "deflate"};

static bool is_named(wire_span text, const char *name)
{
    return text.size == strlen(name) && strncasecmp(text.at, name, text.size) == 0;
}

bool coding_parse(wire_span name, http_coding *coding)
{
    for (size_t i = 0; i < SC_COUNT_OF(names); i++) {
        if (is_named(name, names[i]) || (i == CODING_GZIP && is_named(name, "x-gzip"))) {
            *coding = (http_coding)i;
            return true;
        }
    }
    return false;
}

/* Of an item such as "gzip;q=0.5". */
static double weight_of(const char *item, const char *end)
{
    const char *equals = memchr(item, '=', (size_t)(end - item));
    if (!equals)
        return 1;
    const char *at = equals + 1;
    double weight;
    return wire_number_parse(&at, end, SC_FLOAT64, &weight) == WIRE_NUMBER_OK ? weight : 0;
}

http_coding coding_negotiate(const char *accepted)
{
    http_coding best = CODING_IDENTITY;
    double most = 0;
    for (const char *item = accepted; item && *item;) {
        item += strspn(item, ", \t");
        const char *end = item + strcspn(item, ",");
        http_coding coding;
        if (coding_parse((wire_span){item, strcspn(item, ",; \t")}, &coding) &&
            weight_of(item, end) > most) {
            best = coding;
            most = weight_of(item, end);
        }
        item = end;
    }
    return best;
}

/* zlib */

static void *allocate(void *allocator, uInt count, uInt size)
{
    return sc_allocate(allocator, (size_t)count * size);
}

static void release(void *allocator, void *memory)
{
    sc_release(allocator, memory);
}

static z_stream stream_on(const sc_allocator *allocator)
{
    return (z_stream){.zalloc = allocate, .zfree = release, .opaque = (void *)allocator};
}

static uInt run_of(uint64_t size)
{
    return size < LONGEST_RUN ? (uInt)size : LONGEST_RUN;
}

/* Once zlib has used up its input, moves some more over from `rest`. */
static void top_up(z_stream *stream, wire_span *rest)
{
    if (stream->avail_in > 0 || rest->size == 0)
        return;
    stream->next_in = (const Bytef *)rest->at;
    stream->avail_in = run_of(rest->size);
    wire_span_skip(rest, stream->avail_in);
}

/* Requests */

/* HTTP's "deflate" is the zlib format, but some clients leave its header out. */
static int window_bits_for(http_coding coding, wire_span input)
{
    if (coding == CODING_GZIP)
        return GZIP_WBITS;
    const uint8_t *head = (const uint8_t *)input.at;
    bool wrapped =
        input.size >= 2 && (head[0] & 0x8f) == Z_DEFLATED && (head[0] << 8 | head[1]) % 31 == 0;
    return wrapped ? MAX_WBITS : RAW_WBITS;
}

static bool refuse(http_coding coding, const z_stream *stream, int status, wire_fault *fault)
{
    if (status == Z_MEM_ERROR)
        return WIRE_FAIL_MEMORY(fault, "inflating the body");
    const char *flaw = status == Z_BUF_ERROR    ? "it ends early"
                       : status == Z_STREAM_END ? "bytes follow its end"
                       : stream->msg            ? stream->msg
                                                : "it needs a dictionary";
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "the body is not valid %s: %s", names[coding],
                     flaw);
}

static bool inflate_all(http_coding coding, z_stream *stream, wire_span rest, inflate_limits limits,
                        st_memory *memory, st_buffer *out, wire_fault *fault)
{
    uint64_t limit = limits.size;
    for (uint64_t size = 0, checked = PIECE;;) {
        uint64_t grown = size + size / 8 + 2 * (uint64_t)PIECE;
        if (size == out->size &&
            !st_buffer_resize(memory, out, grown <= limit ? grown : limit + 1, fault))
            return false;
        top_up(stream, &rest);
        stream->next_out = (Bytef *)out->data + size;
        stream->avail_out = run_of(out->size - size);
        int status = inflate(stream, Z_NO_FLUSH);
        size = (uint64_t)(stream->next_out - (Bytef *)out->data);

        if (size > limit)
            return WIRE_FAIL(fault, WIRE_TOO_LARGE, NULL,
                             "the body inflates past the limit of %" PRIu64 " bytes (--max-body)",
                             limit);
        if (status == Z_STREAM_END && stream->avail_in == 0 && rest.size == 0)
            return st_buffer_resize(memory, out, size, fault);
        if (status == Z_STREAM_END && coding == CODING_GZIP) /* it may have several members */
            status = inflateReset(stream);
        if (status != Z_OK)
            return refuse(coding, stream, status, fault);
        if (size > 2 * checked) {
            if (!limits.check(limits.context, (wire_span){out->data, size}, fault))
                return false;
            checked = size;
        }
    }
}

bool coding_inflate(http_coding coding, wire_span input, inflate_limits limits, st_memory *memory,
                    st_buffer *out, wire_fault *fault)
{
    z_stream stream = stream_on(st_memory_allocator(memory));
    if (inflateInit2(&stream, window_bits_for(coding, input)) != Z_OK)
        return refuse(coding, &stream, Z_MEM_ERROR, fault);
    bool inflated = inflate_all(coding, &stream, input, limits, memory, out, fault);
    inflateEnd(&stream);
    return inflated;
}

/* Replies */

typedef struct compressor {
    z_stream stream;
    reply_source plain; /* if it has `pull`, it refills `rest` by way of `piece` */
    wire_span rest;
    bool drained; /* nothing comes after `rest` */
    bool finished;
    char piece[];
} compressor;

static bool refill(compressor *self)
{
    if (!self->drained && self->stream.avail_in == 0) {
        int64_t size = self->plain.pull(self->plain.context, self->piece, PIECE);
        if (size < 0)
            return false;
        self->rest = (wire_span){self->piece, (size_t)size};
        self->drained = size < PIECE;
    }
    top_up(&self->stream, &self->rest);
    return true;
}

static int64_t pull_compressed(void *context, void *out, size_t capacity)
{
    compressor *self = context;
    z_stream *stream = &self->stream;
    stream->next_out = out;
    stream->avail_out = run_of(capacity);
    while (stream->avail_out > 0 && !self->finished) {
        if (!refill(self))
            return -1;
        int status = deflate(stream, self->drained && self->rest.size == 0 ? Z_FINISH : Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END)
            return -1;
        self->finished = status == Z_STREAM_END;
    }
    return stream->next_out - (Bytef *)out;
}

static void close_compressor(void *context)
{
    compressor *self = context;
    if (self->plain.close)
        self->plain.close(self->plain.context);
    deflateEnd(&self->stream);
    sc_release(self->stream.opaque, self);
}

void coding_compress(http_reply *reply, http_coding coding, const sc_allocator *allocator)
{
    if (coding == CODING_IDENTITY)
        return;
    bool pulls = reply->source.pull != NULL;
    compressor *self = sc_allocate(allocator, sizeof *self + (pulls ? PIECE : 0));
    if (!self)
        return;
    *self = (compressor){stream_on(allocator), reply->source, reply->body, .drained = !pulls};
    if (deflateInit2(&self->stream, Z_BEST_SPEED, Z_DEFLATED,
                     coding == CODING_GZIP ? GZIP_WBITS : MAX_WBITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        sc_release(allocator, self);
        return;
    }
    reply->body = (wire_span){0};
    reply->source =
        (reply_source){pull_compressed, close_compressor, self, WIRE_UNKNOWN_SIZE, .slow = true};
    reply_header(reply, "Content-Encoding", names[coding]);
}
