#include "model_index.h"

#include "proto/text/unicode.h"

#include <errno.h>
#include <unistd.h>

enum { LARGEST_INDEX = 64 << 20 };

static json_t *parse(int descriptor, size_t size, wire_fault *fault)
{
    wire_text bytes = {0}, converted = {0};
    bool ok = wire_text_reserve(&bytes, size) || WIRE_FAIL_MEMORY(fault, "the index");
    ssize_t got = ok ? pread(descriptor, bytes.at, size, 0) : 0;
    wire_span text = {bytes.at, (size_t)got};
    ok = ok && (got >= 0 || WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s", strerror(errno))) &&
         wire_to_utf8(&text, &converted, fault);
    json_error_t error;
    json_t *root = ok ? json_loadb(text.at, text.size, JSON_REJECT_DUPLICATES, &error) : NULL;
    if (ok && !root)
        wire_fault_set(fault, WIRE_INVALID, NULL, "its JSON is invalid in line %d: %s", error.line,
                       error.text);
    wire_text_release(&bytes);
    wire_text_release(&converted);
    return root;
}

/* Links are still followed, since the cache of Hugging Face's hub is made of them. */
static bool stays_in_folder(const char *name)
{
    bool stays = *name && *name != '/';
    for (const char *step = name; *step; step += strcspn(step, "/"), step += *step == '/')
        stays &= !(strncmp(step, "..", 2) == 0 && (step[2] == '/' || step[2] == '\0'));
    return stays;
}

static bool locate_files(json_t *map, const char *path, wire_fault *fault)
{
    const char *slash = strrchr(path, '/');
    size_t folder = slash ? (size_t)(slash + 1 - path) : 0;
    wire_text full = {0};
    bool ok = true;
    for (void *at = json_object_iter(map); ok && at; at = json_object_iter_next(map, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        ok = (name && stays_in_folder(name)) ||
             WIRE_FAIL(
                 fault, WIRE_INVALID, NULL,
                 "tensor \"%.160s\": its file must be in the index's folder, but is \"%.160s\"",
                 json_object_iter_key(at), name ? name : "");
        full.size = 0;
        wire_text_printf(&full, "%.*s%s", (int)folder, path, ok ? name : "");
        ok = ok &&
             ((!full.failed && !json_object_iter_set_new(map, at, json_string_nocheck(full.at))) ||
              WIRE_FAIL_MEMORY(fault, "the index"));
    }
    wire_text_release(&full);
    return ok;
}

json_t *model_index_read(int descriptor, size_t size, const char *path, wire_fault *fault)
{
    if (size > LARGEST_INDEX) {
        wire_fault_set(fault, WIRE_INVALID, NULL, "it is JSON, but a model's index may have %d MiB",
                       LARGEST_INDEX >> 20);
        return NULL;
    }
    json_t *root = parse(descriptor, size, fault);
    json_t *map = json_object_get(root, "weight_map");
    if (root && json_object_size(map) == 0)
        wire_fault_set(fault, WIRE_INVALID, NULL,
                       "it is JSON, but has no \"weight_map\" as a model's index does; for one "
                       "tensor, use scatterctl put");
    map = json_object_size(map) > 0 && locate_files(map, path, fault) ? json_incref(map) : NULL;
    json_decref(root);
    return map;
}
