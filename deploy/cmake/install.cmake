# The steps of deploy/CMakeLists.txt.
include(CMakePackageConfigHelpers)
find_program(HELP2MAN help2man)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/scatterd)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# With its manual page, which is made from its --help and so cannot fall behind.
function(scatterd_install_program program)
  set_target_properties(${program} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS ${program})
  if(NOT HELP2MAN OR CMAKE_CROSSCOMPILING)
    message(STATUS "No manual page for ${program}: that takes help2man and a native build")
    return()
  endif()
  set(extra ${CMAKE_CURRENT_SOURCE_DIR}/man/${program}.h2m)
  add_custom_command(OUTPUT ${program}.1 DEPENDS ${program} ${extra}
                     COMMAND ${HELP2MAN} --no-info --include ${extra} --output ${program}.1 $<TARGET_FILE:${program}>)
  add_custom_target(${program}_manual ALL DEPENDS ${program}.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${program}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()

# scatterd_install_library(TARGET AS name EXPORT set [HEADER_FOLDER /folder]): as scatterd::name.
function(scatterd_install_library target)
  cmake_parse_arguments(ARG "" "AS;EXPORT;HEADER_FOLDER" "" ${ARGN})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${ARG_AS} INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT ${ARG_EXPORT}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}${ARG_HEADER_FOLDER})
endfunction()

# scatterd_install_pkg_config(NAME DESCRIPTION [STATIC_LIBS flags] [HEADER_FOLDER /folder])
function(scatterd_install_pkg_config name description)
  cmake_parse_arguments(ARG "" "STATIC_LIBS;HEADER_FOLDER" "" ${ARGN})
  if(NOT CMAKE_SKIP_INSTALL_RPATH)
    set(rpath [[-Wl,-rpath,${libdir} ]]) # programs then run without LD_LIBRARY_PATH
  endif()
  configure_file(cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

function(scatterd_install_cmake_package)
  set(exports core)
  if(NOT SCATTERD_CORE_ONLY)
    list(APPEND exports clients static-client)
  endif()
  foreach(export ${exports})
    install(EXPORT ${export} NAMESPACE scatterd:: DESTINATION ${package_folder})
  endforeach()
  write_basic_package_version_file(scatterd-config-version.cmake COMPATIBILITY SameMajorVersion)
  install(FILES cmake/scatterd-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/scatterd-config-version.cmake
          DESTINATION ${package_folder})
endfunction()
