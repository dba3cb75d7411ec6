add_library(proto_support STATIC support.c)
target_include_directories(proto_support PUBLIC .)
target_link_libraries(proto_support PUBLIC wire PkgConfig::CMOCKA m)

foreach(source text/test_base64.c text/test_text.c number/test_number.c json/test_document.c
               tensor/test_encoder.c tensor/test_npy.c tensor/test_safetensors.c
               tensor/test_tensor.c tensor/test_upload.c)
  string(REGEX REPLACE ".*/test_(.*)\\.c" "proto_\\1" name ${source})
  scatterd_test(${name} SOURCES ${source} LIBRARIES proto_support)
endforeach()

add_test(NAME proto_base64_portable COMMAND proto_base64)
set_tests_properties(proto_base64_portable PROPERTIES ENVIRONMENT SCATTER_ISA=portable)
