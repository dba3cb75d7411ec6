#include "lines.h"

#include "proto/tensor/sniff.h"

#include <assert.h>

void lines_open(line_reader *in, FILE *file, wire_span start, const text_options *options)
{
    *in = (line_reader){.file = file,
                        .progress = options->progress,
                        .done = start.size,
                        .total = file_length(file)};
    wire_text_append(&in->undecoded, start.at, start.size);
    in->has_ended = !wire_text_reserve(&in->text, 1) && !WIRE_FAIL_MEMORY(&in->fault, "a line");
}

bool lines_close(line_reader *in, bool ok, wire_fault *fault)
{
    if (in->progress)
        in->progress(in->done, in->done);
    wire_text_release(&in->undecoded);
    wire_text_release(&in->text);
    if (in->fault.cause != WIRE_OK)
        *fault = in->fault;
    return ok && in->fault.cause == WIRE_OK;
}

static void drop_front(wire_text *text, size_t count)
{
    if (count > 0)
        memmove(text->at, text->at + count, text->size - count + 1);
    text->size -= count;
}

static bool decode_more(line_reader *in)
{
    size_t undecoded = in->undecoded.size, decoded = in->text.size;
    if (!file_read_chunk(in->file, &in->undecoded, &in->fault))
        return false;
    in->done += in->undecoded.size - undecoded;
    wire_span rest = {in->undecoded.at, in->undecoded.size};
    if (in->decoder.size == 0 && wire_sniff_start(rest) == WIRE_SNIFFED_GZIP)
        return WIRE_FAIL(&in->fault, WIRE_INVALID, NULL,
                         "it is a gzip file; unpack it, or pipe it from zcat");
    if (!wire_decode_piece(&in->decoder, &rest, feof(in->file), &in->text, &in->fault))
        return false;
    drop_front(&in->undecoded, in->undecoded.size - rest.size);
    return !memchr(in->text.at + decoded, '\0', in->text.size - decoded) ||
           WIRE_FAIL(&in->fault, WIRE_INVALID, NULL,
                     "it is not text in UTF-8 or UTF-16; for raw bytes, name it .bin or give put "
                     "--format raw");
}

static void read_more(line_reader *in)
{
    drop_front(&in->text, in->kept - in->first);
    in->first = in->kept;
    in->has_ended = !decode_more(in) || feof(in->file);
    if (in->progress)
        in->progress(in->done, in->total);
}

bool lines_next(line_reader *in, wire_span *line)
{
    assert(in->next.offset >= in->kept);
    if (in->horizon && in->next.offset > in->horizon)
        return false;
    for (size_t length = 0; in->fault.cause == WIRE_OK; read_more(in)) {
        size_t start = in->next.offset - in->first, left = in->text.size - start;
        const char *at = in->text.at + start;
        length += strcspn(at + length, "\r\n");
        if (length + 1 >= left && !in->has_ended) /* a CR may have an LF after it */
            continue;
        *line = (wire_span){at, length};
        in->next.offset +=
            length + (length < left) + (at[length] == '\r' && at[length + 1] == '\n');
        in->next.lines += left > 0;
        return left > 0;
    }
    return false;
}

wire_span lines_since(const line_reader *in, text_place from)
{
    assert(from.offset >= in->kept && from.offset <= in->next.offset);
    return (wire_span){in->text.at + (from.offset - in->first), in->next.offset - from.offset};
}
