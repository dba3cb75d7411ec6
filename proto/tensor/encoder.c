#include "proto/tensor/encoder.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/number/number.h"
#include "proto/tensor/npy.h"
#include "proto/text/base64.h"

/* Small enough to stay in the cache, and a whole number of base64 groups and of elements. */
enum { WINDOW = 3 * 16 * 512, UNIT_MAX = 1 + WIRE_ELEMENT_MAX };

struct wire_encoder {
    wire_format format;
    sc_dtype dtype;
    uint64_t bytes; /* that the output carries: none for `meta` */
    const char *data;
    wire_read_fn *read;
    void *context;

    wire_text frame; /* the text before the elements, then the text after them */
    size_t head_size;
    bool tail_queued;
    wire_span queued; /* output that is ready: in `frame` or `spill` */
    char spill[UNIT_MAX];

    uint64_t fetched;
    wire_span input; /* fetched and not yet encoded */
    char window[];   /* what `read` fills */
};

static void add_optional(wire_text *text, const char *string)
{
    wire_text_add(text, string ? string : "");
}

static void write_traits(wire_text *text, wire_traits traits)
{
    if (traits.keyed.admit > 0) {
        wire_text_add(text, ",\"keyed\":");
        wire_keyed_write(traits.keyed, text);
    }
    for (unsigned rest = traits.parts; rest; rest &= rest - 1) {
        wire_text_add(text, rest == traits.parts ? ",\"parts\":[" : ",");
        wire_text_quote(text, wire_part_names[__builtin_ctz(rest)]);
    }
    wire_text_add(text, traits.parts ? "]" : "");
}

void wire_write_members(wire_text *text, const wire_encoding *encoding)
{
    const sc_layout *layout = &encoding->layout;
    wire_text_add(text, "{");
    if (encoding->name) {
        wire_text_add(text, "\"name\":");
        wire_text_quote(text, encoding->name);
        wire_text_add(text, ",");
    }
    wire_text_add(text, "\"dtype\":\"");
    wire_text_add(text, sc_dtypes[layout->dtype].name);
    wire_text_add(text, "\",\"shape\":");
    wire_text_integers(text, layout->shape, (size_t)layout->rank);
    if (encoding->name || encoding->format == WIRE_FORMAT_META) {
        wire_text_add(text, ",\"bytes\":");
        wire_text_integer(text, sc_layout_bytes(layout));
    }
    if (encoding->metadata)
        wire_text_printf(text, ",\"metadata\":%s", encoding->metadata);
    if (encoding->format == WIRE_FORMAT_META)
        write_traits(text, encoding->traits);
    else
        wire_text_add(text, ",\"data\":");
}

static void write_frame(wire_encoder *encoder, const wire_encoding *encoding)
{
    static const char *const delimiters[][2] = {
        [WIRE_FORMAT_BASE64] = {"\"", "\""},
        [WIRE_FORMAT_VALUES] = {"[", "]"},
        [WIRE_FORMAT_META] = {"", ""},
    };
    wire_text *frame = &encoder->frame;
    if (encoding->format == WIRE_FORMAT_NPY) {
        char header[WIRE_NPY_WRITTEN_MAX];
        encoder->head_size = wire_npy_write_header(&encoding->layout, header);
        wire_text_append(frame, header, encoder->head_size);
    } else if (encoding->format == WIRE_FORMAT_RAW) {
        if (encoding->data_only)
            add_optional(frame, encoding->before);
        encoder->head_size = frame->size;
    } else {
        add_optional(frame, encoding->before);
        if (!encoding->data_only)
            wire_write_members(frame, encoding);
        wire_text_add(frame, delimiters[encoding->format][0]);
        encoder->head_size = frame->size;
        wire_text_add(frame, delimiters[encoding->format][1]);
        wire_text_add(frame, encoding->data_only ? "" : "}");
        add_optional(frame, encoding->after);
    }
}

static bool is_binary(wire_format format)
{
    return format == WIRE_FORMAT_NPY || format == WIRE_FORMAT_RAW;
}

wire_encoder *wire_encoder_create(const wire_encoding *encoding, const sc_allocator *allocator,
                                  wire_fault *fault)
{
    int64_t bytes = encoding->format == WIRE_FORMAT_META ? 0 : sc_layout_bytes(&encoding->layout);
    int64_t window = encoding->read && !is_binary(encoding->format) ? sc_min(bytes, WINDOW) : 0;
    wire_encoder *encoder = sc_allocate(allocator, sizeof *encoder + (size_t)window);
    if (encoder) {
        *encoder = (wire_encoder){.format = encoding->format,
                                  .dtype = encoding->layout.dtype,
                                  .bytes = (uint64_t)bytes,
                                  .data = encoding->data,
                                  .read = encoding->read,
                                  .context = encoding->context,
                                  .frame.allocator = allocator};
        write_frame(encoder, encoding);
        encoder->queued = (wire_span){encoder->frame.at, encoder->head_size};
        if (!encoder->frame.failed)
            return encoder;
    }
    wire_encoder_destroy(encoder);
    (void)WIRE_FAIL_MEMORY(fault, "the reply");
    return NULL;
}

