# Traffic between daemons. Network namespaces stand for the hosts.
add_executable(hosts-caller caller.c)
target_link_libraries(hosts-caller PRIVATE verbs_fixture)

add_script_tests(hosts verbs peers addresses capture matrix)
