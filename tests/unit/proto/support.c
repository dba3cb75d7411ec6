#include "support.h"

#include "proto/tensor/params.h"

uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

void fill_random(void *bytes, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)next_random(&seed);
}

wire_span span_of(const char *string)
{
    return (wire_span){string, strlen(string)};
}

wire_span json(const char *text)
{
    static char buffer[1024];
    size_t size = strlen(text);
    assert_in_range(size, 0, sizeof buffer);
    /* At the very end, where a sanitizer notices a read past it. */
    char *copy = buffer + sizeof buffer - size;
    for (size_t i = 0; i < size; i++)
        copy[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    return (wire_span){copy, size};
}

void assert_mentions(const wire_fault *fault, const char *words)
{
    if (!strstr(fault->message, words))
        fail_msg("expected <%s> in <%s>", words, fault->message);
}

static void *meter_allocate(void *context, size_t size)
{
    meter *self = context;
    if (++self->requests == self->fail_at)
        return NULL;
    self->live++;
    self->total_bytes += size;
    return malloc(size);
}

static void meter_release(void *context, void *memory)
{
    ((meter *)context)->live--;
    free(memory);
}

void meter_start(meter *self, size_t fail_at)
{
    *self = (meter){.allocator = {meter_allocate, meter_release, self}, .fail_at = fail_at};
}

static bool resize(void *context, size_t size, void **memory, wire_fault *fault)
{
    upload_result *result = context;
    result->peak = size > result->peak ? size : result->peak;
    if (size > 64 << 20)
        return WIRE_FAIL_MEMORY(fault, "the test's tensor");
    char *resized = realloc(result->bytes, size ? size : 1);
    assert_non_null(resized);
    *memory = result->bytes = resized;
    result->size = size;
    return true;
}

static bool zeros(void *context, size_t size, void **memory, wire_fault *fault)
{
    ((upload_result *)context)->zeroed = true;
    return resize(context, size, memory, fault) && memset(*memory, 0, size);
}

upload_result upload(wire_span body, upload_call call)
{
    upload_result result = {0};
    wire_upload_options options = {.dtype = call.dtype,
                                   .shape = call.shape,
                                   .length = call.length_unknown ? WIRE_UNKNOWN_SIZE : body.size,
                                   .limits = call.limits,
                                   .sink = {resize, &result, zeros},
                                   .allocator = call.allocator};
    wire_upload *decoder = wire_upload_create(&options, &result.fault);
    result.ok = decoder != NULL;
    while (result.ok && body.size > 0) {
        size_t size = call.chunk && call.chunk < body.size ? call.chunk : body.size;
        result.ok = wire_upload_feed(decoder, body.at, size, &result.fault);
        wire_span_skip(&body, size);
    }
    json_t *metadata = NULL;
    result.quick = result.ok && wire_upload_is_quick(decoder);
    result.ok = result.ok && wire_upload_finish(decoder, &result.layout, &metadata, &result.fault);
    result.metadata_keys = json_object_size(metadata);
    wire_upload_destroy(decoder);
    return result;
}

enum { WAYS = 8 };

static upload_result upload_in_way(wire_span body, upload_call call, int way)
{
    static const size_t chunks[WAYS / 2] = {0, 1, 7, 101};
    call.chunk = chunks[way / 2];
    call.length_unknown = way % 2;
    return upload(body, call);
}

void assert_uploads(wire_span body, upload_call call, const char *shape, const void *bytes,
                    size_t size)
{
    for (int way = 0; way < WAYS; way++) {
        upload_result result = upload_in_way(body, call, way);
        if (!result.ok)
            fail_msg("%s: %s", wire_excerpt_of(body.at, body.size).text, result.fault.message);
        assert_string_equal(wire_shape_param_of(&result.layout).text, shape);
        assert_int_equal(result.size, size);
        assert_memory_equal(result.bytes, bytes, size);
        free(result.bytes);
    }
}

void assert_upload_refused(wire_span body, upload_call call, const char *words)
{
    for (int way = 0; way < WAYS; way++) {
        upload_result result = upload_in_way(body, call, way);
        free(result.bytes);
        if (result.ok)
            fail_msg("accepted, though <%s> was expected", words);
        assert_mentions(&result.fault, words);
        assert_int_equal(result.fault.cause, WIRE_INVALID);
    }
}
