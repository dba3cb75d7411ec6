# All that the daemon remembers and does. It knows nothing of HTTP.
add_library(state STATIC
  calls.c census.c condition.c execute.c executor.c heap.c lease.c memory.c pages.c program.c
  reader.c result.c run.c state.c store.c streams.c task.c tensor.c tensors.c tree.c warm.c
  snapshot/folder.c snapshot/load.c snapshot/manifest.c snapshot/safetensors.c snapshot/save.c
  snapshot/snapshots.c)
target_link_libraries(state PUBLIC wire scatter_static Threads::Threads PRIVATE PkgConfig::XXHASH)
scatterd_expose_headers(state)
