# Lets what links TARGET, and nothing else, include the current folder's headers as "FOLDER/x.h".
# Putting the parent folder on the include path would expose its siblings too.
function(scatterd_expose_headers target)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/exposed)
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()
