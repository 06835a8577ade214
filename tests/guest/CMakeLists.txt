# The guest judges the tests, not the product, so a sanitizer build has nothing to add.
if(NOT FAIRVERBS_SANITIZE)
    add_test(NAME guest.verbs
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${CMAKE_CURRENT_SOURCE_DIR}/on-soft-roce
                     ${VERBS_TEST_PROGRAMS})
    set_tests_properties(guest.verbs PROPERTIES LABELS guest SKIP_RETURN_CODE 77 PROCESSORS 2
                                                TIMEOUT 1200)
endif()
