# The memory budget, the pages and heap behind it, and the file that it spills to.
add_library(server_memory STATIC arena.c heap.c memory.c pages.c spill.c warm.c)
target_link_libraries(server_memory PUBLIC server_common wire sc_base Threads::Threads PRIVATE PkgConfig::XXHASH)
scatterd_expose_headers(server_memory server)
