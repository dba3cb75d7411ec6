#include "answer.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/params.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void scd_answer_reset(scd_answer *answer)
{
    wire_document_destroy(answer->document);
    wire_text_release(&answer->text);
    free(answer->tensor.pairs);
    free(answer->outputs);
    *answer = (scd_answer){
        .reply = {.message = answer->message,
                  .field = answer->field,
                  .text = "",
                  .etag = answer->etag,
                  .instance = answer->instance,
                  .call = -1},
    };
}

scd_status scd_answer_fail(scd_answer *answer, scd_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(answer->message, sizeof answer->message, format, arguments);
    va_end(arguments);
    answer->reply.tensor = NULL;
    answer->reply.status = status;
    return status;
}

scd_status scd_answer_malformed(scd_answer *answer, const char *what)
{
    return scd_answer_fail(answer, SCD_ERR_REPLY, "cannot read %s from the reply \"%s\"", what,
                           wire_excerpt_of(answer->reply.text, answer->reply.text_size).text);
}

void scd_keep_header(wire_span line, const char *name, char *value, size_t capacity)
{
    size_t start = strlen(name) + 1;
    if (line.size < start || line.at[start - 1] != ':' ||
        strncasecmp(line.at, name, start - 1) != 0)
        return;
    while (start < line.size && line.at[start] == ' ')
        start++;
    while (line.size > start && (unsigned char)line.at[line.size - 1] <= ' ')
        line.size--;
    snprintf(value, capacity, "%.*s", (int)(line.size - start), line.at + start);
}

void scd_answer_note_header(scd_answer *answer, wire_span line)
{
    scd_keep_header(line, "ETag", answer->etag, sizeof answer->etag);
    scd_keep_header(line, "Scatterd-Instance", answer->instance, sizeof answer->instance);
    scd_keep_header(line, "Scatterd-Store", answer->store, sizeof answer->store);
    scd_keep_header(line, "Scatterd-Role", answer->role, sizeof answer->role);
    scd_keep_header(line, "Scatterd-Term", answer->term, sizeof answer->term);
    scd_keep_header(line, "Scatterd-Position", answer->position, sizeof answer->position);
    scd_keep_header(line, WIRE_HEADER_JSON_LENGTH, answer->json_length, sizeof answer->json_length);
}

/* Faulting in small pages takes longer than filling them, so a large result gets huge ones. */
static void *allocate_result(size_t size)
{
    if (size < 4 * HUGE_PAGE)
        return malloc(size ? size : 1);
    void *memory;
    if (posix_memalign(&memory, HUGE_PAGE, size) != 0)
        return NULL;
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

scd_status scd_answer_make_room(scd_answer *answer, scd_buffer *buffer, size_t bytes)
{
    if (!buffer->data) {
        buffer->data = allocate_result(bytes);
        buffer->capacity = buffer->data ? bytes : 0;
    }
    if (!buffer->data)
        return scd_answer_fail(answer, SCD_ERR_REPLY, "no memory for %zu bytes", bytes);
    if (bytes > buffer->capacity)
        return scd_answer_fail(answer, SCD_ERR_REPLY,
                               "the tensor has %zu bytes, but the buffer holds %zu", bytes,
                               buffer->capacity);
    return SCD_OK;
}

json_t *scd_answer_parse(scd_answer *answer, wire_document_kind kind)
{
    wire_fault fault;
    const wire_limits limits = {.envelope = (size_t)1 << 30}; /* enough for any reply */
    wire_span text = {answer->reply.text, answer->reply.text_size};
    answer->document = wire_document_parse(text, kind, &limits, NULL, &fault);
    if (answer->document)
        return wire_document_root(answer->document);
    scd_answer_fail(answer, SCD_ERR_REPLY, "cannot read the reply: %s", fault.message);
    return NULL;
}

scd_status scd_answer_describe(scd_answer *answer, const char *member)
{
    json_t *root = scd_answer_parse(answer, member ? WIRE_DOCUMENT_CALL : WIRE_DOCUMENT_TENSOR);
    if (!root)
        return answer->reply.status;
    json_t *object = member ? json_object_get(root, member) : root;
    if (!scd_read_description(answer->document, object, &answer->tensor))
        return scd_answer_malformed(answer, "a tensor");
    answer->tensor.info.etag = answer->etag;
    answer->reply.tensor = &answer->tensor.info;
    return SCD_OK;
}

bool scd_read_layout(const wire_document *document, const json_t *object, sc_layout *layout)
{
    const char *dtype_name = json_string_value(json_object_get(object, "dtype"));
    const json_t *sizes = json_object_get(object, "shape");
    sc_dtype dtype;
    int rank;
    int64_t shape[SC_MAX_RANK];
    wire_fault fault;
    return dtype_name && sizes && sc_dtype_parse(dtype_name, &dtype) &&
           wire_read_sizes(document, sizes, "shape", &rank, shape, &fault) &&
           sc_layout_init(layout, dtype, rank, shape, NULL) == SC_OK;
}

static bool read_metadata(json_t *metadata, scd_description *description)
{
    if (json_object_size(metadata) == 0)
        return true;
    description->pairs = calloc(json_object_size(metadata), sizeof *description->pairs);
    if (!description->pairs)
        return false;
    description->info.metadata = description->pairs;
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        scd_pair pair = {json_object_iter_key(at), json_string_value(json_object_iter_value(at))};
        if (!pair.value)
            return false;
        description->pairs[description->info.metadata_count++] = pair;
    }
    return true;
}

static void read_traits(const json_t *object, scd_tensor_info *info)
{
    const json_t *parts = json_object_get(object, "parts"),
                 *keyed = json_object_get(object, "keyed");
    const json_t *admit = json_object_get(keyed, "admit");
    for (size_t i = 0; i + 1 < SC_COUNT_OF(info->parts); i++)
        info->parts[i] = json_string_value(json_array_get(parts, i));
    info->is_keyed = keyed != NULL;
    info->max_rows = (uint64_t)json_integer_value(json_object_get(keyed, "max_rows"));
    info->admit = admit ? json_number_value(admit) : info->is_keyed;
}

bool scd_read_description(const wire_document *document, const json_t *object,
                          scd_description *description)
{
    const char *name = json_string_value(json_object_get(object, "name"));
    const char *etag = json_string_value(json_object_get(object, "etag"));
    *description = (scd_description){.info = {name ? name : "", .etag = etag ? etag : ""}};
    if (!scd_read_layout(document, object, &description->info.layout))
        return false;
    description->info.bytes = (uint64_t)sc_layout_bytes(&description->info.layout);
    read_traits(object, &description->info);
    return read_metadata(json_object_get(object, "metadata"), description);
}
