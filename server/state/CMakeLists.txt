# All that the daemon remembers and does. It knows nothing of HTTP.
add_library(state STATIC
  calls.c condition.c execute.c executor.c lease.c memory.c pages.c program.c reader.c result.c
  run.c state.c store.c streams.c task.c tensor.c tensors.c tree.c warm.c)
target_link_libraries(state PUBLIC wire scatter_static Threads::Threads)
scatterd_expose_headers(state)
