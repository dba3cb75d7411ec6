#include "server/commands/listing.h"

#include "server/commands/command.h"

/* Describes the first tensor after `after`, and returns it held. NULL if there is none. */
static st_tensor *hold_next(st_state *state, const st_caller *caller, const char *prefix,
                            const char *after, st_tensor_info *info)
{
    st_store_lock(state->store);
    st_entry *entry = st_gate_next(state->store, caller, prefix, after);
    while (entry && !entry->tensor)
        entry = st_gate_next(state->store, caller, prefix, entry->name);
    st_tensor *tensor = entry ? st_tensor_hold(entry->tensor) : NULL;
    if (tensor)
        st_tensor_describe(state, tensor, entry->name, info);
    st_store_unlock(state->store);
    return tensor;
}

/* Short of memory, it makes a smaller page before it refuses. Returns the page's capacity. */
static size_t allocate_page(st_state *state, size_t wanted, st_page *page, wire_fault *fault)
{
    enum { SHORT_PAGE = 64 };
    wire_fault ignored;
    if (wanted > SHORT_PAGE) {
        page->tensors = st_memory_zeroed(state->memory, wanted * sizeof *page->tensors, &ignored);
        if (page->tensors)
            return wanted;
        wanted = SHORT_PAGE;
    }
    page->tensors = st_memory_zeroed(state->memory, wanted * sizeof *page->tensors, fault);
    return wanted;
}

bool st_tensor_list(st_state *state, const st_caller *caller, const char *prefix, const char *after,
                    size_t limit, st_page *page, wire_fault *fault)
{
    *page = (st_page){0};
    uint64_t stored = st_store_stats_of(state->store).tensors;
    limit = allocate_page(state, limit <= stored ? limit : stored + 1, page, fault);
    bool listed = page->tensors != NULL;

    /* The lock is taken for one tensor at a time, so a long page holds up no other command. */
    while (listed && !page->more) {
        st_tensor_info info = {0};
        st_tensor *tensor =
            hold_next(state, caller, prefix ? prefix : "", after ? after : "", &info);
        if (!tensor)
            break;
        page->more = page->count == limit;
        if (!page->more) {
            listed = st_memory_copy_text(tensor->memory, tensor->metadata, &info.metadata, fault);
            page->tensors[page->count] = info;
            after = page->tensors[page->count++].name;
        }
        st_tensor_drop(tensor);
    }
    if (!listed && page->tensors)
        st_page_release(state, page);
    return listed;
}

void st_page_release(st_state *state, st_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        st_memory_free(state->memory, page->tensors[i].metadata);
    st_memory_free(state->memory, page->tensors);
    *page = (st_page){0};
}
