add_executable(swap_test swap_test.c)
add_executable(swap-model model.c)
add_executable(swap-stranger stranger.c)
add_executable(swap-worker worker.c)
foreach(program swap_test swap-model swap-stranger swap-worker)
    target_include_directories(${program} PRIVATE ..)
endforeach()
target_link_libraries(swap_test PRIVATE swap PkgConfig::CMOCKA)
target_link_libraries(swap-model PRIVATE swap)
target_link_libraries(swap-stranger PRIVATE swap)

add_test(NAME swap.units COMMAND swap_test)
set_tests_properties(swap.units PROPERTIES LABELS quick)
add_fuzz_target(swap_files 30000 swap)
add_fuzz_target(swap_server 5000 swap)
target_link_options(fuzzed_swap_server PUBLIC LINKER:--wrap=poll)
add_script_tests(swap export servers)

if(NOT FAIRVERBS_SANITIZE)
    add_test(NAME guest.swap COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/for-real ${CMAKE_BINARY_DIR})
    set_tests_properties(guest.swap PROPERTIES LABELS guest SKIP_RETURN_CODE 77 TIMEOUT 1200
                                               COST 1000) # The longest starts first.
endif()
