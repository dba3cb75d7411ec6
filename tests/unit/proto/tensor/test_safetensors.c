#include "support.h"

#include "proto/tensor/safetensors.h"

static const wire_safetensor samples[] = {
    {"pairs", {SC_COMPLEX128, 1, .shape = {3}}, .has_checksum = true, 0x0123456789abcdef},
    {"table",
     {SC_FLOAT32, 2, .shape = {4, 2}},
     "{\"by\":\"\\\"\xc3\xa9\\\"\"}",
     .has_checksum = true,
     1},
    {"empty", {SC_INT32, 2, .shape = {0, 3}}, .has_checksum = true, UINT64_MAX},
    {"__metadata__", {SC_BOOL, 0, .shape = {0}}, .metadata = "{}"},
    {"table:ids", {SC_INT64, 1, .shape = {0}}, .part = WIRE_IDS, .has_checksum = true, 2},
};

static uint64_t data_size(const wire_safetensor *tensors, size_t count)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += (uint64_t)sc_layout_bytes(&tensors[i].layout);
    return size;
}

/* `header` is followed by `data` bytes in the file. */
static bool read_back(const wire_text *header, uint64_t data, const sc_allocator *allocator,
                      wire_safetensors *file, wire_fault *fault)
{
    size_t size;
    *file = (wire_safetensors){0};
    return wire_safetensors_header_size(header->at, header->size + data, &size, fault) &&
           size <= header->size &&
           wire_safetensors_read((wire_span){header->at, size}, header->size + data, allocator,
                                 file, fault);
}

static void assert_describes(const wire_safetensors *file, const wire_safetensor *tensors,
                             size_t count, uint64_t start)
{
    assert_int_equal(file->count, count);
    for (size_t i = 0; i < count; i++) {
        const wire_safetensor *got = &file->tensors[i], *put = &tensors[i];
        assert_string_equal(got->name, put->name);
        assert_int_equal(got->layout.dtype, put->layout.dtype);
        assert_int_equal(got->layout.rank, put->layout.rank);
        assert_memory_equal(got->layout.shape, put->layout.shape,
                            put->layout.rank * sizeof(int64_t));
        assert_string_equal(got->metadata ? got->metadata : "", put->metadata ? put->metadata : "");
        assert_int_equal(got->has_checksum, put->has_checksum);
        assert_int_equal(got->checksum, put->checksum);
        assert_int_equal(got->offset, start);
        start += data_size(put, 1);
    }
}

static void assert_round_trip(const wire_safetensor *tensors, size_t count)
{
    wire_text header = {0};
    wire_safetensors file;
    wire_fault fault;
    wire_safetensors_write(tensors, count, &header);
    assert_int_equal(header.size % 64, 0);
    assert_true(read_back(&header, data_size(tensors, count), NULL, &file, &fault));
    assert_describes(&file, tensors, count, header.size);
    wire_safetensors_release(&file);
    wire_text_release(&header);
}

static void what_is_written_is_read(void **state)
{
    (void)state;
    for (size_t i = 0; i < SC_COUNT_OF(samples); i++) {
        assert_round_trip(&samples[i], 1);
        assert_round_trip(samples, i);
    }
    assert_round_trip(samples, SC_COUNT_OF(samples));
}

static void one_tensor_has_its_notes_with_and_without_its_name(void **state)
{
    (void)state;
    wire_text header = {0};
    wire_safetensors_write(&samples[1], 1, &header);
    const char *notes[] = {"'format':'pt'",
                           "'scatterd.format':'1'",
                           "'scatterd.dtype':'float32'",
                           "'scatterd.xxh3':'0000000000000001'",
                           "'scatterd.xxh3.table':'0000000000000001'",
                           "'scatterd.metadata':'{",
                           "'scatterd.metadata.table':'{"};
    for (size_t i = 0; i < SC_COUNT_OF(notes); i++) {
        wire_span note = json(notes[i]);
        assert_non_null(memmem(header.at, header.size, note.at, note.size));
    }
    wire_text_release(&header);
}

