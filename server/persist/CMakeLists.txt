# The data folder: checkpoints, the write-ahead log, and recovery from both at start-up.
add_library(server_persist STATIC disk.c files.c folder.c item.c legacy.c load.c record.c recover.c
                                  redo.c replay.c save.c segment.c snapshots.c tensor_file.c
                                  throttle.c wal.c)
target_link_libraries(server_persist PUBLIC server_store PRIVATE PkgConfig::XXHASH)
scatterd_expose_headers(server_persist server)
