add_executable(fairverbs main.c)
target_link_libraries(fairverbs PRIVATE control_commands run_commands helper_commands)
# `run`, `swap export`, `bench` and `demo` need these.
add_dependencies(fairverbs preload swap_plugin fairverbs-bench)
