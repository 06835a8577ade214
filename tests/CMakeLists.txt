set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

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
        endforeach()
    endforeach()
endfunction()

add_subdirectory(unit)
add_subdirectory(verbs)
add_subdirectory(guest)
add_subdirectory(system)
add_subdirectory(cm)
add_subdirectory(conformance)
