pkg_check_modules(BPF REQUIRED IMPORTED_TARGET libbpf>=1)

add_library(swap STATIC
    protocol/handshake.c protocol/mailbox.c
    server/handover.c server/server.c
    config/tuning.c
    scheduler/scheduler.c scheduler/tuner.c
    cgroups/attribution.c cgroups/controls.c cgroups/labels.c cgroups/weights.c
    store/dram.c store/journal.c store/page_cipher.c store/pages.c store/placement.c store/poller.c
    store/prefetch.c store/remote.c store/span.c store/state.c store/store.c store/traffic.c
    export/attachment.c export/control.c export/export.c export/nbd_device.c export/status.c)
target_link_libraries(swap PUBLIC
    adapter cipher sched secret PkgConfig::BPF PkgConfig::CRYPTO PkgConfig::JANSSON PkgConfig::MNL
    Threads::Threads)

add_library(swap_plugin MODULE export/plugin.c)
target_link_libraries(swap_plugin PRIVATE swap)
# The drop-in libibverbs has threads that outlast the plugin.
target_link_options(swap_plugin PRIVATE -Wl,-z,now,-z,nodelete)
set_target_properties(swap_plugin PROPERTIES
    PREFIX "" OUTPUT_NAME nbdkit-fairverbs-plugin
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/fairverbs)
