add_library(core_test_support STATIC support.c random_call.c)
target_link_libraries(core_test_support PUBLIC scatter_static reference PkgConfig::CMOCKA m)
target_include_directories(core_test_support PUBLIC ${PROJECT_SOURCE_DIR}/core)

set(tests base custom_op differential draft limits operators pool requests rows)
if(NOT SCATTERD_SANITIZE MATCHES thread) # It is large, and runs on one thread.
  list(APPEND tests balance)
endif()
foreach(name ${tests})
  scatterd_test(core_${name} SOURCES test_${name}.c LIBRARIES core_test_support)
endforeach()
