if(SCATTERD_SANITIZE) # Unrolled and instrumented, the kernels would take minutes to compile.
  add_compile_definitions(SC_SANITIZED)
endif()
# A second copy of each loop, for its last rows, would only add to the size.
add_compile_options($<$<C_COMPILER_ID:GNU>:-fno-split-loops>)
scatter_layer(kernels sc_base kernels.c)

# The kernels again. Nothing else is built for these, so the library runs on any x86-64.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(sc_kernels PRIVATE SC_BUILD_COMPACT) # Few processors lack AVX2.
  scatter_layer(avx2 sc_base kernels.c)
  target_compile_options(sc_avx2 PRIVATE -mavx2 -mf16c)
  target_compile_definitions(sc_avx2 PRIVATE SC_BUILD_AVX2)
  scatter_layer(avx512 sc_base avx512.c)
  target_compile_options(sc_avx512 PRIVATE -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(sc_avx512 PRIVATE SC_BUILD_AVX512)
endif()
