# How the libraries get in front of a program's own libibverbs, on this system and on others.
include_directories(..)

add_executable(loading-newer-verbs newer_verbs.c)
target_link_libraries(loading-newer-verbs PRIVATE verbs_fixture)

add_script_tests(loading archive conda images programs)
