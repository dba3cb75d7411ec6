/*
 * The daemon's own parsers. The first line is a request's target, the second the value of a header
 * or a flag, and the rest the body of an operator call, which is run if it is accepted. Under /v2
 * the header gives the length of the JSON, or the coding of the body.
 */
#include "fuzz.h"

#include "base/layout.h"
#include "server/api/inference_fields.h"
#include "server/api/routes.h"
#include "server/commands/batch.h"
#include "server/commands/listing.h"
#include "server/commands/state.h"
#include "server/commands/tensors.h"
#include "server/common/quantity.h"
#include "server/http/access.h"
#include "server/http/coding.h"
#include "server/http/range.h"

static const st_caller anyone;

static void check_numbers(const char *text, uint64_t total)
{
    uint64_t count;
    uint64_t size;
    uint64_t milliseconds;
    bool is_size = quantity_parse_size(text, &size);
    bool is_duration = quantity_parse_duration(text, &milliseconds);
    REQUIRE((!is_size || size <= INT64_MAX) && (!is_duration || milliseconds <= INT64_MAX));
    if (quantity_parse_count(text, &count)) {
        REQUIRE(count == strtoull(text, NULL, 10) && is_size && size == count);
        REQUIRE(!is_duration || milliseconds == 1000 * count);
    }

    http_range range = range_select(text, total);
    REQUIRE(range.offset <= total && range.size <= total - range.offset);
    REQUIRE(range.kind != RANGE_PART || range.size > 0);
    REQUIRE(range.kind != RANGE_WHOLE || range.size == total);
}

static void check_access(const char *text)
{
    server_options options = {.listen = "127.0.0.1:1", .allow_hosts = "a.test"};
    http_access access;
    wire_fault fault;
    REQUIRE(access_init(&access, &options, REACH_LOOPBACK, &fault));
    bool looks_local = strcasestr(text, "localhost") || strcasestr(text, "a.test") ||
                       strstr(text, "127.") || strstr(text, "[::1]");
    REQUIRE(looks_local || !access_check_browser(&access, text, NULL, &fault));
    REQUIRE(looks_local || !access_check_browser(&access, "localhost", text, &fault));

    st_rights rights;
    options.token = "key";
    REQUIRE(access_init(&access, &options, REACH_LOOPBACK, &fault));
    REQUIRE(strstr(text, "key") || !access_check_token(&access, text, &rights, &fault));
    access_release(&access);

    token_set tokens = {0};
    char *file = strdup(text);
    if (!tokens_parse(&tokens, file, &fault))
        REQUIRE(fault.cause == WIRE_INVALID && strncmp(fault.message, "line ", 5) == 0);
    REQUIRE(tokens.count == 0 || strcasestr(text, "read") || strcasestr(text, "write"));
    tokens_release(&tokens);
    free(file);
}

static void store(st_state *state, const char *name, sc_dtype dtype)
{
    st_put put = {.name = name};
    st_result result;
    sc_layout_init(&put.layout, dtype, 2, (int64_t[]){2, 3}, NULL);
    REQUIRE(st_buffer_zeros(st_state_memory(state), &put.buffer,
                            (uint64_t)sc_layout_bytes(&put.layout), &result.fault));
    st_tensor_put(state, &anyone, &put, &result);
    st_result_wait(&result);
    REQUIRE(result.fault.cause == WIRE_OK);
    st_result_release(&result);
}

/* Holds x and i, and nothing else. It is kept, since starting its threads would take most of the
 * time. */
static st_state *fresh_state(void)
{
    static const st_limits limits = {.memory = 1 << 20,
                                     .tensors = 8,
                                     .executors = 1,
                                     .streams = 1,
                                     .queued = 8,
                                     .work = 1 << 16,
                                     .idle_seconds = 60};
    static st_state *state;
    wire_fault fault;
    if (!state)
        state = st_state_create(&limits, 1, &fault);
    st_page page;
    REQUIRE(state && st_tensor_list(state, &anyone, NULL, NULL, limits.tensors, &page, &fault));
    for (size_t i = 0; i < page.count; i++) {
        st_result result;
        st_tensor_delete(state, &anyone, page.tensors[i].name, (st_condition){0}, &result);
        st_result_wait(&result);
        st_result_release(&result);
    }
    st_page_release(state, &page);
    store(state, "x", SC_FLOAT32);
    store(state, "i", SC_INT64);
    return state;
}

/* Only a star matches, unless the input has learnt the tag, which starts with the instance. */
static void check_conditions(st_state *state, const char *text)
{
    bool may_match = strchr(text, '*') || strstr(text, st_state_instance(state));
    st_result result;
    st_tensor_get(state, &anyone, "x", NULL, (st_condition){.if_match = text}, false, &result);
    REQUIRE(result.fault.cause == WIRE_PRECONDITION || may_match);
    st_result_release(&result);
    st_tensor_get(state, &anyone, "x", NULL, (st_condition){.if_none_match = text}, false, &result);
    REQUIRE(result.fault.cause == WIRE_OK && (!result.unmodified || may_match));
    st_result_release(&result);
}

static bool read_call(call_fields *fields, wire_span json, wire_document_kind kind,
                      wire_fault *fault)
{
    inference_options options;
    const sc_op *op = kind == WIRE_DOCUMENT_CALL ? fields->call.op : NULL;
    fields->document = wire_document_parse_for((wire_ops){.op = op}, json, kind, NULL, NULL, fault);
    return fields->document &&
           (kind == WIRE_DOCUMENT_CALL ? fields_read(fields, PHASE_ONE | PHASE_TWO, fault)
                                       : inference_read(fields, &options, fault));
}

