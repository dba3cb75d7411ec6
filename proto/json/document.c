#include "proto/json/document.h"

#include "base/alloc.h"
#include "proto/json/scan.h"
#include "proto/text/unicode.h"

#include <assert.h>
#include <stdio.h>

enum { MOST_PER_VALUE = 230, FEW_VALUES = 1024 }; /* bytes that jansson spends */

struct wire_document {
    json_t *root;
    void *charge; /* never touched: it makes the allocator count what jansson takes from malloc */
    wire_text converted; /* what UTF-16 became */
    wire_text lifted;    /* an array of wire_lifted: in order while parsing, then sorted by node */
};

static wire_lifted *lifted_values(const wire_document *document)
{
    return (wire_lifted *)(void *)document->lifted.at;
}

static size_t lifted_count(const wire_document *document)
{
    return document->lifted.size / sizeof(wire_lifted);
}

static void write_envelope(const wire_document *document, wire_span text, wire_text *envelope)
{
    for (size_t i = 0; i < lifted_count(document); i++) {
        const wire_lifted *lifted = &lifted_values(document)[i];
        if (!lifted->replaced)
            continue;
        size_t before = (size_t)(lifted->source.at - text.at);
        wire_text_append(envelope, text.at, before);
        wire_text_add(envelope, WIRE_STAND_IN);
        wire_span_skip(&text, before + lifted->source.size);
    }
    wire_text_append(envelope, text.at, text.size);
}

/* jansson points just past the token that it refuses. */
static bool fail_with_jansson_error(const wire_document *document, wire_span text,
                                    const json_error_t *error, wire_fault *fault)
{
    if (!error->text[0] || json_error_code(error) == json_error_out_of_memory)
        return WIRE_FAIL_MEMORY(fault, "the JSON envelope");
    size_t offset = error->position > 0 ? (size_t)error->position - 1 : 0;
    for (size_t i = 0; i < lifted_count(document); i++) {
        const wire_lifted *lifted = &lifted_values(document)[i];
        if (lifted->replaced && offset > (size_t)(lifted->source.at - text.at))
            offset += lifted->source.size - strlen(WIRE_STAND_IN);
    }
    bool is_nul = json_error_code(error) == json_error_null_character;
    return wire_fail_syntax(fault, text, offset, is_nul ? "a string holds \\u0000" : error->text);
}

static bool parse_envelope(wire_document *document, wire_span text, wire_fault *fault)
{
    wire_text envelope = {.allocator = document->lifted.allocator};
    write_envelope(document, text, &envelope);
    json_error_t error = {0};
    if (!envelope.failed)
        document->root = json_loadb(envelope.at, envelope.size,
                                    JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    wire_text_release(&envelope);
    return document->root || fail_with_jansson_error(document, text, &error, fault);
}

typedef struct level {
    json_t *container;
    void *member;   /* the next one, in an object */
    size_t element; /* the next one, in an array */
} level;

static json_t *next_child(level *parent)
{
    if (json_is_array(parent->container))
        return json_array_get(parent->container, parent->element++);
    json_t *child = json_object_iter_value(parent->member);
    parent->member = json_object_iter_next(parent->container, parent->member);
    return child;
}

static int compare_nodes(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const wire_lifted *)a)->node;
    uintptr_t right = (uintptr_t)((const wire_lifted *)b)->node;
    return (left > right) - (left < right);
}

/* jansson keeps members in the order of the text, so a walk meets values as the scanner did. */
static void match_nodes(wire_document *document)
{
    level levels[WIRE_DEEPEST + 1];
    size_t depth = 0;
    size_t matched = 0;
    json_t *node = document->root;
    for (size_t ordinal = 0; node && matched < lifted_count(document); ordinal++) {
        if (lifted_values(document)[matched].ordinal == ordinal)
            lifted_values(document)[matched++].node = node;
        if (json_is_array(node) || json_is_object(node))
            levels[depth++] = (level){node, json_object_iter(node), 0};
        node = NULL;
        while (depth > 0 && !(node = next_child(&levels[depth - 1])))
            depth--;
    }
    assert(matched == lifted_count(document));
    if (matched > 1)
        qsort(lifted_values(document), matched, sizeof(wire_lifted), compare_nodes);
}

