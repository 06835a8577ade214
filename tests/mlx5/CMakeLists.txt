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

# The drop-in has the name libibverbs.so.1, so the habits reach the system's library by an alias of their
# own. src/tenant/shim/CMakeLists.txt explains the method.
list(GET IBVERBS_LINK_LIBRARIES 0 development_link)
get_filename_component(system_folder ${development_link} DIRECTORY)
set(real_alias libhabits-real-ibverbs.so)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/tests/habits)
file(CREATE_LINK ${system_folder}/libibverbs.so.1 ${CMAKE_BINARY_DIR}/tests/habits/${real_alias} SYMBOLIC)
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(habits-real-ibverbs SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)

add_library(habits SHARED habits.c)
target_compile_definitions(habits PRIVATE REAL_IBVERBS_ALIAS="${real_alias}")
target_link_libraries(habits PRIVATE -Wl,--no-as-needed habits-real-ibverbs -Wl,--as-needed)
set_target_properties(habits PROPERTIES
    OUTPUT_NAME fairverbs-system-ibverbs LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/habits
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

add_executable(mlx5-programs programs.c)
target_link_libraries(mlx5-programs PRIVATE verbs_fixture mlx5)

add_script_tests(mlx5 rig habits)
