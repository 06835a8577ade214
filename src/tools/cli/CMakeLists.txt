# A command that needs another library belongs in fairverbs-tools: see main.c.
add_executable(fairverbs main.c)
target_link_libraries(fairverbs PRIVATE control_commands run_commands)
target_link_options(fairverbs PRIVATE -Wl,--as-needed)
add_dependencies(fairverbs preload fairverbs-bench fairverbs-tools)
