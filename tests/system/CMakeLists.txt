# The product as a user meets it. Each function in a *.sh file that is named quick_* or slow_* is
# one test, run as FILE BUILD FUNCTION.
include_directories(..)

add_executable(system-tenant tenant.c scribble.c)
add_executable(system-unsupported unsupported.c)
add_executable(system-malformed malformed.c)
add_executable(system-other-version other_version.c)
add_executable(system-stream stream.c)
add_executable(system-cross-channel cross_channel.c)
add_executable(system-late-loader late_loader.c)
target_link_libraries(system-tenant PRIVATE verbs_fixture)
target_link_libraries(system-unsupported PRIVATE verbs_fixture)
target_link_libraries(system-malformed PRIVATE abi PkgConfig::CMOCKA)
target_link_libraries(system-other-version PRIVATE abi)
target_link_libraries(system-stream PRIVATE verbs_fixture)
target_link_libraries(system-cross-channel PRIVATE verbs_fixture)
target_link_libraries(system-late-loader PRIVATE ${CMAKE_DL_LIBS})

add_library(count-allocations MODULE count_allocations.c)
set_target_properties(count-allocations PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

foreach(topic commands daemon data-path drop-in faults gate gate-sharing scripts settings sharing
              stock-programs)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
    file(STRINGS ${script} functions REGEX "^(quick|slow)_")
    foreach(line IN LISTS functions)
        string(REGEX MATCH "^(quick|slow)_([a-z0-9_]+)" function ${line})
        set(name system.${topic}.${CMAKE_MATCH_2})
        add_test(NAME ${name} COMMAND ${script} ${CMAKE_BINARY_DIR} ${function})
        set_tests_properties(${name} PROPERTIES LABELS ${CMAKE_MATCH_1} SKIP_RETURN_CODE 77)
    endforeach()
endforeach()
