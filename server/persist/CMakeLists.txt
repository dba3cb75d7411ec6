# The data folder: checkpoints, the write-ahead log, and recovery from both at start-up.
add_library(server_persist STATIC
  copy.c disk.c files.c folder.c followers.c history.c item.c legacy.c lineage.c load.c record.c
  recover.c redo.c remap.c replay.c restore.c save.c segment.c snapshots.c standby.c tensor_file.c
  throttle.c waiters.c wal.c)
target_link_libraries(server_persist PUBLIC server_store PRIVATE PkgConfig::XXHASH)
scatterd_expose_headers(server_persist server)
