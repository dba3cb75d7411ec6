# Lets what links TARGET, and nothing else, include the current folder's headers as "FOLDER/x.h".
# Putting the parent folder on the include path would expose its siblings too. A second argument
# goes before the folder's name, as in "proto/json/x.h".
function(scatterd_expose_headers target)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/exposed)
  file(MAKE_DIRECTORY ${root}/${ARGN})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${ARGN}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()