static void run_call(st_state *state, const sc_op *op, wire_document_kind kind, wire_span json,
                     wire_span binary)
{
    st_result result = {0};
    call_fields fields = {.call.op = op, .binary = &binary};
    if (read_call(&fields, json, kind, &result.fault)) {
        st_call_run(state, &anyone, &fields.call, &fields.launch, &result);
        st_result_wait(&result);
    } else {
        REQUIRE(result.fault.cause != WIRE_OK);
    }
    REQUIRE(result.fault.cause == WIRE_OK || result.fault.message[0]);
    REQUIRE(result.fault.cause != WIRE_BUG);
    st_result_release(&result);
    fields_release(&fields);
}

/* Its first few items, of which all but the calls are taken for renames. */
static void run_batch(st_state *state, wire_span body)
{
    enum { MOST = 4 };
    wire_fault fault;
    wire_ops ops = {.find = sc_op_find, .runtime = st_state_runtime(state)};
    wire_document *document =
        wire_document_parse_for(ops, body, WIRE_DOCUMENT_BATCH, NULL, NULL, &fault);
    const json_t *calls = document ? wire_member(wire_document_root(document), "calls") : NULL;
    call_fields fields[MOST] = {0};
    st_batch_item items[MOST];
    size_t count = 0;
    for (size_t i = 0; i < MOST && i < json_array_size(calls); i++) {
        const json_t *item = json_array_get(calls, i);
        const char *name = json_string_value(wire_member(item, "rename"));
        fields[i] = (call_fields){.document = document, .binary = &body};
        fields[i].call.op = sc_op_find(ops.runtime, json_string_value(wire_member(item, "op")));
        if (fields[i].call.op && fields_read_item(&fields[i], item, &fault))
            items[count++] = (st_batch_item){.call = &fields[i].call};
        else if (name)
            items[count++] =
                (st_batch_item){.name = name, .to = json_string_value(wire_member(item, "to"))};
        fields[i].document = NULL;
    }
    st_result result = {0};
    if (count > 0) {
        st_batch_run(state, &anyone, items, count, false, &result);
        st_result_wait(&result);
    }
    REQUIRE(result.fault.cause != WIRE_BUG && result.fault.item <= count);
    st_result_release(&result);
    for (size_t i = 0; i < MOST; i++)
        fields_release(&fields[i]);
    wire_document_destroy(document);
}

static bool accept_any(void *context, wire_span start, wire_fault *fault)
{
    (void)context, (void)start, (void)fault;
    return true;
}

static void run_inference(st_state *state, const sc_op *op, const char *header, wire_span body)
{
    enum { LIMIT = 100000 };
    st_memory *memory = st_state_memory(state);
    st_buffer plain = {0};
    wire_fault fault;
    http_coding coding = coding_negotiate(header);
    REQUIRE(coding == CODING_IDENTITY ||
            strcasestr(header, coding == CODING_GZIP ? "gzip" : "deflate"));
    inflate_limits limits = {LIMIT, .check = accept_any};
    if (coding != CODING_IDENTITY && coding_inflate(coding, body, limits, memory, &plain, &fault)) {
        REQUIRE(plain.size <= LIMIT);
        body = (wire_span){plain.data ? plain.data : "", plain.size};
    }
    wire_span json, binary;
    wire_frame_split(body, header, &json, &binary, &fault); /* all is JSON if that fails */
    run_call(state, op, WIRE_DOCUMENT_INFERENCE, json, binary);
    st_buffer_release(memory, &plain);
}

/* The operator that the target names, or else the first. */
static const sc_op *follow(sc_runtime *runtime, char *text)
{
    size_t length = strlen(text);
    http_target target;
    wire_fault fault;
    route_match match = {0};
    if (target_parse(&target, text, &fault)) {
        for (size_t i = 0; i < target.parameter_count; i++)
            REQUIRE(strlen(target_parameter(&target, target.parameters[i].name)) < length);
        route_find(api_routes, "POST", &target, &match);
    }
    if (match.route && !target_check_parameters(&target, match.route->parameters, &fault))
        REQUIRE(target.parameter_count > 0);
    const sc_op *op = match.subject ? sc_op_find(runtime, match.subject) : NULL;
    return op ? op : sc_op_at(runtime, 0);
}

static char *take_line(wire_span *input)
{
    const char *end = memchr(input->at, '\n', input->size);
    size_t length = end ? (size_t)(end - input->at) + 1 : input->size;
    char *line = string_of((const uint8_t *)input->at, length - (end != NULL));
    *input = (wire_span){input->at + length, input->size - length};
    return line;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wire_span input = {(const char *)data, size};
    char *target = take_line(&input);
    char *value = take_line(&input);
    check_numbers(value, size % 32);
    check_access(value);

    st_state *state = fresh_state();
    check_conditions(state, value);
    bool infers = strncmp(target, "/v2", 3) == 0;
    bool batches = strncmp(target, "/v1/batch", 9) == 0;
    const sc_op *op = follow(st_state_runtime(state), target);
    if (infers)
        run_inference(state, op, value, input);
    else if (batches)
        run_batch(state, input);
    else
        run_call(state, op, WIRE_DOCUMENT_CALL, input, input);
    free(target);
    free(value);
    return 0;
}
