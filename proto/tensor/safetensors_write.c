#include "proto/tensor/safetensors_notes.h"

#include "base/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum { DATA_ALIGNMENT = 64 };

typedef struct hex {
    char text[17];
} hex;

static hex hex_of(uint64_t value)
{
    hex digits;
    snprintf(digits.text, sizeof digits.text, "%016" PRIx64, value);
    return digits;
}

static uint64_t hash_description(const wire_safetensor *tensor)
{
    const sc_layout *layout = &tensor->layout;
    const char *dtype = sc_dtypes[layout->dtype].name;
    const char *metadata = tensor->metadata ? tensor->metadata : "";
    uint64_t hash = (tensor->has_checksum ? tensor->checksum : 0) + (tensor->part != WIRE_WHOLE);
    hash = XXH3_64bits_withSeed(tensor->name, strlen(tensor->name), hash);
    hash = XXH3_64bits_withSeed(dtype, strlen(dtype), hash);
    hash = XXH3_64bits_withSeed(layout->shape, (size_t)layout->rank * sizeof(int64_t), hash);
    return XXH3_64bits_withSeed(metadata, strlen(metadata), hash);
}

uint64_t wire_safetensors_seal(const wire_safetensor *tensors, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += hash_description(&tensors[i]);
    return sum;
}

/* `name` is NULL for the keys without one. */
static void write_notes(const wire_safetensor *tensor, const char *name, wire_text *out)
{
    sc_dtype dtype = tensor->layout.dtype;
    hex checksum = hex_of(tensor->checksum);
    wire_name table = tensor->part ? wire_table_name(tensor->name) : (wire_name){""};
    const char *values[NOTE_KINDS] = {
        [NOTE_DTYPE] = is_complex(dtype) || !name ? sc_dtypes[dtype].name : NULL,
        [NOTE_CHECKSUM] = tensor->has_checksum ? checksum.text : NULL,
        [NOTE_METADATA] = tensor->metadata,
        [NOTE_PART] = tensor->part ? table.text : NULL,
    };
    for (note_kind kind = 0; kind < NOTE_KINDS; kind++) {
        if (!values[kind])
            continue;
        wire_text_printf(out, ",\"%s%s%s\":", note_keys[kind], name ? "." : "", name ? name : "");
        wire_text_quote(out, values[kind]);
    }
}

static void write_entry(const wire_safetensor *tensor, uint64_t *offset, wire_text *out)
{
    const sc_layout *layout = &tensor->layout;
    int64_t shape[SC_MAX_RANK + 1];
    memcpy(shape, layout->shape, sizeof layout->shape);
    shape[layout->rank] = 2;
    uint64_t begin = *offset;
    *offset += (uint64_t)sc_layout_bytes(layout);

    wire_text_add(out, ",");
    wire_text_quote(out, strcmp(tensor->name, NOTES) == 0 ? ESCAPED_NOTES : tensor->name);
    wire_text_printf(out, ":{\"dtype\":\"%s\",\"shape\":", sc_dtypes[layout->dtype].safetensors);
    wire_text_integers(out, shape, (size_t)layout->rank + is_complex(layout->dtype));
    wire_text_printf(out, ",\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", begin, *offset);
}

void wire_safetensors_write(const wire_safetensor *tensors, size_t count, wire_text *out)
{
    size_t start = out->size;
    /* Hugging Face's libraries refuse a file whose notes do not name a framework as "format". */
    wire_text_printf(out,
                     "%*s{\"" NOTES "\":{\"format\":\"pt\",\"" FORMAT_KEY "\":\"" FORMAT
                     "\",\"" SEAL_KEY "\":\"%s\"",
                     WIRE_SAFETENSORS_PREFIX, "",
                     hex_of(wire_safetensors_seal(tensors, count)).text);
    if (count == 1)
        write_notes(tensors, NULL, out);
    for (size_t i = 0; i < count; i++)
        write_notes(&tensors[i], tensors[i].name, out);
    wire_text_add(out, "}");

    uint64_t offset = 0;
    for (size_t i = 0; i < count; i++)
        write_entry(&tensors[i], &offset, out);
    wire_text_printf(out, "}%*s", (int)((start - out->size - 1) % DATA_ALIGNMENT), "");

    uint64_t length = out->size - start - WIRE_SAFETENSORS_PREFIX;
    if (!out->failed)
        memcpy(out->at + start, &length, sizeof length);
}
