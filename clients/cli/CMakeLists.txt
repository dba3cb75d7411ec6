# All that needs no daemon, so that the fuzzer can link it too.
add_library(cli_offline STATIC
  cases.c case_tensor.c case_data.c difference.c element.c expected.c files.c pretty.c)
target_link_libraries(cli_offline PRIVATE wire reference m)
scatterd_expose_headers(cli_offline)

add_executable(scatterctl
  main.c options.c session.c report.c
  command_compare.c command_daemon.c command_run.c command_tensors.c command_test.c)
target_link_libraries(scatterctl PRIVATE cli_offline scatterd_client_static wire sc_base)