void wire_encoder_destroy(wire_encoder *encoder)
{
    if (!encoder)
        return;
    wire_text_release(&encoder->frame);
    sc_release(encoder->frame.allocator, encoder);
}

uint64_t wire_encoder_bound(const wire_encoder *encoder)
{
    uint64_t body = encoder->bytes;
    if (encoder->format == WIRE_FORMAT_BASE64)
        body = wire_base64_size(body);
    else if (encoder->format == WIRE_FORMAT_VALUES)
        body = sc_saturating_mul(body / sc_dtypes[encoder->dtype].size,
                                 sc_dtypes[encoder->dtype].text_width + 1);
    return sc_saturating_add(body, encoder->frame.size);
}

uint64_t wire_encoder_size(const wire_encoder *encoder)
{
    return encoder->format == WIRE_FORMAT_VALUES ? WIRE_UNKNOWN_SIZE : wire_encoder_bound(encoder);
}

static size_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool copy_bytes(wire_encoder *encoder, char *out, size_t size)
{
    uint64_t offset = encoder->fetched;
    encoder->fetched += size;
    if (encoder->read)
        return encoder->read(encoder->context, offset, out, size);
    memcpy(out, encoder->data + offset, size);
    return true;
}

static bool fetch(wire_encoder *encoder)
{
    if (!encoder->read) {
        encoder->input = (wire_span){encoder->data, encoder->bytes};
        encoder->fetched = encoder->bytes;
        return true;
    }
    encoder->input = (wire_span){encoder->window, least(WINDOW, encoder->bytes - encoder->fetched)};
    return copy_bytes(encoder, encoder->window, encoder->input.size);
}

/* These two encode as much of the input as surely fits; UNIT_MAX is room for some. */

static size_t encode_base64(wire_encoder *encoder, char *out, size_t room)
{
    size_t size = least(encoder->input.size, room / 4 * 3);
    wire_base64_encode(encoder->input.at, size, out);
    wire_span_skip(&encoder->input, size);
    return wire_base64_size(size);
}

static size_t encode_values(wire_encoder *encoder, char *out, size_t room)
{
    wire_span input = encoder->input;
    sc_dtype dtype = encoder->dtype;
    bool needs_comma = encoder->fetched > input.size;
    size_t used = 0;
    for (; input.size > 0 && room - used >= UNIT_MAX; needs_comma = true) {
        out[used] = ',';
        used += needs_comma;
        used += wire_element_print(dtype, input.at, out + used);
        wire_span_skip(&input, sc_dtypes[dtype].size);
    }
    encoder->input = input;
    return used;
}

/* Writes to `out` or queues something, and returns how much it wrote; -1 if `read` failed. */
static int64_t produce(wire_encoder *encoder, char *out, size_t room)
{
    if (is_binary(encoder->format)) {
        size_t size = least(room, encoder->bytes - encoder->fetched);
        return copy_bytes(encoder, out, size) ? (int64_t)size : -1;
    }
    if (encoder->input.size == 0 && !fetch(encoder))
        return -1;
    size_t (*encode)(wire_encoder *, char *, size_t) =
        encoder->format == WIRE_FORMAT_BASE64 ? encode_base64 : encode_values;
    if (room >= UNIT_MAX)
        return (int64_t)encode(encoder, out, room);
    encoder->queued = (wire_span){encoder->spill, encode(encoder, encoder->spill, UNIT_MAX)};
    return 0;
}

int64_t wire_encoder_pull(wire_encoder *encoder, void *out, size_t capacity)
{
    size_t used = 0;
    while (used < capacity) {
        char *at = (char *)out + used;
        if (encoder->queued.size > 0) {
            size_t size = least(encoder->queued.size, capacity - used);
            memcpy(at, encoder->queued.at, size);
            wire_span_skip(&encoder->queued, size);
            used += size;
        } else if (encoder->input.size > 0 || encoder->fetched < encoder->bytes) {
            int64_t size = produce(encoder, at, capacity - used);
            if (size < 0)
                return -1;
            used += (size_t)size;
        } else if (!encoder->tail_queued && encoder->frame.size > encoder->head_size) {
            encoder->tail_queued = true;
            encoder->queued = (wire_span){encoder->frame.at, encoder->frame.size};
            wire_span_skip(&encoder->queued, encoder->head_size);
        } else {
            break;
        }
    }
    return (int64_t)used;
}
