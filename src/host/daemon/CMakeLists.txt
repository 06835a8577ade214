add_library(daemon STATIC
    capture.c daemon.c datapath_session.c injection.c inventory.c ip_session.c listener.c server.c session.c)
target_link_libraries(daemon PUBLIC cluster cm report policy PkgConfig::SYSTEMD)

add_executable(fairverbsd main.c)
target_link_libraries(fairverbsd PRIVATE daemon)
