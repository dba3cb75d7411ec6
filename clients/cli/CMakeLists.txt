pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
find_library(CSV_LIBRARY csv REQUIRED) # it has no pkg-config file

# All that needs no daemon, so that the fuzzers can link it too.
add_library(cli_offline STATIC
  tensors/archive.c tensors/difference.c tensors/element.c tensors/files.c tensors/formats.c
  tensors/model_index.c tensors/npz.c tensors/output.c tensors/pretty.c
  text/cell.c text/columns.c text/head.c text/lines.c text/market.c text/record.c text/survey.c
  text/table.c
  cases/case_data.c cases/case_file.c cases/case_reader.c cases/case_tensor.c cases/expected.c)
target_link_libraries(cli_offline PRIVATE wire reference PkgConfig::ZIP ${CSV_LIBRARY} m)
scatterd_expose_headers(cli_offline)

add_executable(scatterctl
  main.c draft.c failure.c options.c session.c source.c report.c
  command_batch.c command_compare.c command_daemon.c command_export.c command_import.c
  command_put.c command_run.c command_tensors.c command_test.c)
target_link_libraries(scatterctl PRIVATE cli_offline scatterd_client_static wire sc_base)
