/* The names of a folder's files, and the manifest of formats 1 and 2. */
#include "fuzz.h"

#include "server/persist/legacy.h"

static void check_name(const char *subfolder, const char *text)
{
    st_file_name file;
    if (!st_file_name_parse(subfolder, text, &file))
        return;
    st_file_path path = st_file_path_of(file.kind, file.name, file.number);
    REQUIRE(text[0] != '.' && !strchr(text, '/'));
    REQUIRE(strcmp(path.text + strlen(subfolder) + 1, text) == 0);
}

/* Without a folder it gets no further than its state file. */
static void read_manifest(const char *title, FILE *manifest)
{
    wire_fault fault = {0};
    st_redo redo;
    st_redo_init(&redo, NULL);
    redo.folder.path = "nowhere";
    st_replay replay = {&redo, .fault = &fault};
    REQUIRE(!st_legacy_load(&replay, title, manifest));
    REQUIRE(fault.cause == WIRE_INVALID || strstr(fault.message, ".state: cannot be opened"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char line[256] = "";
    FILE *file = size > 0 ? fmemopen((void *)data, size, "r") : NULL;
    if (file && fgets(line, sizeof line, file)) {
        check_name(ST_TENSORS, line);
        check_name(ST_LOG, line);
        read_manifest(line, file);
    }
    if (file)
        fclose(file);
    return 0;
}
