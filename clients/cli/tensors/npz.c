#include "npz.h"

#include "base/layout.h"
#include "proto/tensor/sniff.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static bool fail_zip(zip_error_t *error, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s", zip_error_strerror(error));
}

static void fail_to_open(int code, const char *prefix, wire_fault *fault)
{
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    wire_fault_set(fault, WIRE_INVALID, NULL, "%s%s", prefix, zip_error_strerror(&error));
    zip_error_fini(&error);
}

bool npz_open(npz_reader *reader, int descriptor, wire_fault *fault)
{
    int code = ZIP_ER_OPEN, copy = dup(descriptor);
    *reader = (npz_reader){.zip = copy < 0 ? NULL : zip_fdopen(copy, 0, &code)};
    if (reader->zip)
        return true;
    if (copy >= 0)
        close(copy);
    fail_to_open(code, "it is damaged or cut short: ", fault);
    return false;
}

static void close_member(npz_reader *reader)
{
    if (reader->member)
        zip_fclose(reader->member);
    free(reader->rearranged);
    reader->member = NULL;
    reader->rearranged = NULL;
}

void npz_close(npz_reader *reader)
{
    close_member(reader);
    if (reader->zip)
        zip_discard(reader->zip);
}

static bool read_exactly(zip_file_t *file, void *out, size_t size, wire_fault *fault)
{
    zip_int64_t got = zip_fread(file, out, size);
    if (got < 0)
        return fail_zip(zip_file_get_error(file), fault);
    return (size_t)got == size || WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is cut short");
}

/* Leaves the file at the first element. */
static bool read_header(zip_file_t *file, wire_text *header, wire_fault *fault)
{
    char prefix[WIRE_NPY_PREFIX_SIZE] = "";
    if (zip_fread(file, prefix, sizeof prefix) < 0)
        return fail_zip(zip_file_get_error(file), fault);
    if (wire_sniff_start((wire_span){prefix, sizeof prefix}) != WIRE_SNIFFED_NPY)
        return WIRE_FAIL(
            fault, WIRE_INVALID, "format",
            "it is not a .npy file; a PyTorch file must first be saved as safetensors");
    size_t size;
    if (!wire_npy_header_size(prefix, &size, fault))
        return false;
    if (!wire_text_reserve(header, size))
        return WIRE_FAIL_MEMORY(fault, "the header");
    header->size = size;
    memcpy(header->at, prefix, sizeof prefix);
    return read_exactly(file, header->at + sizeof prefix, size - sizeof prefix, fault);
}

static npz_member understand(wire_span header, uint64_t size, const char *dtype, wire_npy *npy,
                             wire_fault *fault)
{
    sc_dtype named;
    if (!npy_choose_dtype(header, &dtype, fault) ||
        (dtype && !wire_dtype_parse(dtype, "dtype", &named, fault)))
        return NPZ_FAULTY;
    if (!wire_npy_read_header(header, dtype ? &named : NULL, npy, fault))
        return *fault->field && !dtype ? NPZ_UNFIT : NPZ_FAULTY; /* it blames the dtype or shape */
    if (size - header.size == (uint64_t)sc_layout_bytes(&npy->layout))
        return NPZ_ARRAY;
    wire_fault_set(fault, WIRE_INVALID, NULL,
                   "its dtype and shape make %" PRId64 " bytes, but it has %" PRIu64,
                   sc_layout_bytes(&npy->layout), size - header.size);
    return NPZ_FAULTY;
}

npz_member npz_describe(zip_t *zip, uint64_t member, const char *dtype, wire_npy *npy,
                        wire_fault *fault)
{
    zip_stat_t status;
    zip_file_t *file =
        zip_stat_index(zip, member, 0, &status) ? NULL : zip_fopen_index(zip, member, 0);
    if (!file) {
        fail_zip(zip_get_error(zip), fault);
        return NPZ_FAULTY;
    }
    wire_text header = {0};
    npz_member found;
    if (read_header(file, &header, fault))
        found = understand((wire_span){header.at, header.size}, status.size, dtype, npy, fault);
    else
        found = strcmp(fault->field, "format") == 0 ? NPZ_OTHER : NPZ_FAULTY;
    wire_text_release(&header);
    zip_fclose(file);
    return found;
}

/* libzip compares the checksum only on reaching the end. */
static bool check_end(zip_file_t *file, wire_fault *fault)
{
    zip_int64_t more = zip_fread(file, &(char){0}, 1);
    if (more < 0)
        return fail_zip(zip_file_get_error(file), fault);
    return more == 0 || WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is longer than its header says");
}

static bool rearrange(npz_reader *reader, const wire_npy *npy, wire_fault *fault)
{
    size_t size = (size_t)sc_layout_bytes(&npy->layout);
    reader->rearranged = malloc(size + 1);
    char *transposed = npy->fortran_order ? malloc(size + 1) : NULL;
    bool ok = ((reader->rearranged && (transposed || !npy->fortran_order)) ||
               WIRE_FAIL_MEMORY(fault, "an array in another order, which is read whole"));
    char *stored = transposed ? transposed : reader->rearranged;
    ok =
        ok && read_exactly(reader->member, stored, size, fault) && check_end(reader->member, fault);
    if (ok && npy->big_endian)
        wire_npy_swap(&npy->layout, stored);
    if (ok && transposed)
        wire_npy_transpose(&npy->layout, stored, reader->rearranged);
    free(transposed);
    return ok;
}

static bool open_member(npz_reader *reader, uint64_t member, const wire_npy *npy, wire_fault *fault)
{
    close_member(reader);
    reader->member = zip_fopen_index(reader->zip, member, 0);
    if (!reader->member)
        return fail_zip(zip_get_error(reader->zip), fault);
    wire_text header = {0};
    bool ok = read_header(reader->member, &header, fault);
    wire_text_release(&header);
    return ok && (!(npy->fortran_order || npy->big_endian) || rearrange(reader, npy, fault));
}

bool npz_read(npz_reader *reader, uint64_t member, const wire_npy *npy, uint64_t offset, void *out,
              size_t size, wire_fault *fault)
{
    if (offset == 0 && !open_member(reader, member, npy, fault))
        return false;
    if (reader->rearranged) {
        memcpy(out, reader->rearranged + offset, size);
        return true;
    }
    bool is_last = offset + size == (uint64_t)sc_layout_bytes(&npy->layout);
    return read_exactly(reader->member, out, size, fault) &&
           (!is_last || check_end(reader->member, fault));
}

bool npz_save(const char *path, const char *name, const host_tensor *tensor, wire_fault *fault)
{
    int code;
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, &code);
    if (!zip) {
        fail_to_open(code, "", fault);
        return false;
    }
    char header[WIRE_NPY_WRITTEN_MAX];
    char member[WIRE_NAME_MAX + sizeof ".npy"];
    snprintf(member, sizeof member, "%s.npy", name);
    zip_buffer_fragment_t parts[] = {
        {(zip_uint8_t *)header, wire_npy_write_header(&tensor->layout, header)},
        {tensor->data, (zip_uint64_t)sc_layout_bytes(&tensor->layout)}};
    zip_source_t *source = zip_source_buffer_fragment(zip, parts, 2, 0);
    bool is_added = source && zip_file_add(zip, member, source, 0) == 0;
    if (is_added && zip_set_file_compression(zip, 0, ZIP_CM_STORE, 0) == 0 && zip_close(zip) == 0)
        return true;
    fail_zip(zip_get_error(zip), fault);
    if (!is_added)
        zip_source_free(source);
    zip_discard(zip);
    return false;
}
