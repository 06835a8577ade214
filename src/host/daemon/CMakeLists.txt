add_executable(fairverbsd listener.c main.c registry.c server.c session.c)
target_link_libraries(fairverbsd PRIVATE nic config)
