#include "fixture.h"

#include "base/layout.h"
#include "proto/tensor/encoder.h"
#include "support/raw.h"

const st_caller anyone;

static sc_status infer_same(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[0];
    return SC_OK;
}

static sc_status hold(const sc_compute *compute, sc_error *error)
{
    (void)error;
    gate *door;
    memcpy(&door, &compute->signature->attrs[0].as.integer, sizeof(void *));
    door->entered++;
    AWAIT(door->open);
    memcpy(compute->output, compute->inputs[0], sc_layout_bytes(compute->signature->output));
    return SC_OK;
}

static const sc_port hold_input = {.name = "x", .dtypes = SC_ALL_DTYPES};
static const sc_attr hold_attr = {.name = "gate", .kind = SC_VALUE_INT};
static const sc_op hold_op = {.abi_version = SC_OP_ABI_VERSION,
                              .flags = SC_OP_INPLACE,
                              .name = "Hold",
                              .inputs = &hold_input,
                              .input_count = 1,
                              .output = {.name = "y", .dtypes = SC_ALL_DTYPES},
                              .attrs = &hold_attr,
                              .attr_count = 1,
                              .infer_shape = infer_same,
                              .compute = hold};

static uint64_t or_else(uint64_t given, uint64_t fallback)
{
    return given ? given : fallback;
}

st_state *state_with(st_limits limits)
{
    limits = (st_limits){or_else(limits.memory, 512 * MIB),
                         or_else(limits.tensors, MIB),
                         or_else(limits.executors, MIB),
                         or_else(limits.streams, MIB),
                         or_else(limits.queued, MIB),
                         or_else(limits.work, INT64_MAX),
                         limits.idle_seconds > 0 ? limits.idle_seconds : 3600,
                         .key_bytes = MIB,
                         .key_ttl_ms = 3600000};
    wire_fault fault;
    st_state *state = st_state_create(&limits, 2, &fault);
    REQUIRE(state && sc_op_register(st_state_runtime(state), &hold_op, 100, NULL) == SC_OK);
    return state;
}

void state_finish(st_state *state)
{
    REQUIRE(st_state_drain(state, PATIENCE_SECONDS));
    st_page page = {.more = true};
    wire_fault fault;
    for (bool more = true; more; st_page_release(state, &page)) {
        REQUIRE(st_tensor_list(state, &anyone, NULL, NULL, 1000, &page, &fault));
        for (size_t i = 0; i < page.count; i++)
            outcome(erase(state, page.tensors[i].name));
        more = page.more;
    }

    st_state *fresh = state_with((st_limits){0});
    const sc_op *op; /* those that the test registered take memory too */
    for (size_t i = 0; (op = sc_op_at(st_state_runtime(state), i)); i++)
        sc_op_register(st_state_runtime(fresh), op, 0, NULL);
    st_stats stats = st_state_stats(state);
    assert_int_equal(stats.tensor_bytes, 0);
    if (stats.executors == 0 && stats.streams == 0)
        AWAIT(st_state_stats(state).memory.used == st_state_stats(fresh).memory.used);
    st_state_destroy(fresh);
    st_state_destroy(state);
}

/* Starting */

static pending *blank(void)
{
    pending *operation = calloc(1, sizeof *operation);
    REQUIRE(operation);
    return operation;
}

static json_t *parse(pending *operation, char *text, wire_document_kind kind)
{
    wire_fault fault;
    operation->text = text;
    operation->document =
        wire_document_parse((wire_span){text, strlen(text)}, kind, NULL, NULL, &fault);
    REQUIRE(operation->document);
    return wire_document_root(operation->document);
}

static void read_operand(const pending *operation, const char *field, wire_operand *operand)
{
    wire_fault fault;
    json_t *value = json_object_get(wire_document_root(operation->document), field);
    REQUIRE(!value || wire_operand_read(operation->document, value, field, NULL, operand, &fault));
}

