# The gate on real provider code: Debian's libibverbs and libmlx5, over an emulated kernel and card.
include_directories(..)

add_executable(mlx5-card commands.c events.c main.c objects.c qp_commands.c requester.c responder.c)
target_link_libraries(mlx5-card PRIVATE ipc)
# The kernel's commands are structs that are laid over one another.
target_compile_options(mlx5-card PRIVATE -fno-strict-aliasing)

# The tests preload this library into stock programs too, so it is never sanitized.
add_library(mlx5-uverbs MODULE uverbs.c ${PROJECT_SOURCE_DIR}/src/ipc/message.c)
target_link_libraries(mlx5-uverbs PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(mlx5-uverbs PRIVATE -fno-sanitize=all)
target_link_options(mlx5-uverbs PRIVATE -fno-sanitize=all)
set_target_properties(mlx5-uverbs PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_library(habits MODULE habits.c)
set_target_properties(habits PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_executable(mlx5-programs programs.c)
target_link_libraries(mlx5-programs PRIVATE verbs_fixture mlx5 ${CMAKE_DL_LIBS})
add_executable(mlx5-direct direct.c)
target_link_libraries(mlx5-direct PRIVATE verbs_fixture mlx5)

add_script_tests(mlx5 rig bypass habits loading)
