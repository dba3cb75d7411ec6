add_library(scatterd_acl SHARED copy.c executor.c keeper.c memory.c operands.c operators.c
                                registry.c remote.c runtime.c streams.c)
target_include_directories(scatterd_acl PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(scatterd_acl PRIVATE scatterd_client PkgConfig::JANSSON Threads::Threads)

set_target_properties(scatterd_acl PROPERTIES OUTPUT_NAME scatterd-acl VERSION ${PROJECT_VERSION}
                                              SOVERSION ${SCATTERD_SOVERSION})
