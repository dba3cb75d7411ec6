# find_package(scatterd) gives scatterd::scatter, scatterd::scatter_static, scatterd::client and
# scatterd::acl; and scatterd::client_static where libcurl's and jansson's development files are.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/core.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/clients.cmake OPTIONAL) # absent from a build of core alone

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND AND TARGET scatterd::client)
  pkg_check_modules(SCATTERD_CLIENT_NEEDS QUIET IMPORTED_TARGET libcurl jansson)
  if(SCATTERD_CLIENT_NEEDS_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/static-client.cmake)
    # The build's own names for these libraries could clash with those of the caller.
    set_property(TARGET scatterd::client_static PROPERTY INTERFACE_LINK_LIBRARIES
                 PkgConfig::SCATTERD_CLIENT_NEEDS Threads::Threads m)
  endif()
endif()
