/* Pages of the list of tensors. A page outlives later calls, so that its tensors can be used. */
#include "send.h"

#include <stdlib.h>

typedef struct owned_page {
    scd_page page; /* first, so that the caller's pointer is this struct's */
    wire_text text;
    wire_document *document;
    scd_description *descriptions;
    const scd_tensor_info **pointers;
} owned_page;

void scd_page_destroy(const scd_page *page)
{
    owned_page *owned = (owned_page *)page;
    if (!owned)
        return;
    for (size_t i = 0; i < page->count; i++)
        free(owned->descriptions[i].pairs);
    free(owned->descriptions);
    free(owned->pointers);
    wire_document_destroy(owned->document);
    wire_text_release(&owned->text);
    free(owned);
}

static bool read_entries(owned_page *owned, const json_t *entries)
{
    size_t count = json_array_size(entries);
    owned->descriptions = calloc(count + 1, sizeof *owned->descriptions);
    owned->pointers = calloc(count + 1, sizeof(const scd_tensor_info *));
    if (!json_is_array(entries) || !owned->descriptions || !owned->pointers)
        return false;
    owned->page.tensors = owned->pointers;
    owned->page.count = count;
    for (size_t i = 0; i < count; i++) {
        scd_description *description = &owned->descriptions[i];
        if (!scd_read_description(owned->document, json_array_get(entries, i), description))
            return false;
        owned->pointers[i] = &description->info;
    }
    return true;
}

static bool read_page(owned_page *owned, const scd_reply *reply)
{
    wire_text_append(&owned->text, reply->text, reply->text_size);
    if (owned->text.failed || owned->text.size == 0)
        return false;
    wire_fault fault;
    owned->document = wire_document_parse((wire_span){owned->text.at, owned->text.size},
                                          WIRE_DOCUMENT_PLAIN, SCD_REPLY_LIMITS, NULL, &fault);
    if (!owned->document)
        return false;
    const json_t *root = wire_document_root(owned->document);
    owned->page.next = json_string_value(json_object_get(root, "next"));
    return read_entries(owned, json_object_get(root, "tensors"));
}

scd_status scd_list(scd_client *client, const char *prefix, const char *after, size_t limit,
                    const scd_page **page)
{
    scd_request request = scd_request_to("GET", "/v1/tensors");
    scd_request_query(&request, "prefix", prefix);
    scd_request_query(&request, "after", after);
    if (limit > 0)
        scd_request_query(&request, "limit", scd_integer_text(limit).text);
    if (scd_request_require(&request, page, "page"))
        *page = NULL;
    scd_status status = scd_send(client, &request);
    if (status != SCD_OK || !page)
        return status;

    owned_page *owned = calloc(1, sizeof *owned);
    if (owned && read_page(owned, &client->answer->reply)) {
        *page = &owned->page;
        return SCD_OK;
    }
    scd_page_destroy((scd_page *)owned);
    return scd_answer_malformed(client->answer, "a list of tensors");
}
