add_library(core_test_support STATIC support.c random_call.c)
target_link_libraries(core_test_support PUBLIC scatter_static reference PkgConfig::CMOCKA m)
target_include_directories(core_test_support PUBLIC ${PROJECT_SOURCE_DIR}/core)

set(tests base custom_op differential draft finite limits operators pool requests rows)
if(NOT SCATTERD_SANITIZE MATCHES thread) # They are large, and mostly run on one thread.
  list(APPEND tests balance means)
endif()
foreach(name ${tests})
  scatterd_test(core_${name} SOURCES test_${name}.c LIBRARIES core_test_support)
endforeach()
