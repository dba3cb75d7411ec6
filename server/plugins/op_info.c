#include "server/plugins/op_info.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/names.h"
#include "proto/number/number.h"
#include "proto/tensor/params.h"
#include "server/plugins/ini_file.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_WORKSPACE = 1024 }; /* as in CANN */

enum { KERNEL_SO, FUNCTION_NAME, WORKSPACE_SIZE };

/* Those past the first three steer CANN's graph engine, and mean nothing here. */
static const char *const op_keys[] = {
    [KERNEL_SO] = "opInfo.kernelSo",
    [FUNCTION_NAME] = "opInfo.functionName",
    [WORKSPACE_SIZE] = "opInfo.workspaceSize",
    "opInfo.engine",
    "opInfo.flagPartial",
    "opInfo.computeCost",
    "opInfo.flagAsync",
    "opInfo.opKernelLib",
    "opInfo.userDefined",
};

/* Values */

static char *unquoted(char *text)
{
    size_t size = strlen(text);
    if (size < 2 || !strchr("\"'", text[0]) || text[size - 1] != text[0])
        return text;
    text[size - 1] = '\0';
    return text + 1;
}

static bool read_size(const char *key, const char *text, uint64_t *size, wire_fault *fault)
{
    const char *cursor = text;
    const char *end = text + strlen(text);
    int64_t value;
    if (wire_number_parse(&cursor, end, SC_INT64, &value) != WIRE_NUMBER_OK || cursor != end ||
        value < 0 || strspn(text, "0123456789") == 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is \"%s\", but must be a number of bytes",
                         key, wire_excerpt_of(text, strlen(text)).text);
    *size = (uint64_t)value;
    return true;
}

static bool read_dtypes(const char *key, char *list, uint32_t *dtypes, wire_fault *fault)
{
    char *rest;
    for (char *item = strtok_r(list, ", \t", &rest); item; item = strtok_r(NULL, ", \t", &rest)) {
        sc_dtype dtype;
        if (!wire_dtype_parse(item, key, &dtype, fault))
            return false;
        *dtypes |= SC_DTYPE_BIT(dtype);
    }
    return true;
}

/* Keys */

/* For "input3.name": that input, with `*property` at "name". NULL for any other key. */
static op_info_port *port_of(op_info *info, const char *key, const char **property)
{
    for (size_t i = 0; i <= SC_MAX_INPUTS; i++) {
        char prefix[16] = "output0.";
        if (i < SC_MAX_INPUTS)
            snprintf(prefix, sizeof prefix, "input%zu.", i);
        if (strncasecmp(key, prefix, strlen(prefix)) == 0) {
            *property = key + strlen(prefix);
            return i < SC_MAX_INPUTS ? &info->inputs[i] : &info->output;
        }
    }
    return NULL;
}

static bool fail_unknown(const char *key, wire_fault *fault)
{
    const char *nearest = sc_nearest_name(key, op_keys, SC_COUNT_OF(op_keys));
    wire_excerpt given = wire_excerpt_of(key, strlen(key));
    if (nearest)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "unknown key \"%s\"; did you mean \"%s\"?",
                         given.text, nearest);
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "unknown key \"%s\": besides opInfo's keys there are .name and .type for "
                     "input0 to input%d, and for output0, the one output",
                     given.text, SC_MAX_INPUTS - 1);
}

static bool read_entry(op_info *info, ini_entry *entry, wire_fault *fault)
{
    const char *key = entry->key;
    char *value = unquoted(entry->value);
    const char *property;
    op_info_port *port = port_of(info, key, &property);
    size_t which = 0;
    while (which < SC_COUNT_OF(op_keys) && !sc_names_match(key, op_keys[which]))
        which++;

    if (port && sc_names_match(property, "type"))
        return read_dtypes(key, value, &port->dtypes, fault);
    if (which == WORKSPACE_SIZE)
        return read_size(key, value, &info->workspace_size, fault);
    if (port && sc_names_match(property, "name"))
        port->name = value;
    else if (which == KERNEL_SO)
        info->library = value;
    else if (which == FUNCTION_NAME)
        info->function = value;
    else if (which == SC_COUNT_OF(op_keys))
        return fail_unknown(key, fault);
    return true;
}

/* Sections */

static bool is_first_mention(const ini_entry *heading, const ini_entry *entry, wire_fault *fault)
{
    for (const ini_entry *earlier = heading->next; earlier != entry; earlier = earlier->next)
        if (sc_names_match(earlier->key, entry->key))
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is a duplicate of the key in line %u",
                             entry->key, earlier->line);
    return true;
}

static bool is_given(const char *value, size_t key, wire_fault *fault)
{
    return (value && *value) || WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s is missing", op_keys[key]);
}

/* Leaves `*entry` at the next section. */
static bool read_section(ini_entry **entry, op_info_fn *visit, void *context, wire_fault *fault)
{
    const ini_entry *heading = *entry;
    if (!heading->heading) {
        wire_fault_set(fault, WIRE_INVALID, NULL, "%s comes before any [OpType] section",
                       wire_excerpt_of(heading->key, strlen(heading->key)).text);
        return ini_blame(heading->line, fault);
    }
    op_info info = {.op_type = heading->key, .workspace_size = DEFAULT_WORKSPACE};
    for (*entry = heading->next; *entry && !(*entry)->heading; *entry = (*entry)->next)
        if (!is_first_mention(heading, *entry, fault) || !read_entry(&info, *entry, fault))
            return ini_blame((*entry)->line, fault);

    if (is_given(info.library, KERNEL_SO, fault) && is_given(info.function, FUNCTION_NAME, fault) &&
        visit(context, &info, fault))
        return true;
    wire_fault cause = *fault;
    wire_fault_set(fault, cause.cause, NULL, "[%s]: %s",
                   wire_excerpt_of(info.op_type, strlen(info.op_type)).text, cause.message);
    return ini_blame(heading->line, fault);
}

bool op_info_parse(wire_span text, op_info_fn *visit, void *context, wire_fault *fault)
{
    ini_entry *entries;
    bool valid = ini_file_parse(text, &entries, fault);
    if (valid && !entries)
        valid = WIRE_FAIL(fault, WIRE_INVALID, NULL, "line 1: the file has no [OpType] section");
    for (ini_entry *entry = entries; valid && entry;)
        valid = read_section(&entry, visit, context, fault);
    ini_file_release(entries);
    return valid;
}
