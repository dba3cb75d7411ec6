#include "server/persist/safetensors.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "server/persist/manifest.h"

#include <inttypes.h>
#include <string.h>

enum { DATA_ALIGNMENT = 64 };

/* A complex tensor is written as pairs of its parts, along one more axis. */
static bool is_complex(sc_dtype dtype)
{
    return sc_dtypes[dtype].kind == SC_KIND_COMPLEX;
}

/* The format reserves the key __metadata__, which is a valid name. No name has a tilde. */
static const char *key_of(const char *name)
{
    return strcmp(name, "__metadata__") == 0 ? "__metadata__~" : name;
}

void st_header_write(const st_header *header, wire_text *out)
{
    const sc_layout *layout = &header->layout;
    int64_t shape[SC_MAX_RANK + 1];
    memcpy(shape, layout->shape, sizeof layout->shape);
    shape[layout->rank] = 2;

    size_t start = out->size;
    wire_text_printf(out,
                     "%*s{\"__metadata__\":{\"scatterd.format\":\"" ST_SNAPSHOT_FORMAT
                     "\",\"scatterd.dtype\":\"%s\",\"scatterd.xxh3\":\"%016" PRIx64 "\"",
                     ST_HEADER_PREFIX, "", sc_dtypes[layout->dtype].name, header->checksum);
    if (header->metadata) {
        wire_text_add(out, ",\"scatterd.metadata\":");
        wire_text_quote(out, header->metadata);
    }
    wire_text_printf(out, "},\"%s\":{\"dtype\":\"%s\",\"shape\":", key_of(header->name),
                     sc_dtypes[layout->dtype].safetensors);
    wire_text_integers(out, shape, layout->rank + is_complex(layout->dtype));
    wire_text_printf(out, ",\"data_offsets\":[0,%" PRId64 "]}}", sc_layout_bytes(layout));
    wire_text_printf(out, "%*s", (int)((start - out->size) % DATA_ALIGNMENT), "");

    uint64_t length = out->size - start - ST_HEADER_PREFIX;
    if (!out->failed)
        memcpy(out->at + start, &length, ST_HEADER_PREFIX);
}

bool st_header_size(const char prefix[ST_HEADER_PREFIX], size_t *size)
{
    uint64_t length;
    memcpy(&length, prefix, ST_HEADER_PREFIX);
    *size = ST_HEADER_PREFIX + length;
    return length <= ST_HEADER_MAX;
}

static bool read_layout(const char *dtype_name, const char *code, const json_t *sizes,
                        sc_layout *layout)
{
    sc_dtype dtype;
    if (!sc_dtype_parse(dtype_name, &dtype) || strcmp(code, sc_dtypes[dtype].safetensors) != 0 ||
        !json_is_array(sizes))
        return false;
    size_t rank = json_array_size(sizes);
    if (is_complex(dtype) && (rank == 0 || json_integer_value(json_array_get(sizes, --rank)) != 2))
        return false;
    if (rank > SC_MAX_RANK)
        return false;

    int64_t shape[SC_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++) {
        const json_t *size = json_array_get(sizes, axis);
        shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return sc_layout_init(layout, dtype, (int)rank, shape, NULL) == SC_OK;
}

bool st_is_metadata(const char *text)
{
    json_t *parsed = json_loads(text, JSON_ALLOW_NUL, NULL);
    bool is_object = json_is_object(parsed);
    json_decref(parsed);
    return is_object;
}

static bool read_fields(json_t *root, st_header *header)
{
    const char *format;
    const char *dtype;
    const char *checksum;
    const char *code;
    json_t *shape;
    json_int_t begin;
    json_int_t end;
    header->metadata = NULL;
    return json_unpack(root, "{s{ssssss s?s} s{ss so s[II!]}!}", "__metadata__", "scatterd.format",
                       &format, "scatterd.dtype", &dtype, "scatterd.xxh3", &checksum,
                       "scatterd.metadata", &header->metadata, key_of(header->name), "dtype", &code,
                       "shape", &shape, "data_offsets", &begin, &end) == 0 &&
           strcmp(format, ST_SNAPSHOT_FORMAT) == 0 && st_hex_parse(checksum, &header->checksum) &&
           read_layout(dtype, code, shape, &header->layout) && begin == 0 &&
           end == sc_layout_bytes(&header->layout) &&
           (!header->metadata || st_is_metadata(header->metadata));
}

json_t *st_header_read(wire_span bytes, st_header *header, wire_fault *fault)
{
    json_t *root = json_loadb(bytes.at + ST_HEADER_PREFIX, bytes.size - ST_HEADER_PREFIX,
                              JSON_REJECT_DUPLICATES, NULL);
    if (root && read_fields(root, header))
        return root;
    json_decref(root);
    wire_fault_set(
        fault, WIRE_INVALID, NULL,
        "damaged: its header does not describe tensor \"%s\" in format " ST_SNAPSHOT_FORMAT,
        header->name);
    return NULL;
}
