# What `cmake --install` lays down. All of it finds the rest by relative paths, so the prefix can be
# chosen at installation and moved afterwards.
include(cmake/install.cmake)

scatterd_install_library(scatter AS scatter EXPORT core)
scatterd_install_library(scatter_static AS scatter_static EXPORT core)
install(DIRECTORY ../core/include/ TYPE INCLUDE)
scatterd_install_pkg_config(scatter "Scatter and gather operators on a worker pool" STATIC_LIBS "-pthread -lm")
scatterd_install_cmake_package()

if(SCATTERD_CORE_ONLY)
  return()
endif()

scatterd_install_library(scatterd_client AS client EXPORT clients)
scatterd_install_library(scatterd_client_static AS client_static EXPORT static-client)
install(DIRECTORY ../clients/c/include/ TYPE INCLUDE)
scatterd_install_pkg_config(scatterd-client "The C client of scatterd" STATIC_LIBS "-lcurl -ljansson -pthread -lm")

# A folder of their own, so that these headers never shadow those of a real CANN.
scatterd_install_library(scatterd_acl AS acl EXPORT clients HEADER_FOLDER /scatterd-acl)
install(DIRECTORY ../clients/acl/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/scatterd-acl)
scatterd_install_pkg_config(scatterd-acl "aclnn's scatter and gather calls, run on scatterd" HEADER_FOLDER /scatterd-acl)

scatterd_install_program(scatterd)
scatterd_install_program(scatterctl)
install(FILES scatterd.service DESTINATION lib/systemd/system)
install(PROGRAMS scatterd-unit.sh TYPE SBIN RENAME scatterd-unit)
install(FILES ../README.md ../CHANGELOG.md TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The scatterd project")
set(CPACK_PACKAGE_DESCRIPTION "The daemon, its command-line client, and the C libraries with their headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcurl4-openssl-dev, libjansson-dev")
include(CPack)
