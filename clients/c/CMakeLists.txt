# 7.80 is the first libcurl that can be kept from sending a request again.
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.80)

set(public_headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                   $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>)

add_library(client_objects OBJECT answer.c batch.c builtins.c calls.c client.c connection.c followers.c
                                  list.c operand.c outputs.c peers.c probe.c request.c send.c streams.c
                                  tensors.c transfer.c)
target_include_directories(client_objects PRIVATE ${public_headers})
target_link_libraries(client_objects PRIVATE wire_tensor PkgConfig::CURL)

set(objects $<TARGET_OBJECTS:client_objects> ${wire_objects} $<TARGET_OBJECTS:sc_base>)
add_library(scatterd_client SHARED ${objects})
add_library(scatterd_client_static STATIC ${objects})
foreach(library scatterd_client scatterd_client_static)
  target_include_directories(${library} PUBLIC ${public_headers})
  target_link_libraries(${library} PRIVATE PkgConfig::CURL PkgConfig::JANSSON Threads::Threads m)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME scatterd-client)
endforeach()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(scatterd_client PRIVATE LINKER:--version-script=${exports})
set_target_properties(scatterd_client PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${SCATTERD_SOVERSION}
                                                 LINK_DEPENDS ${exports})
