# A command that needs another library belongs in fairverbs-tools: see main.c.
add_executable(fairverbs main.c)
target_link_libraries(fairverbs PRIVATE control_commands run_commands)
target_link_options(fairverbs PRIVATE -Wl,--as-needed)
add_dependencies(fairverbs preload fairverbs-bench fairverbs-relay fairverbs-tools)

# Only scripts/make-dist builds it.
add_executable(archive-launcher EXCLUDE_FROM_ALL archive_launcher.c)
target_link_options(archive-launcher PRIVATE -static)
set_target_properties(archive-launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
