add_library(roce STATIC cm.c ethernet.c icrc.c ip.c mad.c packet.c receiver.c sender.c
    tunnel_probe.c vxlan.c)
target_link_libraries(roce PUBLIC base PRIVATE PkgConfig::ISAL)
