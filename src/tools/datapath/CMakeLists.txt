add_executable(fairverbs-datapath
    filter.c firewall.c main.c namespace.c plan.c port.c script.c shaper.c switch.c uplink.c)
target_link_libraries(fairverbs-datapath PRIVATE netns_tools netlink roce PkgConfig::SYSTEMD)
install(TARGETS fairverbs-datapath RUNTIME DESTINATION bin)

# The unit contains the helper's path, which is known only at install time.
install(CODE "configure_file(\"${PROJECT_SOURCE_DIR}/packaging/fairverbs-datapath.service.in\"
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/system/fairverbs-datapath.service\" @ONLY)")