__attribute__((format(printf, 2, 0))) static pending *read_call(const sc_op *op, const char *format,
                                                                va_list arguments)
{
    pending *operation = blank();
    json_t *root = parse(operation, raw_quoted(format, arguments), WIRE_DOCUMENT_CALL);
    json_t *size = json_object_get(root, "workspace_size");
    operation->launch = (st_launch){.has_workspace_size = size != NULL,
                                    .workspace_size = json_integer_value(size),
                                    .stream = json_string_value(json_object_get(root, "stream")),
                                    .read_stored = true};
    read_operand(operation, "workspace", &operation->launch.workspace);

    st_call *self = &operation->call;
    *self = (st_call){.op = op,
                      .inplace = json_is_true(json_object_get(root, "inplace")),
                      .ttl = json_number_value(json_object_get(root, "ttl"))};
    read_operand(operation, "out", &self->out);
    for (size_t i = 0; op && i < op->input_count; i++)
        read_operand(operation, op->inputs[i].name, &self->inputs[i]);
    for (size_t i = 0; op && i < op->attr_count; i++) {
        json_t *value = json_object_get(root, op->attrs[i].name);
        if (value)
            self->args[self->arg_count++] =
                json_is_string(value)
                    ? (sc_arg){op->attrs[i].name, SC_STRING(json_string_value(value))}
                    : (sc_arg){op->attrs[i].name, SC_INT(json_integer_value(value))};
    }
    return operation;
}

pending *call(st_state *state, const char *op, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pending *operation = read_call(sc_op_find(st_state_runtime(state), op), format, arguments);
    va_end(arguments);
    st_call_run(state, &anyone, &operation->call, &operation->launch, &operation->result);
    return operation;
}

pending *draft(st_state *state, const char *op, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pending *operation = read_call(sc_op_find(st_state_runtime(state), op), format, arguments);
    va_end(arguments);
    return operation;
}

pending *plan(st_state *state, const char *op, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pending *operation = read_call(sc_op_find(st_state_runtime(state), op), format, arguments);
    va_end(arguments);
    json_t *repeatable = json_object_get(wire_document_root(operation->document), "repeatable");
    st_executor_create(state, &anyone, &operation->call, json_is_true(repeatable),
                       &operation->result);
    return operation;
}

pending *execute(st_state *state, const char *id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pending *operation = read_call(NULL, format, arguments);
    va_end(arguments);
    st_executor_run(state, &anyone, id, &operation->launch, &operation->result);
    return operation;
}

pending *put_if(st_state *state, const char *name, st_condition condition, double ttl,
                const char *json)
{
    return put_as(state, &anyone, name, condition, ttl, json);
}

pending *put_as(st_state *state, const st_caller *caller, const char *name, st_condition condition,
                double ttl, const char *json)
{
    pending *operation = blank();
    char *text = strdup(json);
    REQUIRE(text);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *root = parse(operation, text, WIRE_DOCUMENT_TENSOR);
    wire_tensor tensor;
    wire_fault *fault = &operation->result.fault;
    wire_table_settings settings = {0};
    REQUIRE(wire_member(root, "keyed")
                ? wire_keyed_upload_read(operation->document, root, &tensor, &settings, fault)
                : wire_tensor_read(operation->document, root, NULL, NULL, &tensor, fault));

    st_put *self = &operation->put;
    *self = (st_put){name,
                     tensor.layout,
                     .ttl = ttl,
                     .condition = condition,
                     .random = tensor.random,
                     .settings = settings};
    uint64_t size = sc_layout_bytes(&tensor.layout);
    if (!st_buffer_resize(st_state_memory(state), &self->buffer, size, fault))
        return operation;
    REQUIRE(size == 0 || wire_tensor_decode(&tensor, self->buffer.data, fault));
    char *metadata = tensor.metadata ? json_dumps(tensor.metadata, JSON_COMPACT) : NULL;
    self->metadata = metadata;
    st_tensor_put(state, caller, self, &operation->result);
    /* The document is done with, so its text can stand for the metadata until the end. */
    wire_document_destroy(operation->document);
    operation->document = NULL;
    free(text);
    operation->text = metadata;
    return operation;
}

