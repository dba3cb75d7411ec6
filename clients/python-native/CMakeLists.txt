# The package scatterd_native. In a build folder it can be imported from python/.
if(SCATTERD_PYTHON)
  set(Python_EXECUTABLE ${SCATTERD_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/scatterd_native)
configure_file(scatterd_native/__init__.py ${package}/__init__.py COPYONLY)

add_library(python_binding MODULE arguments.c binding.c memory.c)
target_link_libraries(python_binding PRIVATE scatter Python::Module)
# The stable ABI, so that one wheel serves every Python from 3.10 on.
target_compile_definitions(python_binding PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
set_target_properties(python_binding PROPERTIES PREFIX "" OUTPUT_NAME binding SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  set_target_properties(scatter PROPERTIES VERSION ${SCATTERD_SOVERSION}) # a wheel cannot hold links
  install(TARGETS python_binding scatter scatterd scatterctl
          LIBRARY DESTINATION scatterd_native COMPONENT wheel NAMELINK_SKIP
          RUNTIME DESTINATION scatterd_native/bin COMPONENT wheel)
endif()
