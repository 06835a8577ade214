# Only the agent links gRPC. It is installed only on request, as the container recipe does, so that
# the package does not depend on gRPC.
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)

add_custom_command(OUTPUT device_plugin.pb-c.c device_plugin.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. device_plugin.proto
    DEPENDS device_plugin.proto)

add_library(kubernetes_pods STATIC api_server.c pod.c shares.c)
target_link_libraries(kubernetes_pods PUBLIC control_commands PkgConfig::CURL)

add_executable(fairverbs-kubernetes allocation.c device_plugin.pb-c.c grpc_server.c main.c plugin.c)
target_include_directories(fairverbs-kubernetes SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fairverbs-kubernetes PRIVATE
    kubernetes_pods PkgConfig::PROTOBUF_C ${GRPC_LIBRARY} ${GPR_LIBRARY})
install(TARGETS fairverbs-kubernetes RUNTIME DESTINATION bin COMPONENT kubernetes EXCLUDE_FROM_ALL)
