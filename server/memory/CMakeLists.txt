# The memory budget, and the pages and heap behind it.
add_library(server_memory STATIC heap.c memory.c pages.c warm.c)
target_link_libraries(server_memory PUBLIC server_common wire sc_base Threads::Threads)
scatterd_expose_headers(server_memory server)
