# Snapshots, and loading them at start-up.
add_library(server_persist STATIC folder.c load.c manifest.c safetensors.c save.c snapshots.c)
target_link_libraries(server_persist PUBLIC server_store PRIVATE PkgConfig::XXHASH)
scatterd_expose_headers(server_persist server)
