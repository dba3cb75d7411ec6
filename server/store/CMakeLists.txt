# Named tensors, who may read and write them, and the transactions that change them.
add_library(server_store STATIC change.c claim.c id_map.c keys.c lease.c prefix.c ranges.c reader.c
                                scan.c store.c table.c tensor.c transaction.c tree.c victims.c)
target_link_libraries(server_store PUBLIC server_memory scatter_static PRIVATE PkgConfig::XXHASH)
target_compile_definitions(server_store PRIVATE ST_BUILDING_STORE)
scatterd_expose_headers(server_store server)
