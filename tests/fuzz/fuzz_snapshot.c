/* A snapshot's files, read as a manifest and as a tensor's header, past the checksums. */
#include "fuzz.h"

#include "base/layout.h"
#include "server/persist/manifest.h"
#include "server/persist/safetensors.h"

static bool check_listing(void *context, const st_listing *listing)
{
    (void)context;
    st_file_name name = st_file_name_of(listing);
    st_listing again;
    REQUIRE(name.text[0] != '.' && !strchr(name.text, '/'));
    REQUIRE(st_file_name_parse(name.text, &again) && again.serial == listing->serial &&
            strcmp(again.name, listing->name) == 0);
    return true;
}

static void read_manifest(const uint8_t *data, size_t size)
{
    FILE *file = fmemopen((void *)data, size, "r");
    REQUIRE(file);
    wire_fault fault = {0};
    st_manifest_info info;
    REQUIRE(st_manifest_read(file, check_listing, NULL, &info, &fault) ||
            fault.cause == WIRE_INVALID);
    fclose(file);
}

/* What is accepted must be written back to the same effect. */
static void read_header(wire_span bytes)
{
    wire_fault fault;
    st_header header = {.name = "x"};
    json_t *owner = st_header_read(bytes, &header, &fault);
    if (!owner)
        return;
    wire_text written = {0};
    st_header_write(&header, &written);
    size_t size;
    REQUIRE(st_header_size(written.at, &size) && size == written.size);

    st_header again = {.name = "x"};
    json_t *second = st_header_read((wire_span){written.at, size}, &again, &fault);
    REQUIRE(second && sc_layout_equal(&header.layout, &again.layout) &&
            header.checksum == again.checksum);
    REQUIRE(header.metadata ? strcmp(header.metadata, again.metadata) == 0 : !again.metadata);
    json_decref(second);
    json_decref(owner);
    wire_text_release(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < ST_HEADER_PREFIX)
        return 0;
    read_manifest(data, size);
    read_header((wire_span){(const char *)data, size});
    return 0;
}
