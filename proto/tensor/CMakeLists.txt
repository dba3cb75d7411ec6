# Tensors and operands in each format: JSON, .npy and raw bytes.
add_library(wire_tensor STATIC encoder.c npy.c operand.c params.c safetensors.c sniff.c
                               tensor.c upload.c upload_json.c)
target_link_libraries(wire_tensor PUBLIC wire_json)
scatterd_expose_headers(wire_tensor proto)
