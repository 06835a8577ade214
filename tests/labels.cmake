# Registers tests with ctest. A test's labels decide which make targets run it, and how it is
# scheduled. CONTRIBUTING.md explains each label, and scripts/check selects by them.

# `make test` runs every test that has none of these labels.
set(LABELS_OUTSIDE_MAKE_TEST programs long guest fuzz extended)
set(KNOWN_LABELS quick serial idle unsanitized ${LABELS_OUTSIDE_MAKE_TEST})

function(check_labels name)
    foreach(label IN LISTS ARGN)
        if(NOT label IN_LIST KNOWN_LABELS)
            message(SEND_ERROR "${name} has the unknown label '${label}'")
        elseif(label IN_LIST LABELS_OUTSIDE_MAKE_TEST AND "quick" IN_LIST ARGN)
            message(SEND_ERROR "${name} cannot be both quick and ${label}")
        endif()
    endforeach()
endfunction()

# add_labelled_test(NAME [LABELS label...] COMMAND program argument...)
function(add_labelled_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "LABELS;COMMAND")
    check_labels(${name} ${test_LABELS})
    add_test(NAME ${name} COMMAND ${test_COMMAND})
    # scripts/check gives ctest two slots for each core. An ordinary test takes a whole core,
    # because its programs may spin.
    set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" SKIP_RETURN_CODE 77
                                            TIMEOUT 300 PROCESSORS 2)
    if("idle" IN_LIST test_LABELS)
        set_tests_properties(${name} PROPERTIES PROCESSORS 1)
    endif()
    if("serial" IN_LIST test_LABELS)
        set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    endif()
    # ctest starts the costliest tests first, so that no core waits for a long test at the end.
    if("long" IN_LIST test_LABELS)
        set_tests_properties(${name} PROPERTIES COST 100 TIMEOUT 600)
    endif()
    if("guest" IN_LIST test_LABELS OR "extended" IN_LIST test_LABELS)
        set_tests_properties(${name} PROPERTIES TIMEOUT 1200)
    endif()
endfunction()

# A function that is not named test_* and is never called is probably a test that would never run.
function(check_helpers_are_called script)
    file(READ ${script} text)
    string(REGEX MATCHALL "\n[a-z0-9_]+\\(\\) {" definitions "${text}")
    list(FILTER definitions EXCLUDE REGEX "^\ntest_")
    foreach(definition IN LISTS definitions)
        string(REGEX MATCH "[a-z0-9_]+" helper "${definition}")
        if(NOT text MATCHES "[^a-z0-9_]${helper}[^a-z0-9_(]")
            message(SEND_ERROR "${script}: ${helper} is never called, and is not named test_*")
        endif()
    endforeach()
endfunction()

# add_script_tests(GROUP TOPIC...)
# Each function test_CASE of TOPIC.sh becomes the test GROUP.TOPIC.CASE. A "# labels: ..." comment
# after the function's opening brace labels that test. On a line of its own, such a comment labels
# all tests below it.
function(add_script_tests group)
    foreach(topic IN LISTS ARGN)
        set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
        file(STRINGS ${script} lines REGEX "^(test_|# labels:)")
        check_helpers_are_called(${script})
        set(file_labels "")
        foreach(line IN LISTS lines)
            if(line MATCHES "^# labels: (.+)$")
                string(REPLACE " " ";" file_labels "${CMAKE_MATCH_1}")
            elseif(line MATCHES "^test_([a-z0-9_]+)\\(\\) {( # labels: (.+))?$")
                set(case ${CMAKE_MATCH_1})
                string(REPLACE " " ";" labels "${CMAKE_MATCH_3}")
                add_labelled_test(${group}.${topic}.${case} LABELS ${file_labels} ${labels}
                                  COMMAND ${script} ${CMAKE_BINARY_DIR} test_${case})
            else()
                message(SEND_ERROR "${script}: cannot parse '${line}'")
            endif()
        endforeach()
    endforeach()
endfunction()
