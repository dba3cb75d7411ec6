foreach(name base64 document encoder npy number tensor text upload)
  scatterd_test(proto_${name} SOURCES test_${name}.c support.c LIBRARIES wire sc_base m)
endforeach()

add_test(NAME proto_base64_portable COMMAND proto_base64)
set_tests_properties(proto_base64_portable PROPERTIES ENVIRONMENT SCATTER_ISA=portable)
