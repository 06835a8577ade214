add_library(datagram STATIC directory.c endpoint.c queues.c routes.c)
target_link_libraries(datagram PUBLIC adapter)
