/* POST /v1/batch: reads the items, and starts them as one command. outputs.h makes the reply. */
#include "server/commands/batch.h"

#include "base/checked.h"
#include "server/api/call.h"
#include "server/api/common.h"
#include "server/api/outputs.h"
#include "server/api/routes.h"

/* One item of the body. */
typedef struct reading {
    http_request *request;
    const wire_document *document;
    const json_t *object;
    call_fields *fields;
    st_batch_item *item;
} reading;

/* Leaves `*text` NULL if the member is absent. */
static bool read_text(const reading *self, const char *name, const char **text)
{
    const json_t *value = wire_member(self->object, name);
    return !value || wire_read_string(self->document, value, name, text, &self->request->fault);
}

static bool read_call(const reading *self)
{
    const api_call *batch = self->request->work;
    const char *name = NULL;
    self->item->call = &self->fields->call;
    self->item->read_stored = batch->has_format && batch->format != WIRE_FORMAT_META;
    return read_text(self, "op", &name) &&
           (self->fields->call.op = api_find_op(self->request, name)) &&
           fields_read_item(self->fields, self->object, &self->request->fault);
}

static bool read_rename(const reading *self)
{
    static const char *const members[] = {"rename", "to", "ttl", "if_match", "if_none_match"};
    st_batch_item *item = self->item;
    wire_fault *fault = &self->request->fault;
    return wire_check_members(self->object, members, SC_COUNT_OF(members), fault) &&
           read_text(self, "rename", &item->name) && read_text(self, "to", &item->to) &&
           (item->to || WIRE_FAIL(fault, WIRE_MISSING, "to", "a rename needs \"to\"")) &&
           api_read_ttl(self->document, self->object, &item->ttl, fault);
}

static bool read_deletion(const reading *self)
{
    static const char *const members[] = {"delete", "if_match", "if_none_match"};
    return wire_check_members(self->object, members, SC_COUNT_OF(members), &self->request->fault) &&
           read_text(self, "delete", &self->item->name);
}

static bool read_item(const reading *self)
{
    static const struct {
        const char *member;
        bool (*read)(const reading *self);
    } kinds[] = {{"op", read_call}, {"rename", read_rename}, {"delete", read_deletion}};
    for (size_t i = 0; i < SC_COUNT_OF(kinds); i++)
        if (wire_member(self->object, kinds[i].member))
            return kinds[i].read(self) &&
                   read_text(self, "if_match", &self->item->condition.if_match) &&
                   read_text(self, "if_none_match", &self->item->condition.if_none_match);
    return WIRE_FAIL(&self->request->fault, WIRE_MISSING, "op",
                     "each of calls must be an object with \"op\", \"rename\" or \"delete\"");
}

/* NULL on failure. */
static const json_t *find_calls(const wire_document *document, wire_fault *fault)
{
    static const char *const members[] = {"calls"};
    const json_t *root = wire_document_root(document), *calls = wire_member(root, "calls");
    bool is_valid =
        wire_check_members(root, members, SC_COUNT_OF(members), fault) &&
        (json_is_array(calls) || wire_fail_value(document, calls, "calls", "an array", fault)) &&
        (json_array_size(calls) <= ST_MOST_ITEMS ||
         WIRE_FAIL(fault, WIRE_TOO_LARGE, "calls", "the batch has %zu calls, but the limit is %d",
                   json_array_size(calls), ST_MOST_ITEMS));
    return is_valid ? calls : NULL;
}

static bool read_items(http_request *request, const json_t *calls, st_batch_item *items)
{
    api_call *batch = request->work;
    while (batch->item_count < json_array_size(calls)) {
        size_t position = batch->item_count++;
        call_fields *fields = (call_fields *)batch->items.data + position;
        *fields = (call_fields){.allocator = batch->fields.allocator,
                                .document = batch->fields.document,
                                .binary = batch->fields.binary};
        items[position] = (st_batch_item){0};
        if (!read_item(&(reading){request, fields->document, json_array_get(calls, position),
                                  fields, &items[position]}))
            return wire_fail_in_item(&request->fault, position);
    }
    return true;
}

static bool answer(http_request *request)
{
    const api_call *batch = request->work;
    return outputs_answer(request, batch->has_format ? batch->format : WIRE_FORMAT_BASE64);
}

static bool run(http_request *request)
{
    api_call *batch = request->work;
    const json_t *calls = find_calls(batch->fields.document, &request->fault);
    if (!calls)
        return false;
    size_t count = json_array_size(calls);
    request->effect = EFFECT_NONE;
    if (count == 0)
        return answer(request);
    size_t size = count * (sizeof(call_fields) + sizeof(st_batch_item));
    if (!st_buffer_resize(request_memory(request), &batch->items, size, &request->fault))
        return false;
    st_batch_item *items = (st_batch_item *)((call_fields *)batch->items.data + count);
    if (!read_items(request, calls, items))
        return false;

    if (st_batch_item_writes(items)) {
        request->effect = EFFECT_ON_SUCCESS;
        if (!outputs_reserve(request, count))
            return false;
    }
    st_batch_run(request->service->state, &request->caller, items, count, request->alone,
                 &request->result);
    return request_await(request, answer);
}

bool api_batch_prepare(http_request *request)
{
    const api_call *batch = call_attach(request, NULL);
    return batch &&
           (!batch->has_format || batch->format != WIRE_FORMAT_NPY ||
            WIRE_FAIL(&request->fault, WIRE_INVALID, "format",
                      "format is npy, which holds one tensor; a batch's bytes come as raw"));
}

bool api_batch_run(http_request *request)
{
    return call_parse(request, WIRE_DOCUMENT_BATCH, run);
}
