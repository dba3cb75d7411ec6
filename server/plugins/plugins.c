#include "server/plugins/plugins.h"

#include "base/dtype.h"
#include "base/names.h"
#include "server/common/file.h"
#include "server/plugins/op_info.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct loader {
    plugin_set *plugins;
    sc_runtime *runtime;
    const char *folder;
} loader;

typedef struct path_text {
    char text[2 * PATH_MAX];
} path_text;

/* Always with a slash, so that dlopen searches nowhere else. */
static path_text path_in(const char *folder, const char *file)
{
    path_text path;
    bool absolute = file[0] == '/';
    snprintf(path.text, sizeof path.text, "%s%s%s", absolute ? "" : folder, absolute ? "" : "/",
             file);
    return path;
}

/* The library */

static void *open_library(const loader *load, const char *file, wire_fault *fault)
{
    plugin_set *plugins = load->plugins;
    void **libraries = reallocarray(plugins->libraries, plugins->count + 1, sizeof *libraries);
    if (!libraries) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "out of memory");
        return NULL;
    }
    plugins->libraries = libraries;
    void *library = dlopen(path_in(load->folder, file).text, RTLD_NOW | RTLD_LOCAL);
    if (library)
        libraries[plugins->count++] = library;
    else
        wire_fault_set(fault, WIRE_INVALID, NULL, "cannot load the library %s: %s", file,
                       dlerror());
    return library;
}

/* dlsym also looks in what the library depends on, and would find libc's functions. */
static sc_register_fn *own_function(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    void *wanted;
    void *found;
    Dl_info unused;
    bool is_own = symbol && dlinfo(library, RTLD_DI_LINKMAP, &wanted) == 0 &&
                  dladdr1(symbol, &unused, &found, RTLD_DL_LINKMAP) && found == wanted;
    return is_own ? (sc_register_fn *)symbol : NULL;
}

static const sc_op *find_op(const loader *load, const op_info *info, wire_fault *fault)
{
    void *library = open_library(load, info->library, fault);
    if (!library)
        return NULL;
    sc_register_fn *function = own_function(library, info->function);
    const sc_op *op = function ? function(info->op_type) : NULL;
    if (!function)
        wire_fault_set(fault, WIRE_INVALID, NULL,
                       "%s has no symbol %s; it must be declared SC_API, and in C++ extern \"C\"",
                       info->library, info->function);
    else if (!op)
        wire_fault_set(fault, WIRE_INVALID, NULL, "%s in %s defines no operator of this name",
                       info->function, info->library);
    return op;
}

/* The file against the prototype */

static bool port_agrees(const char *key, const op_info_port *stated, const sc_port *port,
                        wire_fault *fault)
{
    if (!port)
        return (!stated->name && !stated->dtypes) ||
               WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "%s is described, but the prototype has no such input", key);
    if (!stated->name || strcmp(stated->name, port->name) != 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s.name is %s, but the prototype has %s", key,
                         stated->name ? stated->name : "missing", port->name);
    return stated->dtypes == port->dtypes ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s.type is %s, but the prototype has %s", key,
                     stated->dtypes ? sc_dtype_list_of(stated->dtypes).text : "missing",
                     sc_dtype_list_of(port->dtypes).text);
}

static bool agrees(const op_info *info, const sc_op *op, wire_fault *fault)
{
    if (!sc_names_match(info->op_type, op->name))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "the prototype is that of operator %s",
                         op->name);
    for (size_t i = 0; i < SC_MAX_INPUTS; i++) {
        char key[16];
        snprintf(key, sizeof key, "input%zu", i);
        if (!port_agrees(key, &info->inputs[i], i < op->input_count ? &op->inputs[i] : NULL, fault))
            return false;
    }
    return port_agrees("output0", &info->output, &op->output, fault);
}

static bool load_op(void *context, const op_info *info, wire_fault *fault)
{
    const loader *load = context;
    const sc_op *twin = sc_op_find(load->runtime, info->op_type);
    if (twin)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the name is a duplicate: operator %s is already registered", twin->name);
    const sc_op *op = find_op(load, info, fault);
    if (!op)
        return false;

    /* First, because it checks the ABI version, without which no other field may be read. */
    sc_error error;
    if (sc_op_register(load->runtime, op, info->workspace_size, &error) != SC_OK)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: %s", info->library, error.message);
    return agrees(info, op, fault);
}

/* The folder */

static bool load_file(loader *load, const char *name, wire_fault *fault)
{
    path_text path = path_in(load->folder, name);
    wire_text text = {0};
    bool loaded = file_read(path.text, &text, fault);
    if (loaded && !op_info_parse((wire_span){text.at, text.size}, load_op, load, fault)) {
        wire_fault cause = *fault;
        loaded = WIRE_FAIL(fault, cause.cause, NULL, "plug-in %s, %s", name, cause.message);
    }
    wire_text_release(&text);
    return loaded;
}

/* Hidden files are skipped, since editors and macOS leave them beside the real ones. */
static int is_ini(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && extension && strcasecmp(extension, ".ini") == 0;
}

bool plugins_load(plugin_set *plugins, sc_runtime *runtime, const char *folder, wire_fault *fault)
{
    struct dirent **files;
    int count = scandir(folder, &files, is_ini, alphasort);
    if (count < 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "cannot read the plug-in folder %s: %s", folder,
                         strerror(errno));
    loader load = {plugins, runtime, folder};
    bool loaded = true;
    for (int i = 0; i < count; i++) {
        loaded = loaded && load_file(&load, files[i]->d_name, fault);
        free(files[i]);
    }
    free(files);
    return loaded;
}

void plugins_unload(plugin_set *plugins)
{
    while (plugins->count > 0)
        dlclose(plugins->libraries[--plugins->count]);
    free(plugins->libraries);
    plugins->libraries = NULL;
}
