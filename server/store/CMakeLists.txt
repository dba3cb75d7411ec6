# Named tensors, who may read and write them, and the commit point.
add_library(server_store STATIC claim.c commit.c lease.c ranges.c reader.c scan.c store.c
                                tensor.c tree.c)
target_link_libraries(server_store PUBLIC server_memory)
target_compile_definitions(server_store PRIVATE ST_BUILDING_STORE)
scatterd_expose_headers(server_store server)
