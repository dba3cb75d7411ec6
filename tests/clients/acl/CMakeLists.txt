add_library(acl_device STATIC device.c)
target_link_libraries(acl_device PUBLIC http_support scatterd_acl)
foreach(topic lifetime operators runtime)
  scatterd_test(acl_${topic} SOURCES test_${topic}.c LIBRARIES acl_device)
endforeach()

scatterd_program_test(acl_from_cpp SOURCES embedding.cpp LIBRARIES scatterd_acl)

set(acl ${PROJECT_SOURCE_DIR}/clients/acl)
file(GLOB headers CONFIGURE_DEPENDS ${acl}/include/*/*.h)
add_test(NAME acl_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../check_exports.sh
                                  $<TARGET_FILE:scatterd_acl> ${headers})
