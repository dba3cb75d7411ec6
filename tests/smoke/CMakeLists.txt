set(smoke ${CMAKE_CURRENT_SOURCE_DIR}/smoke.sh)
add_test(NAME smoke COMMAND with_daemon ${smoke})
add_test(NAME smoke_with_token COMMAND with_daemon SCATTERD_TOKEN=secret ${smoke} "" secret)
