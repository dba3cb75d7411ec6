# A follower: it fetches its leader's log, and applies it. Only this folder knows libcurl.
add_library(server_follow STATIC copier.c fetch.c follower.c leader.c)
target_link_libraries(server_follow PUBLIC server_commands PRIVATE PkgConfig::LIBCURL)
scatterd_expose_headers(server_follow server)
