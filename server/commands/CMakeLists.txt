# All that the daemon remembers and does. It knows nothing of HTTP.
add_library(state STATIC
  calls.c condition.c execute.c executor.c prepared.c result.c run.c state.c streams.c command.c tensors.c
  ../memory/heap.c ../memory/memory.c ../memory/pages.c ../memory/warm.c
  ../store/scan.c ../store/lease.c ../store/reader.c ../store/store.c ../store/tensor.c ../store/tree.c
  ../persist/folder.c ../persist/load.c ../persist/manifest.c ../persist/safetensors.c
  ../persist/save.c ../persist/snapshots.c)
target_link_libraries(state PUBLIC wire scatter_static Threads::Threads PRIVATE PkgConfig::XXHASH)
target_include_directories(state PUBLIC ${PROJECT_SOURCE_DIR})
