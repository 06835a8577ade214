add_library(swap STATIC
    control.c dram.c export.c handshake.c mailbox.c page_cipher.c pages.c placement.c prefetch.c
    pump.c remote.c scheduler.c server.c span.c status.c store.c traffic.c tuner.c tuning.c)
target_link_libraries(swap PUBLIC
    adapter sched secret PkgConfig::CRYPTO PkgConfig::JANSSON Threads::Threads)

add_library(swap_plugin MODULE plugin.c)
target_link_libraries(swap_plugin PRIVATE swap)
# The drop-in libibverbs has threads that outlast the plugin.
target_link_options(swap_plugin PRIVATE -Wl,-z,now,-z,nodelete)
set_target_properties(swap_plugin PROPERTIES
    PREFIX "" OUTPUT_NAME nbdkit-fairverbs-plugin
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/fairverbs)
