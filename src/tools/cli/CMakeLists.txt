add_executable(fairverbs main.c private_daemon.c run.c)
target_link_libraries(fairverbs PRIVATE config abi)
