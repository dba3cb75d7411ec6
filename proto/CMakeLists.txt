# The wire format, shared by the daemon and the clients.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash>=0.8)

# Each part sees only those before it.
foreach(part text number json tensor)
  add_subdirectory(${part})
  list(APPEND wire_objects $<TARGET_OBJECTS:wire_${part}>)
endforeach()
add_library(wire ALIAS wire_safetensors)
set(wire_objects ${wire_objects} PARENT_SCOPE) # for the C client's libraries to take in

# openapi.json as a C array. It is a library of its own, since no client needs it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json openapi_hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," openapi_bytes "${openapi_hex}")
configure_file(openapi.c.in openapi.c @ONLY)
add_library(openapi STATIC ${CMAKE_CURRENT_BINARY_DIR}/openapi.c)
target_link_libraries(openapi PUBLIC wire_text)
target_include_directories(openapi PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/exposed)
configure_file(openapi.h exposed/proto/openapi.h COPYONLY)
