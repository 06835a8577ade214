set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# These judge how a full link is divided, so they run alone: every engine takes the same core, and
# beside a busy one the link may never fill.
set(RATE_TOPICS counters gate-sharing policy qos sharing top)

# In each TOPIC.sh of this folder, every function named quick_* or slow_* is one test, run as
# FILE BUILD FUNCTION.
function(add_script_tests group)
    foreach(topic IN LISTS ARGN)
        set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
        file(STRINGS ${script} functions REGEX "^(quick|slow)_")
        foreach(line IN LISTS functions)
            string(REGEX MATCH "^(quick|slow)_([a-z0-9_]+)" function ${line})
            set(name ${group}.${topic}.${CMAKE_MATCH_2})
            add_test(NAME ${name} COMMAND ${script} ${CMAKE_BINARY_DIR} ${function})
            set_tests_properties(${name} PROPERTIES LABELS ${CMAKE_MATCH_1} SKIP_RETURN_CODE 77)
            if(topic IN_LIST RATE_TOPICS)
                set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
            endif()
        endforeach()
    endforeach()
endfunction()

# fuzz_NAME.c of this folder, and a short seeded run of it. libFuzzer is clang's, so the script makes
# a build of its own. Other builds only compile the target.
function(add_fuzz_target name runs library)
    add_library(fuzzed_${name} OBJECT fuzz_${name}.c)
    target_link_libraries(fuzzed_${name} PUBLIC ${library})
    if(FAIRVERBS_FUZZ)
        add_executable(fuzz-${name})
        target_link_libraries(fuzz-${name} PRIVATE fuzzed_${name} ${library})
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    elseif(FAIRVERBS_SANITIZE)
        add_test(NAME fuzz.${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/fuzz ${CMAKE_BINARY_DIR}/fuzz
                                           ${name} -seed=1 -runs=${runs})
        set_tests_properties(fuzz.${name} PROPERTIES LABELS slow RESOURCE_LOCK fuzz_build)
    endif()
endfunction()

add_subdirectory(unit)
add_subdirectory(wire)
add_subdirectory(verbs)
add_subdirectory(guest)
add_subdirectory(system)
add_subdirectory(hosts)
add_subdirectory(cm)
add_subdirectory(services)
add_subdirectory(swap)
add_subdirectory(conformance)
add_subdirectory(networks)
