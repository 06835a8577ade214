set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

include(labels.cmake)

# add_fuzz_target(NAME RUNS LIBRARY)
# Every build compiles the calling folder's fuzz_NAME.c. The sanitized build also gets a short seeded
# run as a test. libFuzzer needs clang, so that test makes a further build, which links the target.
function(add_fuzz_target name runs library)
    add_library(fuzzed_${name} OBJECT fuzz_${name}.c)
    target_link_libraries(fuzzed_${name} PUBLIC ${library})
    if(FAIRVERBS_FUZZ)
        add_executable(fuzz-${name})
        target_link_libraries(fuzz-${name} PRIVATE fuzzed_${name} ${library})
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    elseif(FAIRVERBS_SANITIZE)
        add_labelled_test(fuzz.${name} LABELS fuzz
                          COMMAND ${PROJECT_SOURCE_DIR}/tests/fuzz ${CMAKE_BINARY_DIR}/fuzz ${name}
                                  -seed=1 -runs=${runs})
        set_tests_properties(fuzz.${name} PROPERTIES RESOURCE_LOCK fuzz_build)
    endif()
endfunction()

add_subdirectory(unit)
add_subdirectory(wire)
add_subdirectory(verbs)
add_subdirectory(guest)
add_subdirectory(mlx5)
add_subdirectory(system)
add_subdirectory(loading)
add_subdirectory(hosts)
add_subdirectory(cm)
add_subdirectory(services)
add_subdirectory(swap)
add_subdirectory(conformance)
add_subdirectory(networks)
add_subdirectory(slurm)
add_subdirectory(kubernetes)
add_subdirectory(release)

add_labelled_test(soak LABELS extended
                  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/soak ${CMAKE_BINARY_DIR} 300)
