add_library(usage STATIC ledger.c resources.c)
target_link_libraries(usage PUBLIC nic)
