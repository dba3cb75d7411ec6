# Tensors and operands in each format: JSON, .npy and raw bytes.
add_library(wire_tensor STATIC encoder.c keyed.c name.c npy.c operand.c params.c random.c sniff.c
                               tensor.c upload.c upload_json.c)
set_source_files_properties(random.c PROPERTIES COMPILE_OPTIONS -fno-math-errno) # so it needs no libm
target_link_libraries(wire_tensor PUBLIC wire_json)
scatterd_expose_headers(wire_tensor proto)

# Apart, so that the C client does not need xxHash.
add_library(wire_safetensors STATIC safetensors.c safetensors_write.c)
target_link_libraries(wire_safetensors PUBLIC wire_tensor PkgConfig::XXHASH)
