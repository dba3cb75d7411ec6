# A request from its headers to its reply, apart from any socket and any route.
add_library(server_http STATIC
  access.c admission.c body.c coding.c exchange.c headers.c holding.c idempotency.c metrics.c
  range.c reply.c request.c route.c standing.c target.c tokens.c trace.c)
target_link_libraries(server_http PUBLIC server_common server_follow PRIVATE PkgConfig::XXHASH PkgConfig::ZLIB)
scatterd_expose_headers(server_http server)

# The same hashes with the processor's widest vectors, which not every build of xxHash offers.
# Without them, the fingerprint is a third of the work of receiving a body.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::XXHASH)
check_symbol_exists(XXH3_64bits_update_dispatch xxh_x86dispatch.h HAVE_XXH_DISPATCH)
target_compile_definitions(server_http PRIVATE $<$<BOOL:${HAVE_XXH_DISPATCH}>:HAVE_XXH_DISPATCH>)