static void the_size_does_not_depend_on_checksums(void **state)
{
    (void)state;
    char name[65] = "";
    for (size_t length = 0; length + 1 < sizeof name; length++) {
        name[length] = 'a';
        wire_text low = {0}, high = {0};
        wire_safetensor tensor = {name, samples[0].layout, .has_checksum = true};
        wire_safetensors_write(&tensor, 1, &low);
        tensor.checksum = UINT64_MAX;
        wire_safetensors_write(&tensor, 1, &high);
        assert_int_equal(low.size, high.size);
        wire_text_release(&low);
        wire_text_release(&high);
    }
}

static void a_released_snapshot_file_is_read(void **state)
{
    (void)state;
    wire_span text = json("{'__metadata__':{'scatterd.format':'1','scatterd.dtype':'complex128',"
                          "'scatterd.xxh3':'0123456789abcdef'},"
                          "'pairs':{'dtype':'F64','shape':[3,2],'data_offsets':[0,48]}}  ");
    wire_text header = {0};
    wire_text_append(&header, &(uint64_t){text.size}, WIRE_SAFETENSORS_PREFIX);
    wire_text_append(&header, text.at, text.size);
    wire_safetensors file;
    wire_fault fault;
    assert_true(read_back(&header, 48, NULL, &file, &fault));
    assert_describes(&file, samples, 1, header.size);
    assert_true(wire_safetensor_verify(file.tensors, samples[0].checksum, &fault));
    assert_false(wire_safetensor_verify(file.tensors, samples[0].checksum + 1, &fault));
    assert_mentions(&fault, "do not match their checksum");
    wire_safetensors_release(&file);
    wire_text_release(&header);
}

static void assert_no_flip_misleads(const wire_safetensor *tensors, size_t count)
{
    wire_text header = {0};
    wire_safetensors_write(tensors, count, &header);
    unsigned char *bytes = (unsigned char *)header.at;
    for (size_t bit = 0; bit < 8 * header.size; bit++) {
        wire_safetensors file;
        wire_fault fault;
        bytes[bit / 8] ^= 1U << bit % 8;
        if (read_back(&header, data_size(tensors, count), NULL, &file, &fault))
            assert_describes(&file, tensors, count, header.size);
        bytes[bit / 8] ^= 1U << bit % 8;
        wire_safetensors_release(&file);
    }
    wire_text_release(&header);
}

static void a_flipped_bit_is_refused_or_changes_nothing(void **state)
{
    (void)state;
    assert_no_flip_misleads(samples, SC_COUNT_OF(samples));
    for (size_t i = 0; i < SC_COUNT_OF(samples); i++)
        assert_no_flip_misleads(&samples[i], 1);
}

static void a_lack_of_memory_is_not_called_damage(void **state)
{
    (void)state;
    wire_text header = {0};
    wire_safetensors_write(samples, SC_COUNT_OF(samples), &header);
    bool is_read = false;
    size_t fail_at = 0;
    while (!is_read) {
        meter memory;
        wire_safetensors file;
        wire_fault fault;
        meter_start(&memory, ++fail_at);
        is_read = read_back(&header, data_size(samples, SC_COUNT_OF(samples)), &memory.allocator,
                            &file, &fault);
        assert_true(is_read || fault.cause == WIRE_NO_SPACE);
        wire_safetensors_release(&file);
        assert_int_equal(memory.live, 0);
    }
    assert_true(fail_at > 3);
    wire_text_release(&header);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(one_tensor_has_its_notes_with_and_without_its_name),
        cmocka_unit_test(the_size_does_not_depend_on_checksums),
        cmocka_unit_test(a_released_snapshot_file_is_read),
        cmocka_unit_test(a_flipped_bit_is_refused_or_changes_nothing),
        cmocka_unit_test(a_lack_of_memory_is_not_called_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
