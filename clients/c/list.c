/* Pages of the list of tensors. A page outlives later calls, so that its tensors can be used. */
#include "send.h"

#include <stdlib.h>

typedef struct owned_page {
    scd_page page; /* first, so that the caller's pointer is this struct's */
    json_t *root;  /* of the reply, whose strings the descriptions point to */
    const scd_tensor_info **pointers;
    scd_description descriptions[];
} owned_page;

static void free_page(owned_page *owned)
{
    for (size_t i = 0; i < owned->page.count; i++)
        free(owned->descriptions[i].pairs);
    free(owned->pointers);
    json_decref(owned->root);
    free(owned);
}

void scd_page_destroy(const scd_page *page)
{
    if (page)
        free_page((owned_page *)page);
}

/* NULL if the reply is no page, or memory runs out. */
static const scd_page *read_page(scd_answer *answer)
{
    json_t *root = scd_answer_parse(answer, WIRE_DOCUMENT_PLAIN);
    const json_t *entries = json_object_get(root, "tensors");
    size_t count = json_array_size(entries);
    owned_page *owned = calloc(1, sizeof *owned + count * sizeof *owned->descriptions);
    if (!owned)
        return NULL;
    owned->root = json_incref(root);
    owned->pointers = calloc(count + 1, sizeof(const scd_tensor_info *));
    owned->page =
        (scd_page){owned->pointers, count, json_string_value(json_object_get(root, "next"))};

    bool ok = json_is_array(entries) && owned->pointers;
    for (size_t i = 0; ok && i < count; i++) {
        owned->pointers[i] = &owned->descriptions[i].info;
        ok = scd_read_description(answer->document, json_array_get(entries, i),
                                  &owned->descriptions[i]);
    }
    if (ok)
        return &owned->page;
    free_page(owned);
    return NULL;
}

scd_status scd_list(scd_client *client, const char *prefix, const char *after, size_t limit,
                    const scd_page **page)
{
    scd_request request = scd_request_to("GET", "/v1/tensors");
    scd_request_query(&request, "prefix", prefix);
    scd_request_query(&request, "after", after);
    if (limit > 0)
        scd_request_query(&request, "limit", wire_number_of(SC_UINT64, &(uint64_t){limit}).text);
    if (scd_request_require(&request, page, "page"))
        *page = NULL;
    scd_status status = scd_send(client, &request);
    if (status != SCD_OK || !page)
        return status;

    *page = read_page(client->answer);
    return *page ? SCD_OK : scd_answer_malformed(client->answer, "a list of tensors");
}
