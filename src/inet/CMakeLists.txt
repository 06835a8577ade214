add_library(inet STATIC checksum.c conntrack.c ip_packet.c replies.c tcp_offload.c)
target_link_libraries(inet PUBLIC roce base)
