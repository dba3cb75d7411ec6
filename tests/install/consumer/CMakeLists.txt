# A project of its own, which knows scatterd only as installed.
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(scatterd 0.1 REQUIRED)

function(program library source)
  add_executable(with_${library} ${source})
  target_link_libraries(with_${library} PRIVATE scatterd::${library})
endfunction()

program(scatter in_process.c)
program(scatter_static in_process.c)
program(client ../../../clients/c/example/two_phases.c)
program(client_static ../../../clients/c/example/two_phases.c)
program(acl aclnn.c)
