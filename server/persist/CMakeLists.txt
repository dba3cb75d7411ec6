# The data folder: snapshots, the write-ahead log, and recovery from both at start-up.
add_library(server_persist STATIC disk.c folder.c load.c manifest.c receipts.c record.c recover.c
                                  redo.c replay.c safetensors.c save.c segment.c snapshots.c
                                  state_file.c wal.c)
target_link_libraries(server_persist PUBLIC server_store PRIVATE PkgConfig::XXHASH)
scatterd_expose_headers(server_persist server)