pending *get(st_state *state, const char *name)
{
    pending *operation = blank();
    st_tensor_get(state, &anyone, name, NULL, ALWAYS, true, &operation->result);
    return operation;
}

pending *erase(st_state *state, const char *name)
{
    pending *operation = blank();
    st_tensor_delete(state, &anyone, name, ALWAYS, &operation->result);
    return operation;
}

pending *synchronize(st_state *state, const char *id)
{
    pending *operation = blank();
    st_stream_synchronize(state, &anyone, id, &operation->result);
    return operation;
}

/* Ending */

static st_result take(pending *operation)
{
    /* A PUT whose buffer was refused never began. */
    if (operation->result.allocator)
        st_result_wait(&operation->result);
    st_result result = operation->result;
    wire_document_destroy(operation->document);
    free(operation->text);
    free(operation);
    return result;
}

st_result outcome(pending *operation)
{
    st_result result = take(operation);
    st_result_release(&result);
    return result;
}

st_reader *reader_of(pending *operation)
{
    st_result result = take(operation);
    st_reader *reader = result.reader;
    REQUIRE(reader);
    result.reader = NULL;
    st_result_release(&result);
    return reader;
}

static bool read_piece(void *reader, uint64_t offset, void *out, size_t size)
{
    return st_reader_read(reader, offset, out, size);
}

short_text values_of(pending *operation)
{
    st_result result = take(operation);
    short_text text = short_format("%s", result.fault.message);
    if (result.reader) {
        wire_encoding encoding = {WIRE_FORMAT_VALUES, result.tensor.layout, .data_only = true,
                                  .read = read_piece, .context = result.reader};
        wire_encoder *encoder = wire_encoder_create(&encoding, NULL, &result.fault);
        REQUIRE(encoder);
        int64_t length = wire_encoder_pull(encoder, text.text, sizeof text.text - 1);
        REQUIRE(length >= 0);
        text.text[length] = '\0';
        wire_encoder_destroy(encoder);
    }
    st_result_release(&result);
    return text;
}

/* All in one */

st_result put(st_state *state, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *json = raw_quoted(format, arguments);
    va_end(arguments);
    st_result result = outcome(put_if(state, name, ALWAYS, 0, json));
    free(json);
    REQUIRE(result.fault.cause == WIRE_OK);
    return result;
}

st_result patch(st_state *state, const char *name, uint64_t offset, const void *bytes, size_t size)
{
    pending *operation = blank();
    st_patch change = {.name = name, .offset = offset, .bytes = bytes, .size = size};
    st_tensor_patch(state, &anyone, &change, &operation->result);
    return outcome(operation);
}

bool exists(st_state *state, const char *name)
{
    st_page page;
    wire_fault fault;
    REQUIRE(st_tensor_list(state, &anyone, name, NULL, 1, &page, &fault));
    bool found = page.count == 1 && strcmp(page.tensors[0].name, name) == 0;
    st_page_release(state, &page);
    return found;
}

const st_tensor *stored(st_state *state, const char *name)
{
    st_store *store = st_state_store(state);
    st_store_lock(store);
    const st_tensor *tensor = st_store_find(store, name);
    st_store_unlock(store);
    return tensor;
}

st_id new_stream(st_state *state)
{
    st_id id;
    wire_fault fault;
    REQUIRE(st_stream_create(state, &anyone, &id, &fault));
    return id;
}

void assert_fault_at(wire_fault fault, wire_cause cause, const char *part, const char *file,
                     int line)
{
    assert_contains_at(fault.message, part, file, line);
    _assert_int_equal(fault.cause, cause, file, line);
}