static bool charge(wire_document *document, size_t values, wire_fault *fault)
{
    const sc_allocator *allocator = document->lifted.allocator;
    if (!allocator || values <= FEW_VALUES)
        return true;
    document->charge = sc_allocate(allocator, values * MOST_PER_VALUE);
    return document->charge || WIRE_FAIL_MEMORY(fault, "the JSON envelope");
}

static bool parse(wire_document *document, wire_span text, wire_document_kind kind, wire_ops ops,
                  wire_limits limits, wire_fault *fault)
{
    if (!wire_to_utf8(&text, &document->converted, fault))
        return false;
    if (text.size == 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "JSON was expected, but the text is empty");
    size_t values;
    if (!wire_scan(text, kind, ops, limits, &document->lifted, &values, fault) ||
        !charge(document, values, fault) || !parse_envelope(document, text, fault))
        return false;
    match_nodes(document);

    const json_t *root = document->root;
    wire_span array;
    return kind == WIRE_DOCUMENT_CASES || wire_is_object(document, root) ||
           wire_bare_array(document, root, &array) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "the JSON is %s, but must be an object",
                     wire_describe(document, root).text);
}

wire_document *wire_document_parse_for(wire_ops ops, wire_span text, wire_document_kind kind,
                                       const wire_limits *limits, const sc_allocator *allocator,
                                       wire_fault *fault)
{
    wire_document *document = sc_allocate(allocator, sizeof *document);
    if (!document) {
        (void)WIRE_FAIL_MEMORY(fault, "the JSON envelope");
        return NULL;
    }
    *document = (wire_document){.converted.allocator = allocator, .lifted.allocator = allocator};
    if (parse(document, text, kind, ops, wire_limits_in_force(limits), fault))
        return document;
    wire_document_destroy(document);
    return NULL;
}

void wire_document_destroy(wire_document *document)
{
    if (!document)
        return;
    json_decref(document->root);
    sc_release(document->lifted.allocator, document->charge);
    wire_text_release(&document->converted);
    wire_text_release(&document->lifted);
    sc_release(document->lifted.allocator, document);
}

json_t *wire_document_root(const wire_document *document)
{
    return document->root;
}

bool wire_document_source(const wire_document *document, const json_t *value, wire_span *source)
{
    if (json_is_boolean(value)) {
        const char *word = json_is_true(value) ? "true" : "false";
        *source = (wire_span){word, strlen(word)};
        return true;
    }
    bool may_be_lifted =
        json_is_number(value) || (json_is_object(value) && !json_object_size(value));
    if (!may_be_lifted || lifted_count(document) == 0)
        return false;
    wire_lifted key = {.node = value};
    const wire_lifted *lifted =
        bsearch(&key, lifted_values(document), lifted_count(document), sizeof key, compare_nodes);
    if (lifted)
        *source = lifted->source;
    return lifted != NULL;
}

bool wire_is_object(const wire_document *document, const json_t *value)
{
    wire_span source;
    return json_is_object(value) && !wire_document_source(document, value, &source);
}

bool wire_bare_array(const wire_document *document, const json_t *value, wire_span *array)
{
    return wire_document_source(document, value, array) && *array->at == '[';
}

wire_excerpt wire_describe(const wire_document *document, const json_t *value)
{
    wire_span source;
    if (wire_document_source(document, value, &source))
        return wire_excerpt_of(source.at, source.size);

    char text[2 * sizeof(wire_excerpt)];
    if (json_is_string(value))
        snprintf(text, sizeof text, "\"%.64s\"", json_string_value(value));
    else if (json_is_integer(value))
        snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else
        snprintf(text, sizeof text, "%s",
                 !value                  ? "missing"
                 : json_is_array(value)  ? "an array"
                 : json_is_object(value) ? "an object"
                                         : "null");
    return wire_shown(text);
}
