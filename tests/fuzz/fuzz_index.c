/* A model's index. No file that it names lies outside its folder. */
#include "fuzz.h"

#include "cli/tensors/model_index.h"

#include <sys/mman.h>
#include <unistd.h>

static void check_path(const char *path)
{
    REQUIRE(path && strncmp(path, "model/", 6) == 0 && path[6] && path[6] != '/');
    REQUIRE(!strstr(path, "/../") && strcmp(path + strlen(path) - 3, "/..") != 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int descriptor = memfd_create("index", 0);
    REQUIRE(descriptor >= 0 && write(descriptor, data, size) == (ssize_t)size);
    wire_fault fault = {0};
    json_t *index = model_index_read(descriptor, size, "model/index.json", &fault);
    REQUIRE(json_object_size(index) > 0 || (!index && fault.message[0]));
    for (void *at = json_object_iter(index); at; at = json_object_iter_next(index, at))
        check_path(json_string_value(json_object_iter_value(at)));
    json_decref(index);
    close(descriptor);
    return 0;
}
