option(SCATTERD_FUZZ "Link the fuzz targets with libFuzzer, as tests/fuzz/run.sh does" OFF)

# With SCATTERD_FUZZ each target is a libFuzzer program, for run.sh. Otherwise it is a test that
# replays its seeds, so that every build keeps it working.
function(scatterd_fuzzer name)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  set_target_properties(fuzz_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(fuzzers fuzz_${name})
  if(SCATTERD_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
    file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds})
  endif()
endfunction()

add_custom_target(fuzzers)
scatterd_fuzzer(archive cli_offline wire sc_base)
scatterd_fuzzer(call wire sc_base)
scatterd_fuzzer(cases cli_offline wire sc_base)
scatterd_fuzzer(table cli_offline wire sc_base m)
scatterd_fuzzer(text wire sc_base m)
scatterd_fuzzer(upload wire sc_base)
scatterd_fuzzer(request server)
scatterd_fuzzer(ini server)
scatterd_fuzzer(snapshot server_persist)
