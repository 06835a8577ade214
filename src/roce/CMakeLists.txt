add_library(roce STATIC cm.c)
target_link_libraries(roce PUBLIC base)
