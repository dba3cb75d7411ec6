scatterd_test(faults_allocations SOURCES test_allocations.c failing.c scenarios.c
              LIBRARIES server http_support PkgConfig::XXHASH PkgConfig::ZLIB)
target_link_options(faults_allocations PRIVATE LINKER:--wrap=trace_begin)
