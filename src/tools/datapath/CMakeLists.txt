add_executable(fairverbs-datapath
    filter.c firewall.c main.c namespace.c plan.c port.c script.c shaper.c switch.c)
target_link_libraries(fairverbs-datapath PRIVATE tools_common netlink roce PkgConfig::SYSTEMD)
install(TARGETS fairverbs-datapath RUNTIME DESTINATION bin)
