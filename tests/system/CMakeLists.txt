file(GLOB case_files CONFIGURE_DEPENDS *.json)
foreach(file ${case_files})
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME system_${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${file})
  set_tests_properties(system_${name} PROPERTIES TIMEOUT 600)
endforeach()
